"""True derivatives by finite differences, in the terms that autograd uses.

With upstream gradients g, the loss is Re(sum(conj(g) * f(x))), and its gradient for a complex x is
d/dRe + i d/dIm, which is g * conj(f'(x)) for a holomorphic f. The second loss is the first one's
slope along a direction v; it has gradients for both x and g.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import mpmath
import numpy as np

from opforge._parity.description import DType
from opforge._parity.findings import Reason
from opforge._parity.oracles import conditioning
from opforge._parity.oracles.conditioning import Sway
from opforge._parity.oracles.numbers import Number, Numbers, UndefinedError, is_finite, rank
from opforge._parity.oracles.sites import Site, precision

Direction = Mapping[int, complex]  # how far each number of a site's point moves

_STEP_BITS = 96  # below the smallest part of the point
_SPARE_BITS = 100
_FLOAT64_STEPS = {1: 2.0**-18, 2: 2.0**-13}  # by order


class Estimate(NamedTuple):
    value: Number
    doubt: float


@dataclass(frozen=True, eq=False)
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
        return self._resolved(self.site.point, self._step_bits)

    def confirmed(self) -> Estimate:
        """From both sides and two steps. Raises at a kink, a jump or a pole."""
        if isinstance(self._confirmed, Reason):
            raise UndefinedError(self._confirmed)
        return self._confirmed

    @cached_property
    def sway(self) -> Sway:
        """How far the derivative moves with the last bits of the point."""

        def at(point: Numbers) -> list[Number]:
            return [self._resolved(point, self._step_bits).value]

        if not self.site.is_precise:
            return Sway(np.zeros(1), np.zeros(1, bool))
        with precision(self.site.bits):
            point, centre = self.site.point, [self.confirmed().value]
            if len(self.site.point) <= 4:
                return conditioning.of_point(at, point, centre, self.dtype)
            return conditioning.of_tensors(at, point, centre, self.dtype, keeps_ties=True)

    @property
    def _step_bits(self) -> int:
        return _STEP_BITS + self.site.spread

    @cached_property
    def _confirmed(self) -> Estimate | Reason:
        try:
            fine, coarse, ratio = self._both_sides()
        except UndefinedError as error:
            return Reason.NO_DERIVATIVE if error.reason is Reason.NO_VALUE else error.reason
        with precision(self.site.bits):
            centre, coarse_centre = ((a.value + b.value) / 2 for a, b in (fine, coarse))
            gap, coarse_gap = (abs(a.value - b.value) for a, b in (fine, coarse))
            noise = 4 * max(side.doubt for side in fine)
            # Where the function is smooth, the sides close in with the step, and don't run away.
            if gap > coarse_gap / 4 + noise or abs(centre) > 2 * abs(coarse_centre) + gap + noise:
                return Reason.NO_DERIVATIVE
            return Estimate(centre, float(2 * abs(centre - coarse_centre) / ratio) + noise)

    def _both_sides(self) -> tuple[list[Estimate], list[Estimate], int]:
        point = self.site.point
        if self.site.is_precise:
            fine, coarse = (
                [self._resolved(point, 2 * self._step_bits - less, side) for side in (1, -1)]
                for less in (0, 32)
            )
            return fine, coarse, 2**32
        step = _FLOAT64_STEPS[len(self.directions)]
        with precision(self.site.bits):
            fine, coarse = (
                [self._quotient(point, mpmath.mpf(side * ratio * step), 53) for side in (1, -1)]
                for ratio in (1, 8)
            )
        return fine, coarse, 8

    def _resolved(self, point: Numbers, step_bits: int, side: int = 1) -> Estimate:
        """With more bits if the function is so flat that the difference has too few."""
        info = np.finfo(self.dtype)
        bits = len(self.directions) * step_bits + self.site.spread + _SPARE_BITS
        for more in (0, -info.minexp):
            with precision(bits + more):
                found = self._quotient(point, mpmath.ldexp(side, -step_bits), bits + more)
            if found.doubt < 2.0**-64 * abs(found.value):
                break
        return found

    def _quotient(self, point: Numbers, step: Number, bits: int) -> Estimate:
        first, *others = self.directions
        is_complex = self.is_gradient and rank(point[next(iter(first))]) == 3
        total, size = 0, 0
        for unit in (1, 1j) if is_complex else (1,):
            turned = {index: unit * share for index, share in first.items()}
            for taken in itertools.product((0, 1), repeat=len(self.directions)):
                moved = list(point)
                for direction in itertools.compress((turned, *others), taken):
                    for index, share in direction.items():
                        moved[index] += step * share
                is_centre = point is self.site.point and not any(taken)
                loss, reach = self._loss(self.site.centre() if is_centre else self.site.function(moved))
                term = unit * loss.real if self.is_gradient else loss
                total += -term if taken.count(0) % 2 else term
                size = max(size, reach)
        scale = step ** len(self.directions)
        return Estimate(total / scale, float(mpmath.ldexp(size, 4 - bits) / abs(scale)))

    def _loss(self, outputs: list[Number]) -> tuple[Number, Number]:
        """And the size of its terms."""
        if len(outputs) != len(self.site.centre()):
            raise UndefinedError
        loss, size = 0, 0
        for index, weight in self.weights.items():
            if not is_finite(outputs[index]):
                raise UndefinedError
            term = outputs[index] * weight.conjugate()
            loss += term
            size += abs(term.real) + abs(term.imag) if rank(term) == 3 else abs(term)
        return mpmath.mpmathify(loss), size
