"""True derivatives by finite differences, in the terms that autograd uses.

With upstream gradients g, the loss is Re(sum(conj(g) * f(x))), and its gradient for a complex x is
d/dRe + i d/dIm, which is g * conj(f'(x)) for a holomorphic f. The second loss is the first one's
slope along a direction v; it has gradients for both x and g.
"""

import cmath
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import mpmath
import numpy as np

from opforge_testing.description import DType
from opforge_testing.dtypes import finfo
from opforge_testing.findings import Reason
from opforge_testing.oracles import conditioning
from opforge_testing.oracles.conditioning import Neighbourhood, Sensitivity
from opforge_testing.oracles.numbers import (
    COMPLEX,
    Number,
    Numbers,
    UndefinedError,
    is_finite,
    rank,
    to_number,
)
from opforge_testing.oracles.sites import Outputs, Site, precision

Direction = Mapping[int, complex]  # how far each number of a site's point moves

_STEP_BITS = 96  # below the smallest part of the point
_FLOAT64_POWERS = {1: -18, 2: -13}  # of the step, by order


class Estimate(NamedTuple):
    value: complex
    unresolved: float  # by the precision of the differences
    rounding: float

    @property
    def doubt(self) -> float:
        return self.unresolved + self.rounding


@cache
def _lowest_power(dtype: DType) -> int:
    return int(finfo(dtype).minexp)


@dataclass(eq=False)
class Slope:
    """The derivative of sum(conj(weight) * output) along one direction, or two in turn."""

    site: Site
    weights: Mapping[int, complex]  # by output
    directions: tuple[Direction, ...]
    dtype: DType  # whose precision and range the answer is for
    is_gradient: bool = True  # for the first direction; or else it is for the weights

    def estimate(self) -> Estimate:
        """From one side, which is cheap, but says nothing of a kink."""
        if not self.site.is_precise:
            return self.confirmed()
        return self._on_balls() or self._resolved(self.site.point, self._step_bits)

    def confirmed(self) -> Estimate:
        """Raises at a kink, a jump or a pole."""
        if isinstance(self.from_both_sides, Reason):
            raise UndefinedError(self.from_both_sides)
        return self.from_both_sides

    @cached_property
    def sensitivity(self) -> Sensitivity:
        """How far the derivative moves with the last bits of the point."""

        def at(point: Numbers) -> list[Number]:
            return [mpmath.mpc(self._resolved(point, self._step_bits).value)]

        if not self.site.is_precise:
            return Sensitivity(np.zeros(1), np.zeros(1, bool))
        with precision(self.site.bits):
            near = Neighbourhood(at, self.site.point, [mpmath.mpc(self.confirmed().value)])
            if len(near.point) <= 4:
                return conditioning.of_point(near, self.dtype)
            return conditioning.of_tensors(near, self.dtype, keeps_ties=True)

    @property
    def _step_bits(self) -> int:
        return _STEP_BITS + self.site.spread

    @cached_property
    def from_both_sides(self) -> Estimate | Reason:
        """With two steps on each."""
        try:
            fine, coarse, ratio = self._both_sides()
        except UndefinedError as error:
            return Reason.NO_DERIVATIVE if error.reason is Reason.NO_VALUE else error.reason
        if not all(abs(e.value.real) + abs(e.value.imag) < 1e308 for e in (*fine, *coarse)):
            return Reason.OUT_OF_RANGE
        centre, coarse_centre = (a.value / 2 + b.value / 2 for a, b in (fine, coarse))
        gap, coarse_gap = (abs(a.value / 2 - b.value / 2) for a, b in (fine, coarse))
        noise = 4 * max(side.doubt for side in fine)
        slack = noise + 2.0**-50 * abs(centre)
        # Where the function is smooth, the sides close in with the step, and don't run away.
        if gap > coarse_gap / 4 + slack or abs(centre) / 2 > abs(coarse_centre) + gap + slack:
            return Reason.NO_DERIVATIVE
        return Estimate(centre, 2 * abs(centre - coarse_centre) / ratio + noise, 0)

    def _both_sides(self) -> tuple[list[Estimate], list[Estimate], int]:
        point = self.site.point
        if self.site.is_precise:
            fine, coarse = (
                [self._resolved(point, 2 * self._step_bits - less, side, True) for side in (1, -1)]
                for less in (0, 32)
            )
            return fine, coarse, 2**32
        power = _FLOAT64_POWERS[len(self.directions)]
        with precision(self.site.bits):
            fine, coarse = (
                [self._quotient(point, power + more, side, 53) for side in (1, -1)]
                for more in (0, 3)
            )
        return fine, coarse, 8

    def _precisions(self, step_bits: int) -> tuple[int, int]:
        """The second is for a function so flat that the difference has too few bits."""
        bits = self.site.bits + len(self.directions) * step_bits - self._step_bits
        return bits, bits - _lowest_power(self.dtype)

    def _is_resolved(self, found: Estimate) -> bool:
        value, unresolved, _ = found
        size = max(abs(value.real), abs(value.imag))
        return unresolved < 2.0**-60 * size or unresolved < 2.0 ** _lowest_power(self.dtype)

    def _on_balls(self) -> Estimate | None:
        if enclosure := self.site.enclosure:
            step_bits = self._step_bits
            given = self.weights, self.directions, self.is_gradient, -step_bits
            for bits in self._precisions(step_bits):
                if not (ball := enclosure.quotient(*given, bits)):
                    break
                if self._is_resolved(found := Estimate(*ball, 0)):
                    return found
        return None

    def _resolved(
        self, point: Numbers, step_bits: int, side: int = 1, doubts_zero: bool = False
    ) -> Estimate:
        """A 0 may be all that is left of a formula that cancels, as 1 - tanh(x) does."""
        for bits in self._precisions(step_bits):
            with precision(bits):
                found = self._quotient(point, -step_bits, side, bits)
            if self._is_resolved(found) and (found.value or not doubts_zero):
                break
        return found

    def _quotient(self, point: Numbers, power: int, side: int, bits: int) -> Estimate:
        """With a step of side * 2**power."""
        first, *others = self.directions
        step, scale = mpmath.ldexp(side, power), -power * len(self.directions)
        centre, function = self.site.around(point)
        here = self._weighted(centre, centre)

        def rise(start: Numbers, direction: Direction, base: Numbers) -> Numbers:
            moved = function(_moved(start, direction, step))
            return [a - b for a, b in zip(self._weighted(moved, centre), base, strict=True)]

        beside = _moved(point, others[0], step) if others else point
        there = self._weighted(function(beside), centre) if others else here
        is_complex = self.is_gradient and rank(point[next(iter(first))]) == COMPLEX
        total, size = 0j, 0.0
        for unit in (1, 1j) if is_complex else (1,):
            turned = first if unit == 1 else {index: unit * share for index, share in first.items()}
            rises = rise(beside, turned, there)
            if others:
                rises = [a - b for a, b in zip(rises, rise(point, turned, here), strict=True)]
            loss, terms = self._loss(rises, scale)
            total += (
                complex(0, loss.real) if unit == 1j else loss.real if self.is_gradient else loss
            )
            size += terms
        largest = _magnitude(here)
        if total and largest < (given := _magnitude(point)) + 16 - bits:
            largest = given  # the outputs may be only what rounding left of terms that cancel
        unresolved = 2.0 ** min(max(largest + 6 - bits + scale, -1074), 1023)
        return Estimate(total * side ** len(self.directions), unresolved, size * 2.0**-52)

    def _weighted(self, outputs: Outputs, like: Outputs) -> Numbers:
        """Those that have a weight."""
        found = [outputs[index] for index in self.weights] if len(outputs) == len(like) else [None]
        if not all(map(is_finite, found)):
            raise UndefinedError
        return found

    def _loss(self, rises: Numbers, scale: int) -> tuple[complex, float]:
        """Times 2**scale; and the size of the terms that were added up in float64."""
        if len(rises) != 1:
            total = mpmath.fdot(rises, self.weights.values(), conjugate=True)
            return _scaled(total, scale), 0.0
        (weight,), rise = self.weights.values(), _scaled(rises[0], scale)
        if not cmath.isfinite(rise):
            return complex(math.inf), 0.0
        return rise * weight.conjugate(), (abs(rise.real) + abs(rise.imag)) * abs(weight) / 2


def _magnitude(numbers: Numbers) -> int:
    return max((mpmath.mag(each) for each in numbers if each and is_finite(each)), default=-(10**6))


def _moved(point: Numbers, direction: Direction, step: Number) -> Numbers:
    moved = list(point)
    for index, share in direction.items():
        moved[index] += step if share == 1 else step * to_number(share)
    return moved


def _scaled(number: Number, power: int) -> complex:
    if rank(number) == COMPLEX:
        return complex(mpmath.ldexp(number.real, power), mpmath.ldexp(number.imag, power))
    return complex(mpmath.ldexp(number, power))
