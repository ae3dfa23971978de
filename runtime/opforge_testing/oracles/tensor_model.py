"""Ops of every kind on object arrays of numbers. None stands for an element with no value."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from types import NoneType
from typing import Any

import mpmath
import numpy as np

from opforge_core._tensor.rules import joined
from opforge_testing import closed_forms
from opforge_testing.description import (
    CATEGORIES,
    FOLDS,
    NARROW_DTYPES,
    Array,
    DType,
    Op,
    category,
    described,
    is_high_precision,
    is_inexact,
)
from opforge_testing.dtypes import kind_of
from opforge_testing.findings import Reason
from opforge_testing.oracles import (
    folds,
    holding,
    indexing,
    numbers,
    primitives,
    programs,
    tensor_reference,
)
from opforge_testing.oracles.blocks import Batch, sized
from opforge_testing.oracles.numbers import Index, Number, UndefinedError
from opforge_testing.oracles.scalar_model import ScalarModel

_LISTS = ("list", "variadic")
_INT64 = np.dtype(np.int64)
_MOST_ELEMENTS = 50_000  # of one step, as an outer product of long rows would pass
Values = Mapping[str, Any]  # by parameter: an array of numbers, or a setting's value


def each_element(
    op: Op, values: Values, function: Callable[[list[Number]], list[Number]]
) -> list[Array]:
    """Applies a scalar function over the op's broadcast operands."""
    arrays = [as_array(values[parameter.name]) for parameter in op.operands]
    given = op.setting("shape")
    shape = np.broadcast_shapes(*(a.shape for a in arrays), values[given.name] if given else ())
    if math.prod(shape) > max(_MOST_ELEMENTS, *(array.size for array in arrays), 0):
        raise UndefinedError(Reason.VAST)
    spread = (a if a.shape == shape else np.broadcast_to(a, shape) for a in arrays)
    columns = [array.ravel().tolist() for array in spread]
    rows: list[list[Any]] = []
    for index in range(math.prod(shape)):
        operands = [column[index] for column in columns]
        try:
            if NoneType not in map(type, operands):
                rows.append(function(operands))
            elif operands[0] is not None and bool(operands[0]) is op.skips_on:
                rows.append([op.skips_on])
            else:
                raise UndefinedError
        except UndefinedError as error:
            if error.reason.is_refusal:
                raise
            rows.append([None] * len(op.results))
    return [numbers.objects((row[i] for row in rows), shape) for i in range(len(op.results))]


def as_array(value: Any) -> Array:
    if isinstance(value, np.ndarray):
        return value
    return numbers.objects([None if value is None else numbers.to_number(value)], ())


def _has_exact_reference(op: Op) -> bool:
    return op.reference is not None and (op.kind == "view" or is_high_precision(op.reference))


@cache
def is_precise(op: Op) -> bool:
    """Whether the op, as another one calls it, is modelled without passing through float64."""
    if op.kind == "elementwise" or (op.is_builtin and _has_exact_reference(op)):
        return True
    return all(map(is_precise, op.callees)) if op.programs else _has_exact_reference(op)


@dataclass(frozen=True, eq=False)
class TensorModel:
    scalar: ScalarModel
    has_float_powers: bool = False  # of integers, as in a kernel with a signature

    def apply(self, op: Op, compute: DType, values: Values) -> list[Array]:
        """A called op. Its tensors are already of the category that it computes in."""
        if op.kind == "elementwise":
            return each_element(op, values, self.scalar.function_of(op, compute))
        given = [number for p in op.tensors for number in values[p.name].flat]
        has_nan = any(map(numbers.is_nan, given))
        if op.kind == "external" and (has_nan or NoneType in map(type, given)):
            if moved := tensor_reference.rearranged(op, compute, values):
                return moved
        if not op.programs and has_nan and op.bound(category(compute)) == 0:
            raise UndefinedError(Reason.NAN)  # it may sort, and mpmath's NaN has no place
        if not op.programs or (op.is_builtin and _has_exact_reference(op) and not has_nan):
            return tensor_reference.apply(op, compute, values)
        return self.by_expression(op, compute, values)

    def by_expression(self, op: Op, compute: DType, values: Values) -> list[Array]:
        if op.kind in FOLDS:
            return folds.apply(op, compute, values, self.scalar)
        with holding.inside(op):
            if op.kind == "fused":
                return Batch(op, values).apply(partial(self._on_block, op, compute))
            return self._composite(op, compute, values)

    def _on_block(self, op: Op, compute: DType, block: Values) -> list[Array]:
        program = op.program("kernel", category(compute))
        assert program
        labels = {p.name: _mapped(Index, block[p.name]) for p in op.tensors if p.role == "int"}
        counts = any(dtype.kind in "iu" for dtype in op.result_dtypes(compute))
        model = replace(self, has_float_powers=is_inexact(compute) and not counts)
        found = programs.run(program, [labels.get(n, block[n]) for n in op.block_inputs], model)
        # A choice by a parameter runs one branch, which may have fewer axes than the other.
        return [
            np.broadcast_to(self._convert(as_array(result), dtype), sized(core, block))
            for result, dtype, core in zip(
                found, op.result_dtypes(compute), op.result_cores, strict=True
            )
        ]

    def _composite(self, op: Op, compute: DType, values: Values) -> list[Array]:
        inputs = op.expression_inputs(values)
        if op.has_length:
            (length,) = programs.run(op.programs["length"], inputs, self)
            return [
                programs.run(op.programs["kernel"], [*inputs, i], self)[0] for i in range(length)
            ]
        found = programs.run(op.programs["kernel"], inputs, self)
        return list(map(self._convert, found, op.result_dtypes(compute)))

    def for_conditions(self) -> "TensorModel":
        scalar = self.scalar.for_conditions()
        return self if scalar is self.scalar else replace(self, scalar=scalar)

    def for_while(self) -> "TensorModel":
        return replace(self, scalar=self.scalar.for_while())

    def literal(self, value: Any) -> Any:
        return value

    def select(self, condition: Any, then: Callable[[], Any], other: Callable[[], Any]) -> Any:
        if not isinstance(condition, np.ndarray):
            return then() if condition else other()
        pick = np.frompyfunc(lambda test, a, b: None if test is None else a if test else b, 3, 1)
        return as_array(pick(condition, as_array(then()), as_array(other())))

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
        if action == "subscript":
            return indexing.subscript(*operands)
        if action == "unpacked":
            return indexing.subscript(operands[0], detail)
        if action == "limit":
            return as_array(self.scalar.perform(action, detail, []))
        if action == "convert":
            given = as_array(operands[0])
            return _mapped(lambda number: self.scalar.perform(action, detail, [number]), given)
        if action == "primitive":
            return as_array(primitives.LAYOUTS[detail](*operands))
        op = described(detail)
        results = self._call(op, operands)
        return results if op.has_length or results[1:] else results[0]

    def _call(self, op: Op, operands: list[Any]) -> list[Array]:
        values = {p.name: value for p, value in zip(op.parameters, operands, strict=True)}
        if op.is_variadic:
            values |= {p.name: joined(values[p.name]) for p in op.tensors if p.form in _LISTS}
            values |= {name: None for name, flag in op.flags.items() if not values[flag]}
            values = closed_forms.flattened(op, values)
            op = closed_forms.closed(op, values)
        values |= {p.name: as_array(values[p.name]) for p in op.tensors}
        values = holding.operands_of(op, values)
        promoted = [values[p.name] for p in op.tensors if p.role not in ("mask", "int")]
        promoted += [as_array(values[p.name]) for p in op.parameters if p.type == "number"]
        compute = self._dtype(promoted)
        if compute.kind in "iu" and not (op.tensors and _are_all(promoted, compute)):
            compute = _INT64
        is_small = type(operands[-1]) is int and operands[-1] in range(5)
        is_float_power = op.is_power and self.has_float_powers and not is_small
        if (op.promotion == "int_to_float" or is_float_power) and not is_inexact(compute):
            compute = self.scalar.working
        elif op.promotion == "widen_ints" or not op.tensors:
            compute = op.compute_dtype(compute) or compute
        if (forced := op.setting("dtype")) and values[forced.name] is not None:
            compute = np.dtype(named := values[forced.name])
            if isinstance(named, str) and named in NARROW_DTYPES:
                shared = (p.name for p in op.tensors if p.role == "shared")
                values |= {n: self.perform("convert", named, [values[n]]) for n in shared}
        values |= {p.name: self._convert(values[p.name], p.dtype(compute)) for p in op.tensors}
        scalar = self.scalar
        if compute != scalar.compute:
            scalar = replace(scalar, compute=compute)
        results = TensorModel(scalar).apply(op, compute, values)
        if self.scalar.compute.kind not in "iu" or op.has_length:
            return results
        pairs = zip(results, op.result_dtypes(compute), strict=True)
        return [_mapped(Index, result) if dtype == _INT64 else result for result, dtype in pairs]

    def _dtype(self, arrays: list[Array]) -> DType:
        own = CATEGORIES.index(category(self.scalar.compute))
        found = (numbers.rank(n) for array in arrays for n in array.flat if n is not None)
        highest = max(found, default=own)
        return self.scalar.compute if highest == own else self.scalar.dtype_of(highest)

    def _convert(self, array: Array, dtype: DType) -> Array:
        if kind_of(dtype) == "f" and set(map(type, array.flat)) == {mpmath.mpf}:
            return array
        return _mapped(lambda number: numbers.to_dtype(number, dtype), array)


def _are_all(arrays: list[Array], dtype: DType) -> bool:
    """Whether they can be of an integer dtype, rather than int64, as indices and lengths are."""
    given = [number for array in arrays for number in array.flat if number is not None]
    fits = (type(n) is not Index and numbers.wrap(n, dtype) == n for n in given)
    return all(fits)


def _mapped(function: Callable[[Number], Number], array: Array) -> Array:
    def attempt(number: Number | None) -> Number | None:
        try:
            return None if number is None else function(number)
        except UndefinedError:
            return None

    return numbers.objects(map(attempt, array.flat), array.shape)
