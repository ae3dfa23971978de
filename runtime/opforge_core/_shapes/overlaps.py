"""Adding windows back along any number of axes, with a kernel that works on planes."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

from opforge_core._shapes.axes import Dims, inverse
from opforge_core._shapes.keys import Key
from opforge_core._shapes.windows import Window, sliding, windowed

# The kernel's input is gathered a block at a time, and a broadcast gradient may stand for far more
# than memory holds. So one call's block is small, or else within a multiple of its result.
_SMALL_BLOCK, _MOST_FOR_EACH_RESULT = 2**20, 32
_LONG_WINDOW = 16  # elements, which fill a vector


class Round(NamedTuple):
    spread: Dims  # its input's shape, with an axis of length 1 for each that the kernel lacks
    order: Dims  # the permutation that puts the kernel's four axes last
    steps: Dims  # the kernel's steps, and then its gaps
    pieces: tuple[tuple[Key, Key], ...]  # the index of each in the input, and in the planes
    planes: Dims
    back: Dims  # the permutation that returns the planes' axes to their places
    shape: Dims  # its result's


class _Run(NamedTuple):
    """An axis of the input."""

    axis: int
    length: int
    step: int  # in the result, from one element to the next


def _extent(*runs: _Run) -> int:
    return 1 + sum((run.length - 1) * run.step for run in runs)


def _runs(window: Window, own: int) -> tuple[_Run, _Run]:
    """Its own axis and that of its positions. A step that is never taken may be huge."""
    taps = _Run(own, window.size, window.dilation if window.size > 1 else 1)
    return taps, _Run(window.axis, window.positions, window.step if window.positions > 1 else 1)


def _pieces(down: tuple[_Run, _Run], across: tuple[_Run, _Run], area: int) -> Any:
    """The cuts go along the longest axis."""
    runs = [down[0], across[0], down[1], across[1]]
    block, cut = math.prod(run.length for run in runs), max(range(4), key=lambda i: runs[i].length)
    whole, most = runs[cut], max(_SMALL_BLOCK, _MOST_FOR_EACH_RESULT * area)
    count = max(1, whole.length * most // block)
    for start in range(0, whole.length, count):
        runs[cut] = whole._replace(length=min(count, whole.length - start))
        key = [slice(start, start + count) if i == cut else slice(None) for i in range(4)]
        firsts = [start * whole.step if i == cut % 2 else 0 for i in range(2)]
        place = [slice(first, first + _extent(*runs[i::2])) for i, first in enumerate(firsts)]
        yield (..., *key), (..., *place)


def _round(shape: Dims, windows: list[Window]) -> Round:
    """For one or two windows, whose own axes are the last."""
    rank = len(shape) - len(windows)
    result, spread = list(shape[:rank]), (*shape, 1, 1)[: rank + 2 + (len(windows) == 1)]
    for window in windows:
        result[window.axis] = window.length
    pairs = [_runs(window, rank + number) for number, window in enumerate(windows)]
    if len(pairs) == 1:  # a further axis rides along: the last, or else one of length 1
        last = rank - 1 if windows[0].axis < rank - 1 else rank + 2
        pairs.append((_Run(rank + 1, 1, 1), _Run(last, spread[last], 1)))
    down, across = sorted(pairs, key=lambda pair: (pair[1].axis < rank, pair[1].axis))
    # The two roles are alike, and the kernel's vectors run along the second.
    taps, positions = across
    if taps.length > positions.length or (taps.length >= _LONG_WINDOW and len(windows) == 1):
        across = positions, taps
    own = down[0].axis, across[0].axis, down[1].axis, across[1].axis
    batch = [axis for axis in range(len(spread)) if axis not in own]
    places = [*batch, down[1].axis, positions.axis]
    planes = tuple(result[axis] if axis < rank else 1 for axis in places)
    back = inverse(tuple(map(sorted(places).index, places)))
    steps = down[1].step, across[1].step, down[0].step, across[0].step
    pieces = tuple(_pieces(down, across, math.prod(planes[-2:])))
    return Round(spread, (*batch, *own), steps, pieces, planes, back, tuple(result))


@lru_cache(256)
def overlap_rounds(given: Dims, shape: Dims, *settings: Any) -> tuple[Round, ...]:
    """They take windows of shape `given` to `shape`, the last ones first. Empty ones need none."""
    if (expected := windowed(shape, *settings)) != given:
        raise ValueError(f"the windows of shape {shape} have shape {expected}, not {given}")
    waiting, rounds = sliding(shape, *settings), []
    while waiting and 0 not in given:
        count = len({window.axis for window in waiting[-2:]})
        rounds.append(_round(given, waiting[-count:]))
        given, waiting = rounds[-1].shape, waiting[:-count]
    return tuple(rounds)
