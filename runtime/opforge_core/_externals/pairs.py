"""A value for each pair of points: the elements above a matrix's diagonal, row by row."""

import numpy as np

from opforge_core._externals.arrays import Array
from opforge_core._externals.distances import euclidean_matrix

_BAND_ROWS = 128


def _copy_band(band: Array, pairs: Array, start: int) -> int:
    """From some rows whose first column is on the diagonal. Gives where the next rows go."""
    rows, columns = band.shape[-2:]
    for row in range(min(rows, columns - 1)):
        end = start + columns - row - 1
        pairs[..., start:end] = band[..., row, row + 1 :]
        start = end
    return start


def _empty_pairs(x: Array) -> Array:
    n = x.shape[-2]
    return np.empty((*x.shape[:-2], n * (n - 1) // 2), x.dtype)


def to_pairs(x: Array) -> Array:
    pairs = _empty_pairs(x)
    _copy_band(x, pairs, 0)
    return pairs


def from_pairs(x: Array, n: int) -> Array:
    if x.shape[-1] != n * (n - 1) // 2:
        raise ValueError(f"{n} points don't make {x.shape[-1]} pairs")
    matrix, start = np.zeros((*x.shape[:-1], n, n), x.dtype), 0
    for row in range(n - 1):
        end = start + n - row - 1
        matrix[..., row, row + 1 :] = x[..., start:end]
        start = end
    return matrix


def euclidean_pairs(x: Array) -> Array:
    pairs, start = _empty_pairs(x), 0
    rows = max(_BAND_ROWS, x.shape[-2] // 16)  # each band prepares the later points again
    for first in range(0, x.shape[-2], rows):
        later = x[..., first:, :]
        start = _copy_band(euclidean_matrix(later[..., :rows, :], later), pairs, start)
    return pairs
