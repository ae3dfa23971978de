"""What the formula of an op with a signature needs, to move elements within each block of a batch.

A tensor here has some batch axes, which broadcast, and then its core axes.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opforge_core._C import Tensor
from opforge_core._catalogue import core_op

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
    result: Tensor = core_op("arange")(shape[0], dtype=np.int64, device=model.device)
    return result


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
    flat = _shaped("reshape", arange((math.prod(batch),), x), (*batch, *[1] * rank))
    for index, length in zip(indices, core, strict=True):
        index = where(index < 0, index + length, index)
        flat = flat * length + where((index >= 0) & (index < length), index, 0)
    result: Tensor = core_op("take")(_shaped("reshape", x, (x.size,)), flat)
    return result


def total(x: Tensor, shape: Dims) -> Tensor:
    """The sum along the axes on which the shape has 1. Bools add as `or`."""
    axes = tuple(axis - len(shape) for axis, length in enumerate(shape) if length == 1)
    result: Tensor = core_op("sum")(x, axes, keepdims=True)
    return result != 0 if x.dtype == bool else result
