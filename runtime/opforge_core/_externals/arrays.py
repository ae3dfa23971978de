"""Stacking, differencing, and the indices that `repeat` takes."""

import math
from typing import Any

import numpy as np
import numpy.typing as npt

from opforge_core import _C

Array = npt.NDArray[Any]
Dims = tuple[int, ...]

_WHOLE = (slice(None),)
_FEW = 2048  # elements, for which setting up costs more than NumPy's slower loops
_SHORT_ROW = 32  # NumPy makes a call for each row


def repeated_indices(count: int, repeats: Dims, dtype: np.dtype[Any]) -> Array:
    if len(repeats) == count:
        return _C.repeated_indices(repeats)
    return np.arange(count, dtype=dtype).repeat(repeats[0])


def stack(arrays: tuple[Array, ...], axis: int) -> Array:
    """The shape rule has made the checks that take most of numpy.stack's time."""
    new_axis = (slice(None),) * (axis % (arrays[0].ndim + 1)) + (None,)
    return _C.concatenate(tuple([array[new_axis] for array in arrays]), axis=axis)


def difference(x: Array, n: int, axis: int) -> Array:
    subtract = np.not_equal if x.dtype.kind == "b" else np.subtract
    later, earlier = _WHOLE * axis + (slice(1, None),), _WHOLE * axis + (slice(-1),)
    for _ in range(min(n, x.shape[axis])):
        if x.size > _FEW and math.prod(x.shape[axis:]) < _SHORT_ROW:
            # One long row, of which the differences across the ends of the true rows are dropped.
            flat, step, whole = (
                x.ravel(),
                math.prod(x.shape[axis + 1 :]),
                np.empty(x.shape, x.dtype),
            )
            subtract(flat[step:], flat[:-step], whole.reshape(-1)[:-step])
            x = _C.gather(whole, earlier)
        else:
            x = subtract(x[later], x[earlier])
    return x
