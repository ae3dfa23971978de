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

_COMBINERS = {"sum": np.add, "prod": np.multiply, "amax": np.maximum, "amin": np.minimum}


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


def _unrepeated(x: Array) -> Array:
    """With length 1 along each axis that only repeats."""
    return x[tuple(slice(None if stride else 1) for stride in x.strides)]


def take_along_axis(x: Array, indices: Array, axis: int) -> Array:
    """NumPy is far quicker if it knows that all lanes have the same indices."""
    shared = _unrepeated(indices)
    if shared.size == indices.shape[axis] == shared.shape[axis] > 0 and x.size:
        taken = x.take(shared.ravel(), axis)
        shape = np.broadcast_shapes(taken.shape, indices.shape)
        return taken if taken.shape == shape else np.broadcast_to(taken, shape).copy()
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
    indices = _unrepeated(indices)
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


def whole_rows(shape: Dims, indices: Array, axis: int) -> Array | None:
    """If a scatter moves whole rows, as one with expanded indices does: where each one goes."""
    is_expanded = indices.shape[1:] == shape[1:] and not any(indices.strides[1:])
    if axis != 0 or len(shape) < 2 or not is_expanded or not indices.size:
        return None
    return plain(np.broadcast_to(_wrapped(indices, axis, shape[0]).ravel(), len(indices)))


def scatter_combined(x: Array, indices: Array, values: Array, axis: int, how: str) -> Array:
    terms = used_values(values, indices.shape)
    if x.dtype.char in "fd" and (rows := whole_rows(x.shape, indices, axis)) is not None:
        result, source = x.copy(), plain(terms).reshape(len(rows), -1)
        _C.fold_rows(how, result.reshape(len(x), -1), rows, source, np.arange(len(rows)))
        return result
    result = x.astype(accumulator(x.dtype) if how in ("sum", "prod") else x.dtype, "C")
    places = flat_places(x.shape, indices, axis)
    _COMBINERS[how].at(result.reshape(-1), places, terms.astype(result.dtype, copy=False).ravel())
    return result


def scatter_add(x: Array, indices: Array, values: Array, axis: int) -> Array:
    return scatter_combined(x, indices, values, axis, "sum")
