"""A call, or one point of it, as a function on a flat list of numbers that can be moved."""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any, Literal

import mpmath
import numpy as np

from opforge_testing.calls import REFUSALS, Call, parts
from opforge_testing.description import Array, DType, is_high_precision, is_inexact
from opforge_testing.findings import Reason
from opforge_testing.oracles import cuts, numbers, tensor_model, tensor_reference
from opforge_testing.oracles.numbers import Number, Numbers, UndefinedError
from opforge_testing.oracles.scalar_model import ScalarModel, reference_function
from opforge_testing.oracles.tensor_model import TensorModel

# The last two are the formula too, but raise where it meets a branch cut, or a called op's kink.
Source = Literal["reference", "formula", "cuts", "kinks"]
Outputs = list[Number | None]

_BITS = 200


@dataclass(frozen=True, eq=False)
class Site:
    function: Callable[[Numbers], Outputs]
    point: Numbers
    spread: int  # the largest exponent in the point, either way
    is_precise: bool  # or else the function passes through float64
    _centres: dict[int, Outputs] = field(default_factory=dict)

    @property
    def bits(self) -> int:
        """Enough that 1 + x * x loses nothing of a tiny x, or of the 1 beside a huge one."""
        return _BITS + 2 * self.spread

    def centre(self) -> Outputs:
        """The function at the point, in the precision in use."""
        if (bits := mpmath.mp.prec) not in self._centres:
            self._centres[bits] = self.function(self.point)
        return self._centres[bits]


@contextmanager
def precision(bits: int) -> Iterator[None]:
    before, mpmath.mp.prec = mpmath.mp.prec, bits
    try:
        yield
    finally:
        mpmath.mp.prec = before


@cache
def _model(compute: DType, source: Source) -> ScalarModel:
    return ScalarModel(compute, refuses_cuts=source == "cuts", refuses_kinks=source == "kinks")


@dataclass(frozen=True, eq=False)
class Sites:
    """One for each point of a pointwise call, and else one for the whole of it."""

    call: Call
    source: Source
    _known: dict[int, Site] = field(default_factory=dict)

    def __getitem__(self, row: int) -> Site:
        row = row if self.call.is_pointwise else 0
        if row not in self._known:
            self._known[row] = self._point(row) if self.call.is_pointwise else self._whole()
        return self._known[row]

    @cached_property
    def is_precise(self) -> bool:
        op = self.call.op
        if self.source == "reference":
            return op.kind == "view" or is_high_precision(op.reference)
        return all(map(tensor_model.is_precise, op.callees))

    @cached_property
    def offsets(self) -> dict[str, int]:
        """Where each tensor starts in a site's point."""
        sizes = (1 if self.call.is_pointwise else a.size for a in self._arrays.values())
        return dict(zip(self._arrays, itertools.accumulate(sizes, initial=0), strict=False))

    @cached_property
    def _arrays(self) -> dict[str, Array]:
        return self.call.converted()

    @cached_property
    def _columns(self) -> list[list[Any]]:
        values = self.call.parameters | self._arrays
        shape = next(iter(self._arrays.values())).shape
        by_name = (np.broadcast_to(values[p.name], shape) for p in self.call.op.operands)
        return [column.ravel().tolist() for column in by_name]

    @cached_property
    def _spreads(self) -> list[list[int]]:
        inexact = (a.ravel() for a in self._arrays.values() if is_inexact(a.dtype))
        return [abs(np.frexp(half)[1]).tolist() for array in inexact for half in parts(array)]

    @cached_property
    def _on_scalars(self) -> Callable[[Numbers], Outputs]:
        op, compute, dtypes = self.call.op, self.call.compute, self.call.result_dtypes
        if self.source == "reference":
            reference = reference_function(op, compute)
            return lambda point: reference(*point)
        key = f"kernel.{compute}" if f"kernel.{compute}" in op.programs else "kernel"
        model = _model(compute, self.source)
        return lambda point: model.stage(op, key, compute, point, dtypes)

    def _point(self, row: int) -> Site:
        given, function = [column[row] for column in self._columns], self._on_scalars
        is_on_axis = any(type(x) is complex and not (x.real and x.imag) for x in given)
        if is_on_axis and self.source == "reference" and self.is_precise:
            function = partial(
                cuts.from_positive_side, reference_function(self.call.op, self.call.compute)
            )
        point = list(map(numbers.to_number, given))
        spread = max((spreads[row] for spreads in self._spreads), default=0)
        return Site(function, point, spread, self.is_precise)

    def _whole(self) -> Site:
        point = [numbers.to_number(x) for a in self._arrays.values() for x in a.ravel().tolist()]
        spread = max((max(spreads, default=0) for spreads in self._spreads), default=0)

        def function(moved: Numbers) -> Outputs:
            return [number for result in self.results(moved) for number in result.flat]

        return Site(function, point, spread, self.is_precise)

    def results(self, point: Numbers) -> list[Array]:
        """Of the whole call."""
        op, compute, values = self.call.op, self.call.compute, dict(self.call.parameters)
        for name, array in self._arrays.items():
            start = self.offsets[name]
            values[name] = numbers.objects(
                point[start : start + math.prod(array.shape)], array.shape
            )
        try:
            if op.kind == "elementwise":
                return tensor_model.each_element(op, values, self._on_scalars)
            if self.source == "reference":
                return tensor_reference.apply(op, compute, values)
            return TensorModel(_model(compute, self.source)).by_expression(op, compute, values)
        except REFUSALS as error:
            if self.call.is_optional or isinstance(error, np.linalg.LinAlgError | ArithmeticError):
                raise UndefinedError(Reason.REFUSED) from error
            raise
