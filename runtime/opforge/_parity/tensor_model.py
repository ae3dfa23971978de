"""Ops of every kind on object arrays of balls. None stands for an element that tells nothing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opforge._parity import balls, closed_forms, folds, primitives, programs, tensor_reference
from opforge._parity.balls import Ball, UninformativeError
from opforge._parity.description import (
    CATEGORIES,
    FOLDS,
    Array,
    DType,
    Op,
    category,
    described,
    is_high_precision,
    is_inexact,
)
from opforge._parity.scalar_model import ScalarModel
from opforge_core._rules import joined

_LISTS = ("list", "variadic")
Values = Mapping[str, Any]  # by parameter: an array of balls, or a setting's value


def each_element(
    op: Op, values: Values, function: Callable[[list[Ball]], list[Ball]]
) -> list[Array]:
    """Applies a scalar function over the op's broadcast operands."""
    arrays = [as_array(values[parameter.name]) for parameter in op.operands]
    given = op.setting("shape")
    shape = np.broadcast_shapes(*(a.shape for a in arrays), values[given.name] if given else ())
    columns = [np.broadcast_to(array, shape).ravel() for array in arrays]
    rows: list[list[Any]] = []
    for index in range(int(np.prod(shape))):
        operands = [column[index] for column in columns]
        try:
            if None in operands:
                raise UninformativeError
            rows.append(function(operands))
        except UninformativeError:
            rows.append([None] * len(op.results))
    return [balls.objects([row[i] for row in rows], shape) for i in range(len(op.results))]


def as_array(value: Any) -> Array:
    if isinstance(value, np.ndarray):
        return value
    if value is None or isinstance(value, Ball):
        return balls.objects([value], ())
    return balls.to_balls(value)


def is_precise(op: Op) -> bool:
    """Whether the model of the op never passes through float64."""
    if op.kind == "elementwise":
        return True
    if op.reference:
        return is_high_precision(op.reference) or op.kind == "view"
    steps = (step for program in op.programs.values() for step in program.steps.values())
    return all(is_precise(described(step[1])) for step in steps if step[0] == "call")


@dataclass(frozen=True, eq=False)
class TensorModel:
    scalar: ScalarModel

    def apply(self, op: Op, compute: DType, values: Values) -> list[Array]:
        """The tensors in `values` are already of the category that the op computes in."""
        if op.kind == "elementwise":
            return each_element(op, values, lambda row: self.scalar.apply(op, compute, row))
        if op.reference:
            return tensor_reference.apply(op, compute, values, self.scalar)
        return self.by_expression(op, compute, values)

    def by_expression(self, op: Op, compute: DType, values: Values) -> list[Array]:
        if op.kind in FOLDS:
            return folds.apply(op, compute, values, self.scalar)
        ndim = max(values[p.name].ndim for p in op.tensors if p.role != "int")
        values = op.regrouped(values)
        inputs = [_normalised(p.type, values[p.name], ndim) for p in op.declared]
        if op.has_length:
            (length,) = programs.run(op.programs["length"], inputs, self)
            return [
                programs.run(op.programs["kernel"], [*inputs, i], self)[0] for i in range(length)
            ]
        found = programs.run(op.programs["kernel"], inputs, self)
        return list(map(self._convert, found, op.result_dtypes(compute)))

    def for_conditions(self) -> "TensorModel":
        return self

    def literal(self, value: Any) -> Any:
        return value

    def select(self, condition: Any, then: Callable[[], Any], other: Callable[[], Any]) -> Any:
        if not isinstance(condition, np.ndarray):
            return then() if condition else other()
        pick = np.frompyfunc(lambda test, a, b: test and (a if test.value else b), 3, 1)
        return as_array(pick(condition, self._operand(then()), self._operand(other())))

    def perform(self, action: str, detail: Any, operands: list[Any]) -> Any:
        if action == "static":
            return detail(*operands)
        if action == "query" and detail == "absent":
            return operands[0] is None
        if action == "query":
            return (
                self._dtype(joined(operands[0]))
                if detail == "dtype"
                else getattr(operands[0], detail)
            )
        if action == "limit":
            return as_array(self.scalar.perform(action, detail, []))
        if action == "primitive":
            return as_array(primitives.LAYOUTS[detail](*operands))
        op = described(detail)
        results = self._call(op, operands)
        return results if op.has_length or results[1:] else results[0]

    def _call(self, op: Op, operands: list[Any]) -> list[Array]:
        values = {p.name: value for p, value in zip(op.parameters, operands, strict=True)}
        if op.is_open:
            values |= {p.name: joined(values[p.name]) for p in op.tensors if p.form in _LISTS}
            values = closed_forms.flattened(op, values)
            op = closed_forms.closed(op, values)
        values |= {p.name: self._operand(values[p.name]) for p in op.tensors}
        compute = self._dtype([values[p.name] for p in op.tensors if p.role not in ("mask", "int")])
        if op.promotion == "int_to_float" and not is_inexact(compute):
            compute = self.scalar.working
        elif op.promotion == "widen_ints":
            compute = op.compute_dtype(compute) or compute
        if (forced := op.setting("dtype")) and values[forced.name] is not None:
            compute = np.dtype(values[forced.name])
        values |= {p.name: self._convert(values[p.name], p.dtype(compute)) for p in op.tensors}
        return TensorModel(replace(self.scalar, compute=compute)).apply(op, compute, values)

    def _operand(self, value: Any) -> Array:
        return value if isinstance(value, np.ndarray) else as_array(self.scalar.literal(value))

    def _dtype(self, arrays: list[Array]) -> DType:
        own = CATEGORIES.index(category(self.scalar.compute))
        found = (balls.rank(ball.value) for array in arrays for ball in array.flat if ball)
        highest = max(found, default=own)
        return self.scalar.compute if highest == own else self.scalar.dtype_of(highest)

    def _convert(self, array: Array, dtype: DType) -> Array:
        def convert(ball: Ball | None) -> Ball | None:
            try:
                return ball and self.scalar.convert(ball, dtype)
            except UninformativeError:
                return None

        return balls.objects([convert(ball) for ball in array.flat], array.shape)


def _normalised(type_name: str, value: Any, ndim: int) -> Any:
    """A setting as the dispatcher hands it to an expression."""
    if value is None or type_name not in ("axis", "axes", "shape", "ints", "dtype"):
        return value
    if type_name in ("axis", "dtype"):
        return value % ndim if type_name == "axis" else np.dtype(value)
    items = value if isinstance(value, tuple) else (value,)
    return tuple(axis % ndim for axis in items) if type_name == "axes" else items
