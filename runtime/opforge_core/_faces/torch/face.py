"""From a user's arguments to a step's tensors."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from opforge_core._dtypes import converted, is_foreign, is_held
from opforge_core._faces.promotion import DType, is_scalar
from opforge_core._faces.torch import autograd, library
from opforge_core._faces.torch.memory import to_torch
from opforge_core._tables import Parameter

_NUMBER_TYPES: dict[type, type] = {
    **{kind: kind for kind in (bool, int, float, complex)},
    torch.SymBool: bool,
    torch.SymInt: int,
    torch.SymFloat: float,
}


def call_eagerly(name: str, *values: object) -> tuple[Tensor, ...]:
    operator = library.operators[name]
    given = [value for value in values if isinstance(value, Tensor)]
    library.check_devices(name, given)
    device = given[0].device if given else torch.device("cpu")
    pairs = list(zip(operator.promotion.operands, values, strict=True))
    step = operator.step(tuple(_dtype_of(name, *pair) for pair in pairs))
    if requires := (definition := operator.op._definition).requires:
        # A symbolic number is checked too: the compiler then guards on the outcome.
        by_name = {parameter.name: value for parameter, value in pairs}
        requires([by_name[parameter.name] for parameter in definition.parameters], ())
    tensors = [
        value if isinstance(value, Tensor) else _wrap(operator, parameter, value, dtype, device)
        for (parameter, value), dtype in zip(pairs, step.inputs, strict=True)
    ]
    return autograd.apply(operator.step_for(tensors), tensors)


def _dtype_of(name: str, parameter: Parameter, value: object) -> torch.dtype | type:
    if isinstance(value, Tensor) and not is_scalar(parameter):
        return value.dtype
    if type(value) in _NUMBER_TYPES:
        return _NUMBER_TYPES[type(value)]
    if isinstance(value, np.generic) and is_held(value.dtype):
        return _NUMBER_TYPES[type(value.item())]  # as in PyTorch, where it is a plain number
    expected = "a number" if is_scalar(parameter) else "a torch.Tensor or a number"
    raise TypeError(
        f"{name}: argument {parameter.name!r} must be {expected}, not {type(value).__name__}"
    )


def _wrap(
    operator: library.Operator, parameter: Parameter, value: Any, dtype: DType, device: torch.device
) -> Tensor:
    if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        if dtype.kind not in "iu":
            return torch.scalar_tensor(value, dtype=to_torch(dtype), device=device)  # type: ignore[arg-type]
        value = int(value)  # only a known value can be checked against the dtype's range
    if isinstance(value, np.generic):
        value = value.item()
    if parameter.convert:
        value = parameter.convert(value, 0)
    if dtype.kind in "iu" and not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
        if not (operator.op._definition.compares_order and -(2**63) <= value < 2**64):
            raise OverflowError(f"Python integer {value} is out of bounds for {dtype}")
        dtype = np.dtype(np.int64 if value < 2**63 else np.uint64)
    if is_foreign(dtype):
        value = converted(np.array(float(value)), dtype).item()
    elif dtype.kind in "fc":
        # PyTorch would refuse a number that overflows, or an integer beyond 64 bits.
        with np.errstate(all="ignore"):
            value = dtype.type(value).item()
    return torch.scalar_tensor(value, dtype=to_torch(dtype), device=device)
