"""Sorting, selecting, searching and unique values. src/routines/ has the loops."""

from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._externals.arrays import Array

_LEAST_SEARCHES = 256
_LEAST_FOR_ARGMAX = 8192


def sort(x: Array, axis: int, descending: bool, stable: bool) -> Array:
    return _C.sort(x, axis, descending, stable)


def argsort(x: Array, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    """It is always stable, which costs nothing."""
    return _C.argsort(x, axis, descending)


def topk(x: Array, k: int, axis: int, largest: bool, sorted: bool) -> tuple[Array, Array]:
    # NumPy's argmax is vectorised, but for float16. Its argmin would choose a NaN.
    if k == 1 and largest and x.size >= _LEAST_FOR_ARGMAX and x.dtype.char != "e":
        indices = x.argmax(axis, keepdims=True)
        return np.take_along_axis(x, indices, axis), indices
    return _C.topk(x, k, axis, largest, sorted)


def searchsorted(x1: Array, x2: Array, sorter: Array | None, side: Any) -> Any:
    ascending = x1 if sorter is None else x1[sorter]
    if x2.size < _LEAST_SEARCHES or x2.size < len(x1) // 16:  # too few to pay for reading all x1
        return ascending.searchsorted(x2, side)
    ascending, x2 = (np.require(x, requirements=["C", "A"]) for x in (ascending, x2))
    return _C.searchsorted(ascending, x2, side == "right")


def nonzero(x: Array) -> tuple[Array, ...]:
    return _C.nonzero(x if x.dtype.kind == "b" else x != 0)


def _sorted_flat(x: Array) -> Array:
    flat = x.ravel()
    return np.sort(flat, stable=True) if x.dtype.kind == "c" else _C.sort(flat, 0, False, True)


def _edges(ordered: Array) -> Array:
    """Whether a run of equal elements starts at each place, and then True for the end."""
    is_edge = np.empty(len(ordered) + 1, bool)
    is_edge[0] = is_edge[-1] = True
    np.not_equal(ordered[1:], ordered[:-1], is_edge[1:-1])
    return is_edge


def unique_values(x: Array) -> Array:
    ordered = _sorted_flat(x)
    return ordered[_edges(ordered)[:-1]]


def unique_counts(x: Array) -> tuple[Array, Array]:
    ordered = _sorted_flat(x)
    (edges,) = _C.nonzero(_edges(ordered))
    starts = edges[:-1]
    return ordered[starts], edges[1:] - starts


def unique_all(x: Array) -> tuple[Array, Array, Array, Array]:
    flat = x.ravel()
    order = flat.argsort(stable=True) if x.dtype.kind == "c" else _C.argsort(flat, 0, False)
    ordered = flat[order]
    (edges,) = _C.nonzero(_edges(ordered))
    starts = edges[:-1]
    counts = edges[1:] - starts
    inverse = np.empty(x.shape, np.int64)
    inverse.ravel()[order] = np.arange(len(counts)).repeat(counts)
    return ordered[starts], order[starts], inverse, counts
