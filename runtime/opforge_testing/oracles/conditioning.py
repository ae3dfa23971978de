"""How far a function's own value moves with the last bits of its input."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import mpmath
import numpy as np

from opforge_testing.description import Array, DType
from opforge_testing.oracles import numbers
from opforge_testing.oracles.balls import Enclosure, Shifts
from opforge_testing.oracles.numbers import (
    COMPLEX,
    REAL,
    Number,
    Numbers,
    UndefinedError,
    is_finite,
    rank,
)
from opforge_testing.oracles.sites import Outputs

# A correct op may be as far off as it would be from inputs, and a result, that are this far off.
ULPS = 16

_RANDOM_TRIALS = 3
_ROUND_BITS = 11

Function = Callable[[Numbers], Outputs]


class Sensitivity(NamedTuple):
    """How far the outputs move when the inputs move by a few ulps."""

    sizes: Array  # for each output
    is_at_edge: Array  # where some neighbour has no finite value


def is_round(number: Number) -> bool:
    """Whether it has so few bits that no rounding made it, and a jump there is meant exactly."""
    return bool(int(number.man).bit_length() <= _ROUND_BITS)


class Neighbourhood(NamedTuple):
    """A function near a point, in the precision in use."""

    function: Function
    point: Numbers
    centre: Outputs
    enclosure: Enclosure | None = None  # the same on balls, to be asked first

    def gaps(self, start: Shifts, end: Shifts) -> list[float]:
        """How far each output moves between two neighbours. NaN where either has no value."""
        if self.enclosure and (found := self.enclosure.gaps(start, end, mpmath.mp.prec)):
            return found
        first, second = self._at(start), self._at(end)
        if not len(first) == len(second) == len(self.centre):
            return [math.nan] * len(self.centre)
        pairs = zip(first, second, strict=True)
        return [float(abs(a - b)) if is_finite(a) and is_finite(b) else math.nan for a, b in pairs]

    def _at(self, shifts: Shifts) -> Numbers:
        if not shifts:
            return self.centre
        moved = [n + shifts[i] if i in shifts else n for i, n in enumerate(self.point)]
        try:
            return self.function(moved)
        except UndefinedError:
            return []


def of_point(
    near: Neighbourhood, dtype: DType, ulps: int = ULPS, keeps_jumps: bool = False
) -> Sensitivity:
    """Each operand moves in turn. With `keeps_jumps`, one at a round number doesn't count."""
    total, is_at_edge = [0.0] * len(near.centre), [False] * len(near.centre)
    for index, number in enumerate(near.point):
        if not _can_move(number):
            continue
        step, is_real = ulps * numbers.ulp(numbers.size(number), dtype), rank(number) == REAL
        gaps = []
        for shift in (step, -step) if is_real else (step, -step, 1j * step, -1j * step):
            if keeps_jumps and is_real and is_round(number):
                gaps.append([2 * half for half in near.gaps({index: shift / 2}, {index: shift})])
            else:
                gaps.append(near.gaps({}, {index: shift}))
        for output, found in enumerate(zip(*gaps, strict=True)):
            known = [gap for gap in found if not math.isnan(gap)]
            total[output] += max(known, default=0)
            is_at_edge[output] |= len(known) < len(found)
    return Sensitivity(np.array(total), np.array(is_at_edge, bool))


def of_tensors(
    near: Neighbourhood, dtype: DType, keeps_ties: bool = False, is_normwise: bool = False
) -> Sensitivity:
    """All elements move at once. If `is_normwise`, each does by the last bits of the largest."""
    point = near.point
    sizes = [numbers.size(n) if _can_move(n) else 0 for n in point]
    if is_normwise:
        largest = max(sizes, default=0)
        sizes = [largest if rank(n) >= REAL and is_finite(n) else 0 for n in point]
    steps = {i: ULPS * numbers.ulp(size, dtype) for i, size in enumerate(sizes) if size}
    gaps = []
    for shares in _shares(point, keeps_ties):
        shifts = {
            i: step * numbers.to_number(shares[i] if rank(point[i]) == COMPLEX else shares[i].real)
            for i, step in steps.items()
        }
        gaps.append(near.gaps({}, shifts))
    widest = np.nan_to_num(np.fmax.reduce(gaps), posinf=math.inf)
    return Sensitivity(widest, np.asarray(np.isnan(gaps).any(axis=0)))


def _shares(point: Numbers, keeps_ties: bool) -> Iterator[list[complex]]:
    """Outward; then at random, first with equal elements alike."""
    random = np.random.default_rng(0)

    def drawn(count: int) -> list[complex]:
        halves = random.choice([-1, 1], (2, count)) * random.uniform(0.5, 1, (2, count))
        return [complex(a, b) for a, b in halves.T.tolist()]

    values = [complex(n) for n in point]
    yield [complex(math.copysign(1, v.real), math.copysign(1, v.imag)) for v in values]
    for _ in range(_RANDOM_TRIALS if keeps_ties else 1):
        by_value = dict(zip(values, drawn(len(values)), strict=True))
        yield [by_value[value] for value in values]
    for _ in range(0 if keeps_ties else _RANDOM_TRIALS):
        yield drawn(len(values))


def _can_move(number: Number) -> bool:
    return rank(number) >= REAL and bool(number) and is_finite(number)
