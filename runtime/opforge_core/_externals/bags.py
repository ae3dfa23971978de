"""Folding the rows of a table that indices pick, with no copy of those rows."""

import numpy as np

from opforge_core import _C
from opforge_core._externals.indexing import Array, plain
from opforge_core._externals.runs import cached_runs


def sparse_product(
    table: Array, places: Array, picks: Array, weights: Array | None, count: int
) -> Array:
    if weights is not None and weights.dtype.kind == "c":
        parts = [
            sparse_product(table, places, picks, w, count) for w in (weights.real, weights.imag)
        ]
        return parts[0] + 1j * parts[1]
    result, real = np.zeros((count, table.shape[1]), table.dtype), table.real.dtype
    factors = None if weights is None else plain(weights, np.float64)
    source = plain(table).view(real)
    _C.fold_rows("sum", result.view(real), plain(places), source, plain(picks), factors)
    return result


def sampled_product(x1: Array, x2: Array, places: Array, picks: Array) -> Array:
    result, entries = np.zeros(len(places), x1.dtype), np.flatnonzero(places >= 0)
    for run in cached_runs(len(entries), x1.shape[1]):
        some = entries[run]
        result[some] = np.vecdot(x1[places[some]].conj(), x2[picks[some]])
    return result


def leading_picks(table: Array, places: Array, picks: Array, count: int) -> Array:
    result = np.full((count, table.shape[1]), -1, np.int64)
    _C.fold_rows("lead", result, plain(places), plain(table), plain(picks))
    return result


def bag_numbers(offsets: Array, count: int, bags: int) -> Array:
    if not len(offsets):
        return np.full(count, -1, np.int64)
    if offsets[0] != 0:
        raise ValueError(f"the first offset must be 0, not {offsets[0]}")
    if np.count_nonzero(offsets[1:] < offsets[:-1]) or offsets[-1] > count:
        if (highest := offsets.max()) > count:
            raise ValueError(f"the offset {highest} is past the end of the {count} indices")
        raise ValueError("the offsets must not decrease")
    sizes, numbers = np.empty(len(offsets), np.int64), np.arange(len(offsets))
    np.subtract(offsets[1:], offsets[:-1], sizes[:-1])
    sizes[-1], numbers[max(bags, 0) :] = count - offsets[-1], -1
    return numbers.repeat(sizes)
