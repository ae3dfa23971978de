"""Repeating, rolling, stacking and differencing."""

import math
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
import numpy.typing as npt

from opforge_core import _C, _shapes

Array = npt.NDArray[Any]
Dims = tuple[int, ...]
Key = tuple[slice, ...]

_WHOLE = (slice(None),)
_FEW = 64  # elements, for which setting up costs more than NumPy's slower loops
_SHORT_ROW = 32  # NumPy makes a call for each row
_ROLLED_AT_ONCE = 4  # each axis doubles the number of blocks


def repeated_indices(count: int, repeats: Dims, dtype: np.dtype[Any]) -> Array:
    if len(repeats) == count:
        return _C.repeated_indices(repeats)
    return repeat(np.arange(count, dtype=dtype), repeats, 0)


def repeat(x: Array, repeats: Dims, axis: int | None) -> Array:
    if not x.size:  # the indices alone might not fit in memory
        return np.empty(_shapes.repeated(x.shape, axis, repeats), x.dtype)
    if axis is None:
        x, axis = x.reshape(-1), 0
    if len(repeats) != 1:
        return _C.gather(x, _WHOLE * axis + (_C.repeated_indices(repeats),))
    if x.size < _FEW:
        return x.repeat(repeats[0], axis)
    result = np.empty(_shapes.with_length(x.shape, axis, x.shape[axis] * repeats[0]), x.dtype)
    runs = x.reshape(math.prod(x.shape[: axis + 1]), 1, -1)
    _C.scatter("set", result.reshape(len(runs), repeats[0], runs.shape[2]), runs, ())
    return result


@lru_cache(maxsize=64)
def _rolled_blocks(shape: Dims, shift: Dims, axes: Dims) -> list[tuple[Key, Key]]:
    """Where each block is in the result, and in x."""
    parts = [[(slice(None), slice(None))] for _ in shape]
    for axis, cut in _shapes.cuts(shape, shift, axes):
        parts[axis] = [(slice(-cut), slice(cut, None)), (slice(-cut, None), slice(cut))]
    return [(tuple(p[0] for p in block), tuple(p[1] for p in block)) for block in product(*parts)]


def roll(x: Array, shift: Dims, axis: Dims | None) -> Array:
    if not x.ndim or not x.size:
        return x.copy()
    if axis is not None and len(axis) > _ROLLED_AT_ONCE:
        for along, cut in _shapes.cuts(x.shape, shift, axis):
            x = roll(x, (-cut,), (along,))
        return x
    result = target = np.empty_like(x, order="C" if axis is None else "K")
    if axis is None:
        x, target, axis = x.reshape(-1), result.reshape(-1), (0,)
    is_in_c_order = target.flags.c_contiguous  # in which the core copies
    for to, source in _rolled_blocks(x.shape, shift, axis):
        if is_in_c_order:
            _C.scatter("set", target, x[source], to)
        else:
            target[to] = x[source]
    return result


def stack(arrays: tuple[Array, ...], axis: int) -> Array:
    """The shape rule has made the checks that take most of numpy.stack's time."""
    new_axis = (slice(None),) * (axis % (arrays[0].ndim + 1)) + (None,)
    return _C.concatenate(tuple([array[new_axis] for array in arrays]), axis=axis)


def difference(x: Array, n: int, axis: int) -> Array:
    subtract = np.not_equal if x.dtype.kind == "b" else np.subtract
    later, earlier = _WHOLE * axis + (slice(1, None),), _WHOLE * axis + (slice(-1),)
    for _ in range(min(n, x.shape[axis])):
        if x.size > _FEW * _SHORT_ROW and math.prod(x.shape[axis:]) < _SHORT_ROW:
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
