"""Indices, for `x[key]`."""

import math
from collections.abc import Sequence
from itertools import accumulate
from operator import itemgetter
from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._shapes.axes import Dims

Key = tuple[Any, ...]

# The last shapes joined, the axis, and where each starts. Every piece asks with one tuple.
_last_starts: list[tuple[Sequence[Dims], int | None, Dims]] = [((), None, (0,))]


def reversing(ndim: int, axes: Dims | None) -> tuple[slice, ...]:
    """The index that reverses these axes, or all."""
    steps = (-1 if axes is None or axis in axes else 1 for axis in range(ndim))
    return tuple(slice(None, None, step) for step in steps)


def slicing(axis: int | None, start: int | None, stop: int | None) -> tuple[slice, ...]:
    """The index that takes `start:stop` along this non-negative axis, or the first."""
    return (*[slice(None)] * (axis or 0), slice(start, stop))


def at(axis: int, position: int) -> Key:
    """The index that takes one position along this non-negative axis."""
    return (*[slice(None)] * axis, position)


def leading(shape: Dims, whole_axis: int | None) -> Key:
    """The index that takes a block of this shape from the start, but all of one axis."""
    return tuple(slice(None if axis == whole_axis else n) for axis, n in enumerate(shape))


def piece(shapes: Sequence[Dims], axis: int | None, position: int) -> Key:
    """The index of one tensor within the concatenation of all."""
    known, along, starts = _last_starts[0]
    if known is not shapes or along != axis:
        length: Any = math.prod if axis is None else itemgetter(axis)
        starts = tuple(accumulate(map(length, shapes), initial=0))
        _last_starts[0] = shapes, axis, starts
    return slicing(axis and axis % len(shapes[0]), starts[position], starts[position + 1])


def diagonal(shape: Dims, offset: int) -> Key:
    """The index of a diagonal of the last two axes."""
    rows = np.array(range(max(0, -offset), min(shape[-2], shape[-1] - offset)), np.int64)
    return ..., rows, rows + offset if rows.size else rows


def flat_diagonal(rows: int, columns: int, offset: int) -> Key:
    """The index of a diagonal in the flattened matrix."""
    start = offset if offset >= 0 else -offset * columns
    return (slice(start, max(min(rows, columns - offset), 0) * columns, columns + 1),)


def indexed(shape: Dims, key: Key) -> Dims:
    """The shape of `x[key]`."""
    try:
        return _C.selected_shape(shape, key)
    except TypeError:  # no op has converted the key, or it is symbolic
        return tuple(np.broadcast_to(np.empty((), "V0"), shape)[key].shape)
