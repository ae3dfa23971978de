"""The largest few and the middle ones, by partitioning instead of sorting."""

import math
from collections.abc import Iterator

import numpy as np

from opforge_core._externals.arrays import argsort
from opforge_core._externals.indexing import Array

_CACHED_ELEMENTS = 1 << 16


def cached_runs(count: int, length: int) -> Iterator[slice]:
    """Of so many rows of this length: runs whose temporaries stay in cache."""
    step = max(1, _CACHED_ELEMENTS // max(1, length))
    return (slice(start, start + step) for start in range(0, count, step))


def _as_rows(x: Array) -> Array:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _vectorised(rows: Array) -> Array:
    """Contiguous, in a dtype for which NumPy has a vectorised partition."""
    narrow = np.float32 if rows.dtype.kind == "f" else np.int32
    return np.ascontiguousarray(rows, narrow if rows.itemsize < 4 else None)


def _chosen(rows: Array, k: int, largest: bool) -> Array:
    """The k positions in each row, in ascending order."""
    count, length = rows.shape
    if k == 1:
        firsts: Array = (np.argmax if largest else np.argmin)(rows, 1, keepdims=True)
        if largest or not np.isnan(np.take_along_axis(rows, firsts, 1)).any():
            return firsts
    place = length - k if largest else k - 1
    bound = np.partition(rows, place)[:, place, None]
    is_chosen = ~(rows < bound) if largest else rows <= bound
    if (is_nan := bound[:, 0] != bound[:, 0]).any():
        is_chosen[is_nan] = np.isnan(rows[is_nan]) if largest else True
    found = np.flatnonzero(is_chosen)
    if len(found) > count * k:  # so drop the last of those that tie with the bound
        owners = found // length
        values, bounds = rows.reshape(-1)[found], bound[owners, 0]
        is_beyond = (values != bounds) & ((values == values) | (bounds == bounds))
        ties = np.flatnonzero(~is_beyond)
        turns = np.arange(len(ties)) - np.searchsorted(owners[ties], np.arange(count))[owners[ties]]
        room = k - np.bincount(owners[is_beyond], minlength=count)
        found = np.delete(found, ties[turns >= room[owners[ties]]])
    positions: Array = found.reshape(count, k) - length * np.arange(count)[:, None]
    return positions


def topk(x: Array, k: int, axis: int, largest: bool, sorted: bool) -> tuple[Array, Array]:
    lanes = x.swapaxes(axis, -1)
    rows = _as_rows(lanes)
    indices = np.empty((len(rows), k), np.int64)
    for run in cached_runs(len(rows) if k else 0, rows.shape[1]):
        keys = _vectorised(rows[run])
        chosen = _chosen(keys, k, largest)
        if sorted and k > 1:
            order = argsort(np.take_along_axis(keys, chosen, 1), 1, largest, True)
            chosen = np.take_along_axis(chosen, order, 1)
        indices[run] = chosen
    indices = np.ascontiguousarray(indices.reshape(*lanes.shape[:-1], k).swapaxes(axis, -1))
    return np.take_along_axis(x, indices, axis), indices


def middles(x: Array) -> tuple[Array, Array]:
    rows, half = _as_rows(x), x.shape[-1] // 2
    low, high = np.full((2, len(rows)), np.nan, x.dtype)
    for run in cached_runs(len(rows) if x.size else 0, rows.shape[1]):
        parted = rows[run].copy()
        parted.partition(half)
        has_nan = np.isnan(parted[:, half:].max(1))
        high[run] = np.where(has_nan, np.nan, parted[:, half])
        is_odd = rows.shape[1] % 2
        low[run] = high[run] if is_odd else np.where(has_nan, np.nan, parted[:, :half].max(1))
    return low.reshape(x.shape[:-1]), high.reshape(x.shape[:-1])
