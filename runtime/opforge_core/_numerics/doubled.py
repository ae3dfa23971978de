"""Pairs of float64 arrays, whose sum has twice the precision. They serve for float32 too."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from opforge_core._numerics.primitives import Array, scale, two_product, two_sum

_LN_2 = (0.6931471805599453, 2.3190468138462996e-17)
_HALF_PI = (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33)
_LARGEST_ANGLE = 2.0**40


@dataclass(frozen=True)
class Doubled:
    hi: Array
    lo: Array

    @staticmethod
    def of(x: Array) -> "Doubled":
        return Doubled(np.asarray(x, np.float64), 0.0)

    def rounded(self) -> Array:
        return np.asarray(self.hi + self.lo)

    def where(self, condition: Array, other: "Doubled") -> "Doubled":
        hi, lo = np.where(condition, self.hi, other.hi), np.where(condition, self.lo, other.lo)
        return Doubled(hi, lo)

    def __neg__(self) -> "Doubled":
        return Doubled(-self.hi, -self.lo)

    def __add__(self, other: "Doubled") -> "Doubled":
        total, error = two_sum(self.hi, other.hi)
        error = error + (self.lo + other.lo)
        hi = total + error
        return Doubled(hi, (total - hi) + error)

    def __sub__(self, other: "Doubled") -> "Doubled":
        return self + -other

    def __mul__(self, other: "Doubled") -> "Doubled":
        product, error = two_product(self.hi, other.hi)
        return Doubled(product, error + (self.hi * other.lo + self.lo * other.hi))

    def __truediv__(self, other: "Doubled") -> "Doubled":
        quotient = self.hi / other.hi
        return Doubled(quotient, (self - other * Doubled(quotient, 0.0)).hi / other.hi)

    def scale(self, power: Array) -> "Doubled":
        return Doubled(scale(self.hi, power), scale(self.lo, power))

    def scaled_exp(self, power: Array) -> "Doubled":
        octaves, excess = self._growth
        return (_ONE + excess).scale(octaves + power)

    def expm1(self) -> "Doubled":
        octaves, excess = self._growth
        near = (_ONE.scale(octaves) - _ONE) + excess.scale(octaves)
        return self.scaled_exp(0.0).where(octaves > 120, near)

    def sin(self) -> "Doubled":
        return self._sin_turned(0)

    def cos(self) -> "Doubled":
        return self._sin_turned(1)

    def _less_multiple(self, count: Array, terms: tuple[float, ...]) -> "Doubled":
        rest = self
        for term in terms:
            for part in two_product(count, np.float64(term)):
                rest -= Doubled(part, 0.0)
        return rest

    def _taylor(self, degrees: range) -> "Doubled":
        """1/degrees[0]! + self/degrees[1]! + ..., whose later terms need no second part."""
        precise, tail = [n for n in degrees if n <= 16], 0.0
        for n in reversed(degrees[len(precise) :]):
            tail = tail * self.hi + _INVERSE_FACTORIALS[n].hi
        total = Doubled.of(tail)
        for n in reversed(precise):
            total = total * self + _INVERSE_FACTORIALS[n]
        return total

    @cached_property
    def _growth(self) -> tuple[Array, "Doubled"]:
        """exp(self) = 2**octaves (1 + excess)."""
        x = Doubled.of(np.copysign(2.0**20, self.hi)).where(abs(self.hi) > 2.0**20, self)
        octaves = np.rint(x.hi / _LN_2[0])
        rest = x._less_multiple(octaves, _LN_2)
        return octaves, rest * rest._taylor(range(1, 23))

    @cached_property
    def _direction(self) -> tuple[Array, "Doubled", "Doubled"]:
        turns = np.where(abs(self.hi) > _LARGEST_ANGLE, np.nan, np.rint(self.hi / _HALF_PI[0]))
        rest = self._less_multiple(turns, _HALF_PI)
        z = -rest * rest
        return turns, rest * z._taylor(range(1, 28, 2)), z._taylor(range(0, 27, 2))

    def _sin_turned(self, quarter_turns: int) -> "Doubled":
        turns, sine, cosine = self._direction
        quadrant = (turns + quarter_turns) % 4
        value = sine.where(quadrant % 2 == 0, cosine)
        return value.where(quadrant < 2, -value)


_ONE = Doubled.of(1)
_INVERSE_FACTORIALS = [
    Doubled(np.float64(term), float(term - Fraction(float(term))))
    for term in (Fraction(1, math.factorial(n)) for n in range(28))
]
