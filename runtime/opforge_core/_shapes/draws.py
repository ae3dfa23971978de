"""Numbering the blocks of an op with random arguments. An absent argument's shape is None."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, wraps
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from opforge_core._shapes.axes import Dims
from opforge_core._shapes.lengths import broadcast_all

Shapes = Sequence[Dims | None]

# Each row has a number, which backward keeps; and a strided row is gathered whole.
_SHORTEST, _LONGEST = 64, 8192


def _remembered(function: Callable[..., Dims]) -> Callable[..., Dims]:
    """Its last argument is all the shapes. Lengths that a compiler traces can't be kept."""
    cached = lru_cache(maxsize=256)(function)

    @wraps(function)
    def either(*arguments: Any) -> Dims:
        return (cached if _are_plain(arguments[-1]) else function)(*arguments)

    return either


def _are_plain(shapes: Shapes) -> bool:
    return all(type(length) is int for shape in shapes if shape for length in shape)


@_remembered
def common(shapes: Shapes) -> Dims:
    return broadcast_all([shape for shape in shapes if shape is not None])


@_remembered
def rows(shapes: Shapes) -> Dims:
    """The arguments' common shape as a batch of rows, with its elements in the same order."""
    return in_rows(common(shapes), shapes)


@_remembered
def in_rows(shape: Dims, shapes: Shapes) -> Dims:
    """What to reshape one of the arguments to, so that it broadcasts to those rows."""
    whole = common(shapes) or (1,)
    own, *padded = ((1,) * (len(whole) - len(s)) + s for s in (shape, *shapes) if s is not None)
    if not _are_plain(shapes):
        return own
    first = len(whole) - 1
    while first and all(
        math.prod(s[first - 1 :]) == 1 or s[first - 1 :] == whole[first - 1 :] for s in padded
    ):
        first -= 1
    total = math.prod(whole[first:])
    length = _row_length(total)
    cut = (total // length, length) if length < total else (total,)
    return own[:first] + (cut if own[first:] == whole[first:] else (1,) * len(cut))


def _row_length(total: int) -> int:
    """A divisor, and if it can be, whole vectors."""
    if total <= _LONGEST:
        return total
    lengths = (*range(_LONGEST, 0, -_SHORTEST), *range(_LONGEST, _SHORTEST, -1))
    return next((length for length in lengths if total % length == 0), total)


def batch(shapes: Shapes, ranks: Dims, axis: int) -> Dims:
    """What the axes that aren't core dimensions broadcast to."""
    batches = []
    for shape, rank in zip(shapes, ranks, strict=True):
        if shape is not None and len(shape) > rank:
            end = normalize_axis_index(axis, len(shape)) + 1 if rank else len(shape)
            batches.append(shape[: end - rank] + shape[end:])
    return broadcast_all(batches)


def side_by_side(batch: Dims, axis: int) -> int:
    """The distance in C order between neighbours along an axis that is put into the batch."""
    place = normalize_axis_index(axis, len(batch) + 1) if batch else 0
    return math.prod(batch[place:]) or 1
