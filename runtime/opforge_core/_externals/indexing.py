"""Gathering and scattering. What lands on one element is summed in double precision."""

import math
from typing import Any

import numpy as np
import numpy.typing as npt

from opforge_core import _C, _shapes
from opforge_core._dtypes import kind_of, result_type
from opforge_core._tensor import layouts

Array = npt.NDArray[Any]
Dims = tuple[int, ...]


def accumulator(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return result_type(dtype, np.float64) if kind_of(dtype) in "fc" else dtype


def _may_repeat(key: Any) -> bool:
    return any(item.dtype != bool for item in layouts.arrays_in(key))


def embed(x: Array, shape: Dims, key: Any) -> Array:
    if not _may_repeat(key):
        result = np.zeros(shape, x.dtype)
        result[key] = x
        return result
    result = np.zeros(shape, accumulator(x.dtype))
    np.add.at(result, key, x.astype(result.dtype))
    return result


def take_along_axis(x: Array, indices: Array, axis: int) -> Array:
    """NumPy is far quicker if it knows that all lanes have the same indices."""
    if indices.size == indices.shape[axis] > 0 and x.size:
        return x.take(indices.ravel(), axis)
    return np.take_along_axis(x, indices, axis)


def put(x: Array, values: Array, key: Any) -> Array:
    result = x.copy()
    # In C order, the last of several writes wins.
    result[key] = values.copy() if _may_repeat(key) else values
    return result


def last_written(x: Array, key: Any) -> Array:
    if not _may_repeat(key):
        return np.array(x[key])
    chosen, writers = np.asarray(x[key]), np.empty(x.shape, np.int64)
    order = np.arange(chosen.size).reshape(chosen.shape)
    writers[key] = order
    return np.where(writers[key] == order, chosen, 0)


def take(x: Array, indices: Array, axis: int | None) -> Any:
    return x.take(indices, axis or 0)


def plain(x: Array, dtype: npt.DTypeLike | None = None) -> Array:
    """Contiguous and aligned, as the core's own routines need."""
    array = np.ascontiguousarray(x, dtype)
    return array if array.flags.aligned else array.copy()


def _wrapped(indices: Array, axis: int, length: int) -> Array:
    """Checked, and not negative. An axis along which they only repeat is left with length 1."""
    indices = indices[tuple(slice(None if stride else 1) for stride in indices.strides)]
    if not indices.size or indices.view(np.uint64).max() < length:
        return indices
    if (outside := indices[(indices < -length) | (indices >= length)]).size:
        raise IndexError(f"index {outside[0]} is out of bounds for axis {axis} of length {length}")
    wrapped: Array = indices + length * (indices < 0)
    return wrapped


def flat_places(shape: Dims, indices: Array, axis: int) -> Array:
    """Where each index along the axis points in the flattened target."""
    strides = [math.prod(shape[each + 1 :]) for each in range(len(shape))]
    lanes = np.indices(_shapes.with_length(indices.shape, axis, 1), sparse=True)
    starts = sum(lane * stride for lane, stride in zip(lanes, strides, strict=True))
    along = _wrapped(indices, axis, shape[axis])
    places = np.empty(indices.shape, np.int64)
    if strides[axis] != 1:
        along = np.multiply(along, strides[axis], out=places if along.size == places.size else None)
    np.add(along, starts, out=places)
    return places.ravel()


def used_values(values: Array, shape: Dims) -> Array:
    """Those that indices of this shape scatter. One number stands for them all."""
    return values[_shapes.leading(shape, None)] if values.ndim else np.broadcast_to(values, shape)


def scatter_add(x: Array, indices: Array, values: Array, axis: int) -> Array:
    added = used_values(values, indices.shape)
    moves_rows = axis == 0 and indices.shape[1:] == x.shape[1:] and not any(indices.strides[1:])
    if moves_rows and x.dtype.char in "fd" and x.ndim > 1 and indices.size:
        result, count = x.copy(), len(indices)
        rows = plain(np.broadcast_to(_wrapped(indices, axis, len(x)).ravel(), count))
        source = plain(added).reshape(count, -1)
        _C.add_rows(result.reshape(len(x), -1), rows, source, np.arange(count))
        return result
    result = x.astype(accumulator(x.dtype), order="C")
    places = flat_places(x.shape, indices, axis)
    np.add.at(result.reshape(-1), places, added.astype(result.dtype, copy=False).ravel())
    return result
