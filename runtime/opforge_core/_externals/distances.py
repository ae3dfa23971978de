"""Euclidean distances and their gradients, from matrix products in double precision.

A product loses the digits that two points share, so near points are subtracted instead.
"""

from collections.abc import Iterator

import numpy as np

from opforge_core import _C
from opforge_core._catalogue import builtin_op
from opforge_core._externals.arrays import Array
from opforge_core._externals.matrices import is_moderate
from opforge_core._externals.runs import cached_runs

_LONGEST_WINDOW = 64  # that a block kernel folds a row of at once
_TILE_ELEMENTS, _LEAST_TILE_ROWS = 1 << 17, 128
# A distance below this share of a point's largest coordinate is too near for a gradient.
_REACH = {"f": 2.0**-20, "d": 2.0**-6}
# For distances within these bounds, no ratio or product leaves the range of float64.
_RANGES = {"f": (2.0**-149, np.inf), "d": (1e-100, 1e100)}
_LEAST_SQUARE = 2.0**-126  # that float32 holds with all its digits


def _tiles(rows: int, columns: int) -> Iterator[slice]:
    step = max(_LEAST_TILE_ROWS, _TILE_ELEMENTS // max(1, columns))
    return (slice(start, start + step) for start in range(0, rows, step))


def _each_matrix(result: Array, *operands: Array) -> Iterator[list[Array]]:
    batch = result.shape[:-2]
    if not batch and result.size:
        return iter([[result, *operands]])
    stacks = [result, *(np.broadcast_to(x, batch + x.shape[-2:]) for x in operands)]
    return ([stack[at] for stack in stacks] for at in np.ndindex(batch if result.size else (0,)))


def _centred(x1: Array, x2: Array) -> tuple[Array, Array]:
    """In double precision, less a typical point, so that an offset makes no pair near."""
    sample = np.sort(x2[:: len(x2) // 8 + 1], 0)
    middle = sample[len(sample) // 2].astype(np.float64)
    centre = np.where(np.isfinite(middle), middle, 0)
    return x1 - centre, x2 - centre


def _subtracted(x1: Array, x2: Array) -> Array:
    is_short = 0 < x1.shape[-1] <= _LONGEST_WINDOW
    op = builtin_op("_euclidean_to_columns" if is_short else "_euclidean_distances")
    others = np.ascontiguousarray(x2.mT if is_short else x2)[..., None, :, :]
    distances: Array = op(_C.from_array(x1, "cpu"), _C.from_array(others, "cpu")).numpy()
    return distances


def _fill_distances(result: Array, x1: Array, x2: Array) -> None:
    points, others = _centred(x1, x2)
    norms = np.vecdot(points, points)[:, None]
    left = np.column_stack([-2 * points, norms, np.ones(len(x1))])
    right = np.column_stack([others, np.ones(len(x2)), np.vecdot(others, others)])
    # Above this, the product's error is less than float32's rounding.
    floors = np.maximum(norms * (left.shape[1] * 2.0**-26), _LEAST_SQUARE).astype(np.float32)
    for tile in _tiles(*result.shape):
        found = result[tile]
        found[...] = left[tile] @ right.T
        near = np.flatnonzero(~((found >= floors[tile]) & (found < np.inf)))
        if len(near) > found.size // 16:
            found[...] = _subtracted(x1[tile], x2)
            continue
        np.sqrt(found, found)
        for run in cached_runs(len(near), x1.shape[1]):
            rows, columns = np.divmod(near[run], len(x2))
            gaps = np.subtract(x1[tile][rows], x2[columns], dtype=np.float64)
            found[rows, columns] = np.sqrt(np.vecdot(gaps, gaps))


def euclidean_matrix(x1: Array, x2: Array) -> Array:
    """Only float32 has a wider dtype in which a product keeps all its digits."""
    if x1.dtype == np.float64:
        return _subtracted(x1, x2)
    batch = np.broadcast_shapes(x1.shape[:-2], x2.shape[:-2])
    result = np.empty((*batch, x1.shape[-2], x2.shape[-2]), x1.dtype)
    with np.errstate(all="ignore"):
        for matrices in _each_matrix(result, x1, x2):
            _fill_distances(*matrices)
    return result


def _fill_pulls(result: Array, x1: Array, x2: Array, weights: Array, distances: Array) -> None:
    points, others = _centred(x1, x2)
    smallest, largest = _RANGES[x1.dtype.char]
    floors = np.abs(points).max(1, keepdims=True) * _REACH[x1.dtype.char]
    floors = np.maximum(floors, smallest).astype(x1.dtype)
    # A point that isn't finite is in no far pair, and mustn't spoil the sums of those that are.
    points, others = (
        x if is_moderate(x) else np.where(np.isfinite(x), x, 0) for x in (points, others)
    )
    right = np.column_stack([others, np.ones(len(x2))])
    for tile in _tiles(*distances.shape):
        lengths, factors = distances[tile], weights[tile]
        ratios = np.divide(factors, lengths, dtype=np.float64)
        is_far = (lengths >= floors[tile]) & (lengths < largest)
        is_far &= np.isfinite(ratios if x1.dtype.char == "d" else factors)
        if has_near := not is_far.all():
            np.copyto(ratios, 0, where=~is_far)
        sums = ratios @ right
        pulls = np.ascontiguousarray(points[tile] * sums[:, -1:] - sums[:, :-1])
        if has_near:
            _add_near_pulls(pulls, x1[tile], x2, factors, lengths, ~is_far)
        result[tile] = pulls


def _add_near_pulls(
    pulls: Array, x1: Array, x2: Array, weights: Array, distances: Array, is_near: Array
) -> None:
    near = np.flatnonzero(is_near)
    for run in cached_runs(len(near), x1.shape[1]):
        pairs = np.divmod(near[run], len(x2))
        lengths, factors = distances[pairs], weights[pairs].astype(np.float64)
        pulling = (lengths != 0) & (lengths != np.inf) & (factors != 0)
        rows, columns = (each[pulling] for each in pairs)
        gaps = np.subtract(x1[rows], x2[columns], dtype=np.float64)
        gaps /= lengths[pulling, None]
        _C.fold_rows("sum", pulls, rows, gaps, np.arange(len(rows)), factors[pulling])


def euclidean_pulls(x1: Array, x2: Array, weights: Array, distances: Array) -> Array:
    result = np.zeros((*distances.shape[:-1], x1.shape[-1]), x1.dtype)
    with np.errstate(all="ignore"):
        for matrices in _each_matrix(result, x1, x2, weights, distances) if x2.size else ():
            _fill_pulls(*matrices)
    return result
