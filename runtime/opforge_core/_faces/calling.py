"""From a user's arguments to a step's tensors, and from its outputs to the op's results."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from opforge_core._dispatch.fused.call import with_dimensions
from opforge_core._dispatch.fused.shapes import moved_axis
from opforge_core._faces.framework import Framework
from opforge_core._faces.operators import Operator
from opforge_core._faces.promotion import Given
from opforge_core._faces.steps.blocks import FusedForward, absent_blocks
from opforge_core._faces.steps.step import OpStep, located
from opforge_core._faces.whole_calls import given_dtype, prepare_whole
from opforge_core._tables import Parameter


def call(framework: Framework, operator: Operator, values: Sequence[Any]) -> tuple[Any, ...]:
    """`values` are those that `operator.op._bind` gives for the user's arguments."""
    if not operator.has_loop:
        prepared = prepare_whole(framework, operator, values)
        return tuple(framework.apply(*prepared)) if prepared else ()
    step, by_name = _chosen(framework, operator, values)
    if isinstance(step, FusedForward):
        return _call_on_blocks(framework, operator, step, by_name)
    return tuple(framework.apply(*_elementwise(framework, operator, step, by_name)))


def prepare_elementwise(
    framework: Framework, operator: Operator, values: Sequence[Any]
) -> tuple[OpStep, list[Any]]:
    """The step of an elementwise op with a loop, and its inputs."""
    return _elementwise(framework, operator, *_chosen(framework, operator, values))


def operand_dtypes(
    framework: Framework, operator: Operator, values: Sequence[Any]
) -> tuple[Given, ...]:
    by_name = {p.name: v for p, v in zip(operator.op._definition.parameters, values, strict=True)}
    return tuple([given_dtype(framework, operator, p, by_name[p.name]) for p in operator.operands])


def _chosen(
    framework: Framework, operator: Operator, values: Sequence[Any]
) -> tuple[OpStep, dict[str, Any]]:
    step = operator.step(operand_dtypes(framework, operator, values))
    pairs = zip(operator.op._definition.parameters, values, strict=True)
    return step, {p.name: _checked(framework, p, v) if p.convert else v for p, v in pairs}


def _checked(framework: Framework, parameter: Parameter, value: Any) -> Any:
    """A parameter's value, converted. Of a traced one, only the type can be checked."""
    assert parameter.convert
    is_traced = framework.symbol_type(value) or framework.is_hidden(value)
    if is_traced and (kind := framework.number_type(value)):
        parameter.convert(kind(), 0)
        return value
    return parameter.convert(value, 0)


def _step_for(framework: Framework, operator: Operator, tensors: Sequence[Any]) -> OpStep:
    """A number that is compared may have got a wider dtype than was planned."""
    dtypes = map(framework.dtype_of, tensors)
    return operator.step(tuple([dtype for dtype in dtypes if dtype is not None]))


def _elementwise(
    framework: Framework, operator: Operator, step: OpStep, values: Mapping[str, Any]
) -> tuple[OpStep, list[Any]]:
    definition = operator.op._definition
    if definition.requires:
        _check_requirements(framework, operator, values)
    tensors = [
        framework.number(value, dtype, definition.compares_order)
        if framework.number_type(value := values[parameter.name])
        else value
        for parameter, dtype in zip(operator.operands, step.inputs, strict=True)
    ]
    return _step_for(framework, operator, tensors) if definition.compares_order else step, tensors


def _check_requirements(
    framework: Framework, operator: Operator, values: Mapping[str, Any]
) -> None:
    definition = operator.op._definition
    assert isinstance(definition.requires, partial)
    numbers = {p.name: values[p.name] for p in definition.parameters if p.convert}
    if any(map(framework.is_hidden, numbers.values())):
        return  # the step checks them as it runs
    if any(map(framework.symbol_type, numbers.values())):
        # The compiler then guards on the outcome, and not on each value.
        with suppress(ArithmeticError, TypeError):
            if definition.requires.args[-1].formula(*numbers.values()) is None:
                return
    known = {name: framework.known(value, operator.name, name) for name, value in numbers.items()}
    definition.requires([known.get(p.name) for p in definition.parameters], ())


def _call_on_blocks(
    framework: Framework, operator: Operator, step: FusedForward, values: Mapping[str, Any]
) -> tuple[Any, ...]:
    op = step.op
    axis = framework.known(values["axis"], op.name, "axis") if op.takes_axis else -1
    # Otherwise the kernel checks them as it runs, and a graph needs no guard on them.
    checks_now = bool(step.lengths) or framework.checks_early
    parameters = {parameter.name: values[parameter.name] for parameter in step.settings}
    for name, value in parameters.items():
        if framework.is_hidden(value) and (checks_now or name in op.shapes.dimensions):
            parameters[name] = framework.known(value, op.name, name)
    tensors = {
        name: framework.number(value, dtype)
        if framework.number_type(value := values[name])
        else value
        for name, dtype in zip((*op.tensors, *parameters), step.inputs, strict=False)
    }
    lengths = []
    with located(op.name):
        for name, core in zip(op.tensors, op.shapes.arguments, strict=True):
            if core and (place := _place(axis, tensors[name])) is not None:
                tensors[name] = framework.moved(tensors[name], place, -1)
        shapes = {name: tuple(tensors[name].shape) for name in op.tensors}
        for name, shape in absent_blocks(op, shapes, parameters).items():
            tensors[name] = framework.expanded(tensors[name], shape)
        if checks_now:
            stated = tuple((n, parameters[n]) for n in op.shapes.dimensions if n in parameters)
            layout = step.layout([tuple(tensors[n].shape) for n in op.tensors], framework, stated)
            found = with_dimensions(op, parameters, layout.dimensions)
            flag = framework.number(False, np.dtype(bool))
            lengths = [framework.expanded(flag, (found[name],)) for name in step.lengths]
    results = framework.apply(step, [*tensors.values(), *lengths])
    with located(op.name):
        return tuple(
            framework.moved(each, -1, place)
            if core and (place := _place(axis, each)) is not None
            else each
            for each, core in zip(results, op.shapes.results, strict=False)
        )


def _place(axis: int, tensor: Any) -> int | None:
    return moved_axis(axis, tensor.ndim) if tensor.ndim else None
