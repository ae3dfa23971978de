"""Writing at indices, masks and strides."""

import math

import numpy as np

from opforge_core import _C
from opforge_core._externals.indexing import Array, Dims, as_terms

_WIDEST = {"i": np.int64, "u": np.uint64, "f": np.float64, "c": np.complex128}


def scatter(x: Array, indices: Array, values: Array, axis: int) -> Array:
    return _C.scatter("set", x.copy(), values, indices, axis)


def last_scattered(x: Array, indices: Array, axis: int) -> Array:
    return _C.extract(x.copy(), indices, axis)


def _mean(x: Array, indices: Array, values: Array, axis: int, include_self: bool) -> Array:
    if x.dtype == bool:
        raise TypeError("bools have no mean; convert them with astype")
    is_integer = x.dtype.kind in "iu"
    totals: Array = x.astype(_WIDEST[x.dtype.kind], "C")
    count_dtype = totals.dtype if is_integer else np.min_scalar_type(indices.shape[axis] + 1)
    counts = np.empty(x.shape, count_dtype)
    counts.fill(1)
    if not include_self:
        _C.scatter("set", totals, np.zeros((), totals.dtype), indices, axis)
        _C.scatter("set", counts, np.zeros((), counts.dtype), indices, axis)
    terms = values.astype(totals.dtype) if is_integer else as_terms(values)
    _C.scatter("sum", totals, terms, indices, axis)
    _C.scatter("sum", counts, np.array(1, count_dtype), indices, axis)
    if is_integer:
        totals //= counts
    elif x.dtype.kind == "c":  # a complex division would spoil an infinity
        totals.real /= counts
        totals.imag /= counts
    else:
        totals /= counts
    return totals.astype(x.dtype, copy=False)


def scatter_reduce(
    x: Array, indices: Array, values: Array, axis: int, reduce: str, include_self: bool
) -> Array:
    if reduce == "mean":
        return _mean(x, indices, values, axis, include_self)
    is_extreme, result = reduce in ("amax", "amin"), x.copy()
    if is_extreme and x.dtype.kind == "c":
        raise TypeError(f"complex numbers have no order, which {reduce} needs")
    if not include_self:  # so start from something that changes nothing
        neutral = values if is_extreme else np.array(reduce == "prod", x.dtype)
        _C.scatter("set", result, neutral, indices, axis)
    return _C.scatter(reduce, result, as_terms(values), indices, axis)


def masked_scatter(x: Array, mask: Array, source: Array) -> Array:
    if x.shape != mask.shape:
        x, mask = np.broadcast_arrays(x, mask)
    if (count := np.count_nonzero(mask)) > source.size:
        raise ValueError(f"the mask has {count} places, but source has {source.size} elements")
    return _C.scatter("set", x.copy(), source.ravel()[:count], (mask,))


def masked_gather(x: Array, mask: Array, shape: Dims) -> Array:
    result, chosen = np.zeros(shape, x.dtype), _C.gather(x, (np.broadcast_to(mask, x.shape),))
    result.reshape(-1)[: len(chosen)] = chosen
    return result


def _strided(flat: Array, shape: Dims, strides: Dims, offset: int) -> Array:
    """The shape rule has checked the bounds, which an axis of length 1 keeps at any stride."""
    if not math.prod(shape):
        return np.empty(shape, flat.dtype)
    steps = [stride * flat.itemsize * (n > 1) for n, stride in zip(shape, strides, strict=True)]
    return np.ndarray(shape, flat.dtype, flat, offset * flat.itemsize, steps)


def as_strided(x: Array, shape: Dims, strides: Dims, offset: int) -> Array:
    return _C.gather(_strided(x.ravel(), shape, strides, offset), ())


def strided_sums(x: Array, size: int, strides: Dims, offset: int) -> Array:
    result = np.zeros(size, x.dtype)
    _C.scatter("sum", _strided(result, x.shape, strides, offset), as_terms(x), ())
    return result
