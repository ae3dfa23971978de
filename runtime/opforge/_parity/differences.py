"""First and second derivatives by finite differences, in the terms that autograd uses.

With upstream gradients g, the loss is Re(sum(conj(g) * f(x))), and its gradient for a complex x is
d/dRe + i d/dIm, which is g * conj(f'(x)) for a holomorphic f. The second loss is the first one's
slope along a direction v; it has gradients for both x and g.
"""

import cmath
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import mpmath

from opforge._parity.balls import Number, UninformativeError, rank

Numbers = Sequence[Number]

# In steps. The longer one tells an odd jump or cusp, as in sign(x), from a steep slope.
_SIDES = (1, -1, 2)
_QUADRANTS = ((1, 1), (1, -1), (-1, 1), (-1, -1), (2, 2))


class Estimate(NamedTuple):
    value: complex
    doubt: float  # how far the one-sided differences disagree


@dataclass(frozen=True)
class Differences:
    """Each estimate is None at a kink, a jump or a pole."""

    function: Callable[[Numbers], Numbers]
    point: Numbers
    upstream: Numbers
    direction: Numbers
    step: float

    def first(self, index: int) -> Estimate | None:
        def slopes(unit: complex) -> list[Number]:
            return [self._rise(index, side * unit, 0) / (side * self.step) for side in _SIDES]

        return self._gradient(index, slopes)

    def second(self, index: int) -> Estimate | None:
        def slopes(unit: complex) -> list[Number]:
            return [
                (self._rise(index, side * unit, along) - self._rise(index, side * unit, 0))
                / (side * along * self.step**2)
                for side, along in _QUADRANTS
            ]

        return self._gradient(index, slopes) if self.first(index) else None

    def tangent(self, result: int) -> Estimate | None:
        """The second loss's gradient for one element of the upstream gradient."""
        try:
            centre = self._at(-1, 0, 0)[result]
            slopes = [(self._at(-1, 0, s)[result] - centre) / (s * self.step) for s in _SIDES]
            return self._estimate(slopes)
        except UninformativeError:
            return None

    def _gradient(self, index: int, slopes: Callable[[complex], list[Number]]) -> Estimate | None:
        try:
            real = self._estimate(slopes(1))
            if rank(self.point[index]) < 3:
                return real
            imag = self._estimate(slopes(1j))
        except UninformativeError:
            return None
        return Estimate(real.value + 1j * imag.value, real.doubt + imag.doubt)

    def _estimate(self, slopes: list[Number]) -> Estimate:
        value = complex(sum(slopes) / len(slopes))
        if not cmath.isfinite(value):
            raise UninformativeError
        doubt = max(abs(complex(slope) - value) for slope in slopes)
        # Where the function is smooth, the sides differ in proportion to the step.
        if not doubt <= self.step**0.5 * (1 + abs(value)):
            raise UninformativeError
        return Estimate(value, doubt)

    def _rise(self, index: int, shift: complex, along: int) -> Number:
        triples = zip(
            self._weights, self._at(index, shift, along), self._at(-1, 0, along), strict=True
        )
        return sum(
            (weight * (moved - base)).real for weight, moved, base in triples if moved != base
        )

    @cached_property
    def _weights(self) -> list[Number]:
        return [mpmath.conj(upstream) for upstream in self.upstream]

    @cached_property
    def _known(self) -> dict[tuple[int, complex, int], Numbers]:
        return {}

    def _at(self, index: int, shift: complex, along: int) -> Numbers:
        key = index, shift, along
        if key not in self._known:
            moved = list(self.point)
            if along:
                pairs = zip(moved, self.direction, strict=True)
                moved = [x + along * self.step * v if v else x for x, v in pairs]
            if shift:
                moved[index] += shift * self.step
            self._known[key] = self.function(moved)
        return self._known[key]
