"""Gathering and scattering. What lands on one element is summed in double precision."""

from typing import Any

import numpy as np
import numpy.typing as npt

from opforge_core import _C
from opforge_core._dtypes import converted, working_dtype

Array = npt.NDArray[Any]
Dims = tuple[int, ...]

_WHOLE = (slice(None),)


def plain(x: Array, dtype: npt.DTypeLike | None = None) -> Array:
    """Contiguous and aligned, as the core's own routines need."""
    array = np.ascontiguousarray(x, dtype)
    return array if array.flags.aligned else array.copy()


def as_terms(values: Array) -> Array:
    """No loop combines half precision."""
    is_half = values.itemsize == 2 and values.dtype.kind not in "iu"
    return converted(values, working_dtype(values.dtype)) if is_half else values


def take(x: Array, indices: Array, axis: int | None) -> Array:
    return _C.gather(x, _WHOLE * axis + (indices,) if axis else (indices,))


def take_along_axis(x: Array, indices: Array, axis: int) -> Array:
    return _C.gather(x, indices, axis)


def embed(x: Array, shape: Dims, key: Any) -> Array:
    zeros = np.zeros(shape, x.dtype)
    for item in key:
        if type(item) is np.ndarray and item.dtype != bool:  # it may repeat
            return _C.scatter("sum", zeros, as_terms(x), key)
    return _C.scatter("set", zeros, x, key)


def put(x: Array, values: Array, key: Any) -> Array:
    return _C.scatter("set", x.copy(), values, key)


def add_at(x: Array, values: Array, key: Any) -> Array:
    return _C.scatter("sum", x.copy(), as_terms(values), key)


def last_written(x: Array, key: Any) -> Array:
    return _C.extract(x.copy(), key)


def scatter_add(x: Array, indices: Array, values: Array, axis: int) -> Array:
    return _C.scatter("sum", x.copy(), as_terms(values), indices, axis)
