"""References on Arb's balls, which are ten times as fast as mpmath's numbers.

A ball bounds its own error. Where one isn't finite and tight, as at a pole, outside a real domain
or after cancellation, the answer here is None, and mpmath is asked.
"""

import math
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias, TypeVar

import flint
import mpmath
from flint import acb, arb

from opforge_testing.description import DType, Op, is_inexact, resolve
from opforge_testing.oracles import elementary

Ball: TypeAlias = Any  # an arb or an acb
Function = Callable[[Sequence[Any]], list[Ball]]
Shifts = Mapping[int, Any]  # an mpmath number for each of a point's that moves
F = TypeVar("F", bound=Callable[..., Any])

_GUARD_BITS = 24
_TIGHT_BITS = 96
_LARGEST = sys.float_info.max
_ZERO = arb()
_is_finite = operator.methodcaller("is_finite")
_ARITHMETIC = operator.add, operator.sub, operator.mul, operator.truediv, operator.neg, operator.pos
_ON_BALLS: dict[Any, Callable[..., Any]] = {
    **{function: function for function in (*_ARITHMETIC, operator.abs)},
    **{resolve(name): function for name, function in elementary.STAND_INS.items()},
    **{mpmath.re: operator.attrgetter("real"), mpmath.im: operator.attrgetter("imag")},
    **{mpmath.conj: elementary.conj, mpmath.mpc: acb, mpmath.sign: lambda x: x / abs(x)},
    mpmath.rect: lambda size, angle: size * acb(0, angle).exp(),
    mpmath.hypot: lambda x, y: (x * x + y * y).sqrt(),
}


def takes_balls(function: F) -> F:
    """Marks a reference that means the same on balls. It may compare only what is exact."""
    _ON_BALLS[function] = function
    return function


def reference(op: Op, compute: DType) -> Callable[..., Any] | None:
    """The op's reference on balls, if it takes them."""
    if not op.reference or not all(map(is_inexact, (compute, *op.result_dtypes(compute)))):
        return None
    wanted = resolve(op.reference)
    return next((found for key, found in _ON_BALLS.items() if key is wanted), None)


def converter(dtype: DType) -> Any:
    return acb if dtype.kind == "c" else _real


def _real(x: Any) -> Ball:
    """A reference for real and complex numbers alike may give a complex one for either."""
    if type(x) is acb:
        return x.real if x.imag.is_zero() else arb.nan()
    return x if type(x) is arb else arb(x)


def _ball(x: Any) -> Any:
    return arb(x) if type(x) is float else acb(x.real, x.imag) if type(x) is complex else x


@cache
def _power_of_two(power: int) -> Ball:
    return arb((1, power))


class Enclosure:
    """A function near one point. Its values enclose the true ones."""

    __slots__ = ("_beside", "_centres", "_function", "_point")

    def __init__(self, function: Function, given: Sequence[Any]) -> None:
        self._function = function
        self._point = list(map(_ball, given))
        self._centres: dict[int, list[Ball] | None] = {}
        self._beside: tuple[Any, list[Any], list[Ball] | None] = None, [], None

    def _at(self, point: Sequence[Any]) -> list[Ball] | None:
        try:
            found = self._function(point)
        except (ArithmeticError, ValueError, IndexError, TypeError):  # mpmath will say which
            return None
        return found if all(map(_is_finite, found)) else None

    def centre(self, bits: int) -> list[Ball] | None:
        """Also sets the precision, for arithmetic on what it returns."""
        flint.ctx.prec = bits + _GUARD_BITS
        if bits not in self._centres:
            self._centres[bits] = self._at(self._point)
        return self._centres[bits]

    def is_clear_of_cuts(self, bits: int) -> bool:
        """Whether each zero part of a complex operand may be taken for +0."""
        if (centre := self.centre(bits)) is None:
            return False
        for index, x in enumerate(self._point):
            if type(x) is acb and x.real.is_zero() != x.imag.is_zero():
                step = min(abs(x), arb(1)) * _power_of_two(-100)
                across = {index: 1j if x.imag.is_zero() else 1}
                if (beside := self._at(_moved(self._point, across, step))) is None:
                    return False
                pairs = zip(centre, beside, strict=True)
                if not all(abs(a - b) <= abs(a) * _power_of_two(-80) for a, b in pairs):
                    return False
        return True

    def values(self, bits: int) -> list[list[float]] | None:
        """For each part of each output: the nearest float64, and what that lacks, in its ulps."""
        if (centre := self.centre(bits)) is None:
            return None
        found = []
        for ball in centre:
            halves: list[float] = []
            for half in (ball.real, ball.imag) if type(ball) is acb else (ball,):
                if half.rel_accuracy_bits() < _TIGHT_BITS:
                    return None
                nearest = min(max(float(half), -_LARGEST), _LARGEST)
                power = max(math.frexp(nearest)[1] - 53, -1074) if nearest else -1074
                rest = float((half - nearest) * _power_of_two(-power))
                halves += nearest, min(max(rest, -1e30), 1e30)
            found.append(halves)
        return found

    def gaps(self, start: Shifts, end: Shifts, bits: int) -> list[float] | None:
        """How far each output moves from one neighbour of the point to another."""
        if (centre := self.centre(bits)) is None:
            return None
        first, second = (
            self._at(_shifted(self._point, shifts)) if shifts else centre for shifts in (start, end)
        )
        if first is None or second is None or not len(first) == len(second) == len(centre):
            return None
        if any(ball.rel_accuracy_bits() < _TIGHT_BITS for ball in (*first, *second)):
            return None
        return [float(abs((a - b).mid())) for a, b in zip(first, second, strict=True)]

    def quotient(
        self,
        weights: Mapping[int, complex],
        directions: Sequence[Mapping[int, complex]],
        is_gradient: bool,
        power: int,
        bits: int,
    ) -> tuple[complex, float] | None:
        """The difference quotient of a Slope for a step of 2**power, and its radius."""
        if (centre := self.centre(bits)) is None:
            return None
        step, (first, *others) = _power_of_two(power), directions
        terms = [(index, _ball(weight.conjugate())) for index, weight in weights.items()]

        def loss(outputs: list[Ball] | None) -> Ball:
            if outputs is None or len(outputs) != len(centre):
                return arb.nan()
            total = _ZERO
            for index, weight in terms:
                total += outputs[index] * weight
            return total

        beside, here = self._point, loss(centre)
        there = here
        if others:
            beside, outputs = self._a_step_along(others[0], power, bits)
            there = loss(outputs)
        is_complex = is_gradient and type(self._point[next(iter(first))]) is acb
        rises = []
        for stride in (step, acb(0, step)) if is_complex else (step,):
            rise = loss(self._at(_moved(beside, first, stride))) - there
            if others:
                rise -= loss(self._at(_moved(self._point, first, stride))) - here
            rises.append(rise.real if is_gradient else rise)
        total = acb(*rises) * _power_of_two(-power * len(directions))
        return (complex(total), float(total.rad())) if total.is_finite() else None

    def _a_step_along(
        self, direction: Mapping[int, complex], power: int, bits: int
    ) -> tuple[list[Any], list[Ball] | None]:
        """The point there, and the outputs. All of a call's second derivatives ask for the same."""
        if self._beside[0] != (asked := (direction, power, bits)):
            point = _moved(self._point, direction, _power_of_two(power))
            self._beside = asked, point, self._at(point)
        return self._beside[1:]


def _shifted(point: Sequence[Any], shifts: Shifts) -> list[Any]:
    moved = list(point)
    for index, shift in shifts.items():
        moved[index] += arb(shift) if type(shift) is mpmath.mpf else acb(shift)
    return moved


def _moved(point: Sequence[Any], direction: Mapping[int, complex], step: Ball) -> list[Any]:
    moved = list(point)
    for index, share in direction.items():
        moved[index] += step if share == 1 else step * _ball(share)
    return moved
