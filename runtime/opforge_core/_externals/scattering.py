"""Writing at indices, masks and strides."""

import math

import numpy as np

from opforge_core._dtypes import kind_of
from opforge_core._externals.indexing import (
    Array,
    Dims,
    accumulator,
    flat_places,
    scatter_add,
    used_values,
)

_COMBINERS = {"prod": np.multiply, "amax": np.maximum, "amin": np.minimum}


def scatter(x: Array, indices: Array, values: Array, axis: int) -> Array:
    result = x.copy()
    # Both are flat and run forwards, so that the last of several writes wins.
    written = used_values(values, indices.shape).ravel() if values.ndim else values
    result.reshape(-1)[flat_places(x.shape, indices, axis)] = written
    return result


def _mean(x: Array, indices: Array, values: Array, axis: int, include_self: bool) -> Array:
    if x.dtype == bool:
        raise TypeError("bools have no mean; convert them with astype")
    wide = {"i": np.dtype(np.int64), "u": np.dtype(np.uint64)}.get(x.dtype.kind)
    places, totals = (
        flat_places(x.shape, indices, axis),
        x.astype(wide or accumulator(x.dtype), "C"),
    )
    flat, counts = totals.reshape(-1), np.bincount(places, minlength=x.size)
    if not include_self:
        flat[counts > 0] = 0
    np.add.at(flat, places, used_values(values, indices.shape).astype(flat.dtype).ravel())
    counts = counts + 1 if include_self else np.maximum(counts, 1)
    if wide:
        flat //= counts.astype(wide)
    else:
        np.divide(flat, counts, out=flat, where=counts > 1)
    return totals


def scatter_reduce(
    x: Array, indices: Array, values: Array, axis: int, reduce: str, include_self: bool
) -> Array:
    if reduce == "mean":
        return _mean(x, indices, values, axis, include_self)
    if reduce == "sum":
        start = x if include_self else scatter(x, indices, np.zeros((), x.dtype), axis)
        return scatter_add(start, indices, values, axis)
    if reduce != "prod" and kind_of(x.dtype) == "c":
        raise TypeError(f"complex numbers have no order, which {reduce} needs")
    result = x.astype(accumulator(x.dtype) if reduce == "prod" else x.dtype, "C")
    flat, places = result.reshape(-1), flat_places(x.shape, indices, axis)
    terms = used_values(values, indices.shape).astype(flat.dtype, copy=False).ravel()
    if not include_self:
        flat[places] = 1 if reduce == "prod" else terms
    _COMBINERS[reduce].at(flat, places, terms)
    return result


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
