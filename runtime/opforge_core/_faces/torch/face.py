"""From a user's arguments to a step's tensors."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor

from opforge_core._faces.steps.blocks import FusedForward
from opforge_core._faces.torch import autograd, block_face, library, scalars
from opforge_core._tables import Parameter


def call_eagerly(name: str, *values: Any) -> tuple[Tensor, ...]:
    operator = library.operators[name]
    given = [value for value in values if isinstance(value, Tensor)]
    library.check_devices(name, given)
    device = given[0].device if given else torch.device("cpu")
    operands, definition = operator.operands, operator.op._definition
    dtypes = tuple(map(partial(_dtype_of, name), operands, values))
    if operator.widens(dtypes):
        return call_eagerly(name, *map(library.widened, values))
    step = operator.step(dtypes)
    by_name = {
        parameter.name: scalars.checked(parameter, value) if parameter.convert else value
        for parameter, value in zip(operands, values, strict=True)
    }
    if isinstance(step, FusedForward):
        return block_face.call(operator, step, by_name, device)
    if definition.requires:
        _check_requirements(operator, by_name)
    tensors = [
        value
        if isinstance(value, Tensor)
        else scalars.as_tensor(value, dtype, device, definition.compares_order)
        for value, dtype in zip(by_name.values(), step.inputs, strict=True)
    ]
    return autograd.apply(operator.step_for(tensors), tensors)


def _dtype_of(name: str, parameter: Parameter, value: object) -> torch.dtype | type:
    if isinstance(value, Tensor) and not parameter.convert:
        return value.dtype
    if kind := scalars.python_type(value):
        return kind
    expected = "a number" if parameter.convert else "a torch.Tensor or a number"
    raise TypeError(
        f"{name}: argument {parameter.name!r} must be {expected}, not {type(value).__name__}"
    )


def _check_requirements(operator: library.Operator, values: Mapping[str, Any]) -> None:
    definition = operator.op._definition
    assert isinstance(definition.requires, partial)
    numbers = {p.name: values[p.name] for p in definition.parameters if p.convert}
    scalars.refuse_numpy_scalars(operator.name, numbers)
    if any(map(scalars.is_traced, numbers.values())):
        # The compiler then guards on the outcome, and not on each value.
        with suppress(ArithmeticError, TypeError):
            if definition.requires.args[-1].formula(*numbers.values()) is None:
                return
    definition.requires([scalars.known(values[p.name]) for p in definition.parameters], ())
