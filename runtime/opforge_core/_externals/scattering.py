"""Writing at indices, masks and strides."""

import math

import numpy as np

from opforge_core._dtypes import kind_of
from opforge_core._externals.indexing import (
    Array,
    Dims,
    accumulator,
    flat_places,
    scatter_combined,
    used_values,
    whole_rows,
)


def scatter(x: Array, indices: Array, values: Array, axis: int) -> Array:
    result = x.copy()
    # Places and values both run forwards, so that the last of several writes wins.
    written = used_values(values, indices.shape).ravel() if values.ndim else values
    if (rows := whole_rows(x.shape, indices, axis)) is None:
        result.reshape(-1)[flat_places(x.shape, indices, axis)] = written
    else:
        result.reshape(len(x), -1)[rows] = written.reshape(len(rows), -1) if values.ndim else values
    return result


def _counts(shape: Dims, indices: Array, axis: int) -> Array:
    """How many indices point to each element. It broadcasts to the shape."""
    places = whole_rows(shape, indices, axis)
    if places is None:
        places = flat_places(shape, indices, axis)
    else:
        shape = (shape[0], *[1] * len(shape[1:]))
    return np.bincount(places, minlength=math.prod(shape)).reshape(shape)


def _mean(x: Array, indices: Array, values: Array, axis: int, include_self: bool) -> Array:
    if x.dtype == bool:
        raise TypeError("bools have no mean; convert them with astype")
    wide = {"i": np.dtype(np.int64), "u": np.dtype(np.uint64)}.get(x.dtype.kind)
    start, counts = x.astype(wide or accumulator(x.dtype)), _counts(x.shape, indices, axis)
    if not include_self:
        np.copyto(start, 0, where=counts > 0)
    terms = used_values(values, indices.shape).astype(start.dtype, copy=False)
    totals, counts = scatter_combined(start, indices, terms, axis, "sum"), counts + include_self
    divide = np.floor_divide if wide else np.divide
    divide(totals, counts.astype(totals.real.dtype), out=totals, where=counts > 1)
    return totals


def scatter_reduce(
    x: Array, indices: Array, values: Array, axis: int, reduce: str, include_self: bool
) -> Array:
    if reduce == "mean":
        return _mean(x, indices, values, axis, include_self)
    is_extreme = reduce in ("amax", "amin")
    if is_extreme and kind_of(x.dtype) == "c":
        raise TypeError(f"complex numbers have no order, which {reduce} needs")
    if not include_self:  # so start from something that changes nothing
        neutral = values if is_extreme else np.array(reduce == "prod").astype(x.dtype)
        x = scatter(x, indices, neutral, axis)
    return scatter_combined(x, indices, values, axis, reduce)


def masked_scatter(x: Array, mask: Array, source: Array) -> Array:
    x, mask = np.broadcast_arrays(x, mask)
    result, places = x.copy(), np.flatnonzero(mask)
    if len(places) > source.size:
        raise ValueError(
            f"the mask has {len(places)} places, but source has {source.size} elements"
        )
    result.reshape(-1)[places] = source.ravel()[: len(places)]
    return result


def masked_gather(x: Array, mask: Array, shape: Dims) -> Array:
    result, places = np.zeros(shape, x.dtype), np.flatnonzero(np.broadcast_to(mask, x.shape))
    result.reshape(-1)[: len(places)] = x.ravel()[places]
    return result


def as_strided(x: Array, shape: Dims, strides: Dims, offset: int) -> Array:
    """The shape rule has checked the bounds, which an axis of length 1 keeps at any stride."""
    if not math.prod(shape):
        return np.empty(shape, x.dtype)
    steps = [stride * x.itemsize * (n > 1) for n, stride in zip(shape, strides, strict=True)]
    return np.ndarray(shape, x.dtype, x.ravel(), offset * x.itemsize, steps).copy()
