"""What the formula of an op with a signature needs, to move elements within each block of a batch.

A tensor here has some batch axes, which broadcast, and then its core axes.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opforge_core._C import Tensor, from_array
from opforge_core._catalogue import core_op
from opforge_core._tensor.rules import as_dtype

Dims = tuple[int, ...]
Pick = tuple[int | None, int, int]  # the result's axis, the first index, and the step


def _split(x: Tensor, rank: int) -> tuple[Dims, Dims]:
    return x.shape[: x.ndim - rank], x.shape[x.ndim - rank :]


def _shaped(name: Any, x: Tensor, shape: Dims) -> Tensor:
    result: Tensor = x if x.shape == shape else core_op(name)(x, shape)
    return result


def widened(x: Tensor, own: int, rank: int) -> Tensor:
    batch, core = _split(x, own)
    return _shaped("reshape", x, (*batch, *[1] * (rank - own), *core))


def arange(shape: Dims, model: Tensor) -> Tensor:
    return from_array(np.arange(shape[0], dtype=np.int64), model.device)


def view(x: Tensor, shape: Dims, picks: Sequence[Pick]) -> Tensor:
    def item(axis: int | None, start: int, step: int) -> int | slice:
        if axis is None:
            return start
        stop = start + shape[axis] * step
        return slice(start, stop if stop >= 0 else None, step) if shape[axis] else slice(0)

    batch = _split(x, len(picks))[0]
    axes = [axis for axis, _, _ in picks if axis is not None]
    if picks:
        x = x[(..., *(item(*pick) for pick in picks))]
    if axes != sorted(axes):
        order = (len(batch) + axes.index(axis) for axis in sorted(axes))
        x = core_op("permute_dims")(x, (*range(len(batch)), *order))
    kept = tuple(length if axis in axes else 1 for axis, length in enumerate(shape))
    return _shaped("broadcast_to", _shaped("reshape", x, batch + kept), batch + shape)


def concat(rank: int, axis: int, *parts: Tensor) -> Tensor:
    batch = np.broadcast_shapes(*(_split(part, rank)[0] for part in parts))
    spread = [_shaped("broadcast_to", part, batch + _split(part, rank)[1]) for part in parts]
    result: Tensor = core_op("concat")(spread, axis - rank)
    return result


def gather(rank: int, x: Tensor, *indices: Tensor) -> Tensor:
    """An index that is out of range reads the block's first element."""
    batch, core = _split(x, len(indices))
    where = core_op("where")
    if not x.size:
        shape = np.broadcast_shapes((*batch, *[1] * rank), *(index.shape for index in indices))
        zeros: Tensor = core_op("full")(shape, 0, x.dtype, x.device)
        return zeros
    place: Any = 0
    for index, length in zip(indices, core, strict=True):
        index = where(index < 0, index + length, index)
        place = place * length + where(index < 0, 0, where(index < length, index, 0))
    size = math.prod(core)
    starts = _shaped("reshape", arange((math.prod(batch),), x), (*batch, *[1] * rank)) * size
    flat, places = _shaped("reshape", x, (x.size,)), starts + place
    try:
        result: Tensor = core_op("take")(flat, places)
    except TypeError:  # the device lacks it
        if rank or not indices:
            raise
        result = _by_comparison(_shaped("reshape", x, (*batch, size)), place)
    return result


def _by_comparison(rows: Tensor, place: Tensor) -> Tensor:
    """One element of each row, on a device that can't gather."""
    is_chosen = arange(rows.shape[-1:], rows) == widened(place, 0, 1)
    return as_dtype(core_op("sum")(core_op("where")(is_chosen, rows, False), -1), rows.dtype)


def scatter(x: Tensor, shape: Dims, *indices: Tensor) -> Tensor:
    """Zeros of the shape, with x added at indices that are in range and alike for every block."""
    place: Any = 0
    for index, length in zip(indices, shape, strict=True):
        place = place * length + index
    batch = _split(x, place.ndim)[0]
    rows = _shaped("reshape", x, (math.prod(batch), place.size))
    places = _shaped("broadcast_to", _shaped("reshape", place, (place.size,)), rows.shape)
    zeros = core_op("full")((len(rows), math.prod(shape)), 0, x.dtype, x.device)
    return _shaped("reshape", core_op("scatter_add")(zeros, 1, places, rows), batch + shape)


def total(x: Tensor, shape: Dims) -> Tensor:
    """The sum along the axes on which the shape has 1. Bools add as `or`."""
    axes = tuple(axis - len(shape) for axis, length in enumerate(shape) if length == 1)
    result: Tensor = core_op("sum")(x, axes, keepdims=True)
    return result != 0 if x.dtype == bool else result
