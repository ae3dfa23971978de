"""Scalar expressions in high precision, with a running bound on a correct kernel's error.

Each operation moves each operand to the rim of its ball, adds up how far the result follows, and
adds its own rounding. Errors are never assumed to cancel, so the bound errs on the wide side.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import mpmath
import numpy as np

from opforge._parity import balls, cuts, primitives, programs
from opforge._parity.balls import Ball, Number, UninformativeError, rank
from opforge._parity.cuts import Function
from opforge._parity.description import (
    CATEGORIES,
    DType,
    Op,
    category,
    described,
    is_high_precision,
    is_inexact,
    resolve,
    working_dtype,
)

_resolve = cache(resolve)
_described = cache(described)
_is_high_precision = cache(is_high_precision)

# The numpy device's allowance, on a function that isn't correctly rounded.
NUMPY_ULP = 1


@cache
def reference_function(op: Op, compute: DType) -> Function:
    """The op's reference on numbers. One that isn't high-precision gets NumPy scalars."""
    assert op.reference is not None
    function, results = _resolve(op.reference), op.result_dtypes(compute)
    precise = _is_high_precision(op.reference)

    def as_numpy(number: Number) -> Any:
        return balls.nearest(number, [np.dtype(bool), compute, *_WIDEST][rank(number)])

    def call(*numbers: Number) -> list[Number]:
        try:
            found = function(*(numbers if precise else map(as_numpy, numbers)))
        except (ArithmeticError, ValueError) as error:
            raise UninformativeError from error
        parts = found if len(results) > 1 else [found]
        pairs = zip(parts, results, strict=True)
        return [balls.to_dtype(balls.to_number(part), dtype) for part, dtype in pairs]

    return call


_WIDEST = (np.dtype(np.float64), np.dtype(np.complex128))


@dataclass(frozen=True, eq=False)
class ScalarModel:
    compute: DType
    bounds_error: bool = True
    is_picky: bool = True  # refuses overflow and branch cuts
    refuses_kinks: bool = False  # where a called op has one, its gradient is a convention
    regroups: bool = False  # the terms of a sum may meet in another order, so none is exact

    @cached_property
    def working(self) -> DType:
        return working_dtype(self.compute)

    @cached_property
    def _kinks_allowed(self) -> "ScalarModel":
        return replace(self, refuses_kinks=False) if self.refuses_kinks else self

    def for_conditions(self) -> "ScalarModel":
        return self._kinks_allowed

    def literal(self, value: Any) -> Ball:
        number = balls.to_number(value)
        if rank(number) < 2 or not self.bounds_error or not mpmath.isfinite(number):
            return Ball(number)
        rounded = balls.to_number(balls.nearest(number, self.dtype_of(rank(number))))
        return Ball(rounded, abs(rounded - number) if mpmath.isfinite(rounded) else 0)

    def select(self, condition: Ball, then: Callable[[], Any], other: Callable[[], Any]) -> Any:
        return then() if condition.value else other()

    def perform(self, action: str, detail: Any, operands: list[Ball]) -> Any:
        if action == "limit":
            info = np.finfo(self.working)
            limit = {"eps": info.eps, "tiny": info.tiny, "huge": info.max}[detail]
            return Ball(balls.to_number(limit))
        if action == "primitive":
            return self._primitive(detail, operands)
        results = self.call(_described(detail), operands)
        return results if len(results) > 1 else results[0]

    def dtype_of(self, number_rank: int) -> DType:
        """The dtype of an intermediate of this category."""
        if number_rank == 1:
            return self.compute if self.compute.kind in "iu" else np.dtype(np.int64)
        if number_rank == 3:
            return np.promote_types(self.working, np.complex64)
        return self.working if number_rank else np.dtype(bool)

    def call(self, op: Op, operands: Sequence[Ball]) -> list[Ball]:
        """An op called by the expression, on operands in the order of `op.operands`."""
        pairs = list(zip(op.operands, operands, strict=True))
        ranks = (rank(ball.value) for p, ball in pairs if p.role in ("shared", "real"))
        promoted = max(ranks, default=CATEGORIES.index(category(self.compute)))
        is_rounded = (
            promoted == 1 and is_inexact(self.compute) and _is_inexact_product(op, operands)
        )
        if op.promotion == "int_to_float" or is_rounded:
            promoted = max(promoted, 2)
        if promoted == 1 and self.compute.kind in "iu" and any(b.is_int64 for b in operands):
            widened = replace(self, compute=np.dtype(np.int64))
            found = widened.call(op, [Ball(ball.value, ball.radius) for ball in operands])
            return [replace(ball, is_int64=rank(ball.value) == 1) for ball in found]
        compute = self.dtype_of(promoted)
        converted = [
            self.convert(ball, p.dtype(compute)) if p.is_tensor else ball for p, ball in pairs
        ]
        found = self.apply(op, compute, converted)
        if self.regroups and op.name == "add" and promoted >= 2:
            slack = self._rounding(sum(balls.size(ball.value) for ball in converted), 0.5, False)
            return [Ball(found[0].value, found[0].radius + slack)]
        return found

    def apply(self, op: Op, compute: DType, operands: Sequence[Ball]) -> list[Ball]:
        bound = op.bound(category(compute))
        has_program = op.program("kernel", category(compute)) is not None
        needs_program = bound is None and self.bounds_error
        if has_program and (needs_program or not _is_high_precision(op.reference)):
            return self.stage(op, "kernel", compute, operands, op.result_dtypes(compute))
        ulps = (bound or 0) + (NUMPY_ULP if (bound or 0) > 0.5 else 0)
        return self._operate(reference_function(op, compute), operands, ulps)

    def stage(
        self,
        op: Op,
        key: str,
        compute: DType,
        operands: Sequence[Ball],
        dtypes: Sequence[DType] | None = None,
    ) -> list[Ball]:
        """One of the op's own expressions; a missing one passes its operands on."""
        program = op.program(key, category(compute))
        found = programs.run(program, operands, self) if program else list(operands)
        return list(map(self.convert, found, dtypes)) if dtypes else found

    def convert(self, ball: Ball, dtype: DType) -> Ball:
        before, value = rank(ball.value), balls.to_dtype(ball.value, dtype)
        if before >= 2 and not is_inexact(dtype):
            return self._operate(lambda x: [balls.to_dtype(x, dtype)], [ball], 0)[0]
        if before == 1 and is_inexact(dtype):
            return Ball(value, self._rounding(value, 0.5))
        return Ball(value, ball.radius)

    def _primitive(self, name: str, operands: list[Ball]) -> Ball:
        function, ulps = primitives.SCALAR[name]
        common = max(rank(ball.value) for ball in operands)
        if common < 2 and is_inexact(self.compute) and not name.startswith("bit_"):
            common = 2
        dtype = self.dtype_of(common)

        def evaluate(*numbers: Number) -> list[Number]:
            found = function(*numbers)
            is_own = isinstance(found, bool) or name in ("complex", "real", "imag")
            return [found if is_own else balls.to_dtype(found, dtype)]

        return self._operate(evaluate, [self.convert(ball, dtype) for ball in operands], ulps)[0]

    def _operate(self, function: Function, operands: Sequence[Ball], ulps: float) -> list[Ball]:
        def at(index: int, shift: Number) -> list[Number]:
            moved = (b.value + shift if i == index else b.value for i, b in enumerate(operands))
            try:
                found = function(*moved)
            except ArithmeticError as error:
                raise UninformativeError from error
            if not all(map(self._fits, found)):
                raise UninformativeError
            return found

        centre = at(-1, 0)
        # An exact operation has no cut, and a radius already reaches across one.
        if ulps > 0.5 and self.is_picky and not all(ball.radius for ball in operands):
            if cuts.is_on_cut(function, [ball.value for ball in operands]):
                raise UninformativeError
        radii = [0] * len(centre)
        for index, ball in enumerate(operands):
            if self.refuses_kinks and rank(ball.value) >= 2:
                _refuse_kink(centre, at(index, -_KINK_STEP), at(index, _KINK_STEP))
            if ball.radius:
                around = [at(index, shift) for shift in _shifts(ball)]
                for i, value in enumerate(centre):
                    radii[i] += max(_distance(value, each[i]) for each in around)
        if not self.bounds_error:
            return [Ball(value) for value in centre]
        return [
            Ball(value, radius + self._rounding(value, ulps, exact_operands=not radius))
            for value, radius in zip(centre, radii, strict=True)
        ]

    def _fits(self, number: Number) -> bool:
        if rank(number) < 2 or balls.is_well_in_range(number, self.working):
            return True
        if not mpmath.isfinite(number):
            return False
        return not (self.is_picky and balls.overflows(balls.size(number), self.working))

    def _rounding(self, value: Number, ulps: float, exact_operands: bool = True) -> Number:
        if rank(value) < 2 or not ulps or not self.bounds_error:
            return 0
        if ulps <= 0.5 and exact_operands:
            if balls.to_number(balls.nearest(value, self.dtype_of(rank(value)))) == value:
                return 0
        return ulps * (rank(value) - 1) * balls.ulp(balls.size(value), self.working)


def _is_inexact_product(op: Op, operands: Sequence[Ball]) -> bool:
    """A floating op multiplies integers as floats. That shows only where they can't be exact."""
    if op.name not in ("multiply", "pow") or len(operands) != 2:
        return False
    a, b = (int(ball.value) for ball in operands)
    if op.name == "multiply":
        return abs(a * b) > 2**53
    return b < 0 or abs(a) ** min(b, 64) > 2**53


_KINK_STEP = 2.0**-80


def _refuse_kink(centre: list[Number], below: list[Number], above: list[Number]) -> None:
    for middle, low, high in zip(centre, below, above, strict=True):
        if rank(middle) >= 2 and abs(low + high - 2 * middle) > _KINK_STEP**1.5:
            raise UninformativeError


def _shifts(ball: Ball) -> Iterator[Number]:
    radius = ball.radius
    yield from (radius, -radius)
    if rank(ball.value) == 3:
        yield from (1j * radius, -1j * radius)
    if radius > 2.0**-10:
        yield 0.382 * radius  # the rim alone could be a whole period away
    if radius >= balls.size(ball.value):
        yield -ball.value  # poles are commonest at zero


def _distance(a: Number, b: Number) -> Number:
    if rank(a) >= 2:
        return abs(a - b)
    if a != b:
        raise UninformativeError
    return 0
