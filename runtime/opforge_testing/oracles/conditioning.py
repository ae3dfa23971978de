"""How far a function's own value moves with the last bits of its input."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from opforge_testing.description import Array, DType
from opforge_testing.oracles import numbers
from opforge_testing.oracles.numbers import Number, Numbers, UndefinedError, is_finite, rank
from opforge_testing.oracles.sites import Outputs

# A correct op may be as far off as it would be from inputs, and a result, that are this far off.
ULPS = 16

_RANDOM_TRIALS = 3
_ROUND_BITS = 11

Function = Callable[[Numbers], Outputs]


class Sway(NamedTuple):
    sizes: Array  # for each output
    is_at_edge: Array  # where some neighbour has no finite value


def is_round(number: Number) -> bool:
    """Whether it has so few bits that no rounding made it, and a jump there is meant exactly."""
    return bool(int(number.man).bit_length() <= _ROUND_BITS)


def of_point(
    function: Function,
    point: Numbers,
    centre: Outputs,
    dtype: DType,
    ulps: int = ULPS,
    keeps_jumps: bool = False,
) -> Sway:
    """Each operand moves in turn. With `keeps_jumps`, one at a round number doesn't count."""
    count = len(centre)
    total, is_at_edge = [0.0] * count, [False] * count

    def at(index: int, shift: Number) -> Outputs:
        return _outputs(function, [*point[:index], point[index] + shift, *point[index + 1 :]])

    for index, number in enumerate(point):
        if not _can_move(number):
            continue
        step, is_real = ulps * numbers.ulp(numbers.size(number), dtype), rank(number) == 2
        gaps = []
        for shift in (step, -step) if is_real else (step, -step, 1j * step, -1j * step):
            if keeps_jumps and is_real and is_round(number):
                halves = _gaps(at(index, shift / 2), at(index, shift), count)
                gaps.append([2 * half for half in halves])
            else:
                gaps.append(_gaps(centre, at(index, shift), count))
        for output, found in enumerate(zip(*gaps, strict=True)):
            known = [gap for gap in found if not math.isnan(gap)]
            total[output] += max(known, default=0)
            is_at_edge[output] |= len(known) < len(found)
    return Sway(np.array(total), np.array(is_at_edge, bool))


def of_tensors(
    function: Function,
    point: Numbers,
    centre: Outputs,
    dtype: DType,
    keeps_ties: bool = False,
    is_normwise: bool = False,
) -> Sway:
    """All elements move at once. If `is_normwise`, each does by the last bits of the largest."""
    sizes = [numbers.size(n) if _can_move(n) else 0 for n in point]
    if is_normwise:
        sizes = [max(sizes) if rank(n) >= 2 and is_finite(n) else 0 for n in point]
    steps = [size and ULPS * numbers.ulp(size, dtype) for size in sizes]
    gaps = []
    for shares in _shares(point, keeps_ties):
        triples = zip(point, steps, shares, strict=True)
        moved = [
            n + step * (share if rank(n) == 3 else share.real) if step else n
            for n, step, share in triples
        ]
        gaps.append(_gaps(centre, _outputs(function, moved), len(centre)))
    largest = np.nan_to_num(np.fmax.reduce(gaps), posinf=math.inf)
    return Sway(largest, np.asarray(np.isnan(gaps).any(axis=0)))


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
    return rank(number) >= 2 and bool(number) and is_finite(number)


def _outputs(function: Function, point: Numbers) -> Outputs:
    try:
        return function(point)
    except UndefinedError:
        return []


def _gaps(first: Outputs, second: Outputs, count: int) -> list[float]:
    """NaN where either has no finite value."""
    if len(first) != count or len(second) != count:
        return [math.nan] * count
    pairs = zip(first, second, strict=True)
    return [float(abs(a - b)) if is_finite(a) and is_finite(b) else math.nan for a, b in pairs]  # type: ignore[operator]
