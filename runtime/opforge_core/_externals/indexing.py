"""Gathering and scattering. What lands on one element is summed in double precision."""

from typing import Any

import numpy as np
import numpy.typing as npt

from opforge_core import _shapes
from opforge_core._dtypes import kind_of, result_type
from opforge_core._tensor import layouts

Array = npt.NDArray[Any]
Dims = tuple[int, ...]


def _accumulator(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return result_type(dtype, np.float64) if kind_of(dtype) in "fc" else dtype


def embed(x: Array, shape: Dims, key: Any) -> Array:
    if not any(item.dtype != bool for item in layouts.arrays_in(key)):
        result = np.zeros(shape, x.dtype)
        result[key] = x
        return result
    result = np.zeros(shape, _accumulator(x.dtype))
    np.add.at(result, key, x.astype(result.dtype))
    return result


def take_along_axis(x: Array, indices: Array, axis: int) -> Array:
    """NumPy is far quicker if it knows that all lanes have the same indices."""
    if indices.size == indices.shape[axis] > 0 and x.size:
        return x.take(indices.ravel(), axis)
    return np.take_along_axis(x, indices, axis)


def put(x: Array, values: Array, key: Any) -> Array:
    result = x.copy()
    result[key] = values.copy()  # C order, in which the last of several writes wins
    return result


def last_written(x: Array, key: Any) -> Array:
    chosen, writers = np.asarray(x[key]), np.empty(x.shape, np.int64)
    order = np.arange(chosen.size).reshape(chosen.shape)
    writers[key] = order
    return np.where(writers[key] == order, chosen, 0)


def take(x: Array, indices: Array, axis: int | None) -> Any:
    return x.take(indices, axis or 0)


def scatter_add(x: Array, indices: Array, values: Array, axis: int) -> Array:
    result = x.astype(_accumulator(x.dtype), order="C")
    length = x.shape[axis]
    if indices.size and not -length <= indices.min() <= indices.max() < length:
        outside = indices[(indices < -length) | (indices >= length)][0]
        raise IndexError(f"index {outside} is out of bounds for axis {axis} of length {length}")
    if indices.size:
        places: Any = list(np.indices(indices.shape, sparse=True))
        places[axis] = indices
        flat = np.ravel_multi_index(places, x.shape, mode="wrap").ravel()
        added = values[_shapes.leading(indices.shape, None)].astype(result.dtype).ravel()
        np.add.at(result.reshape(-1), flat, added)
    return result
