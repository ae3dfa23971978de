"""Creating, rearranging, sorting and searching."""

from typing import Any

import numpy as np
import numpy.typing as npt

from opforge_core import _C, _shapes

Array = npt.NDArray[Any]
DType = np.dtype[Any]


def arange(start: float, stop: float | None, step: float, dtype: DType) -> Array:
    """`start + i * step`, rounded once to `dtype`: NumPy would first round the step to it."""
    (length,) = _shapes.range(start, stop, step)
    first = 0 if stop is None else start
    if dtype.kind in "iu":
        ends = [int(first), int(first + (length - 1) * step)] if length else []
        np.array(ends, dtype)  # raises OverflowError if they don't fit
    if dtype.kind in "iu" and isinstance(first, int) and isinstance(step, int):
        if (first, step) == (0, 1):
            return np.arange(length, dtype=dtype)
        wrapped_first, wrapped_step = np.uint64(first % 2**64), np.uint64(step % 2**64)
        return (np.arange(length, dtype=np.uint64) * wrapped_step + wrapped_first).astype(dtype)
    return (np.arange(length, dtype=np.float64) * float(step) + float(first)).astype(dtype)


def linspace(start: complex, stop: complex, num: int, dtype: DType, endpoint: bool) -> Array:
    if dtype.kind == "c":
        result = np.empty(num, dtype)
        result.real = linspace(start.real, stop.real, num, result.real.dtype, endpoint)
        result.imag = linspace(start.imag, stop.imag, num, result.real.dtype, endpoint)
        return result
    first, last = float(start.real), float(stop.real)
    scale = 1 if np.isfinite(last - first) else 2  # the span may overflow where the ends don't
    return (np.linspace(first / scale, last / scale, num, endpoint) * scale).astype(dtype)


def eye(n_rows: int, n_cols: int | None, k: int, dtype: DType) -> Array:
    return np.eye(n_rows, n_cols, k, dtype)


def stack(arrays: tuple[Array, ...], axis: int) -> Array:
    """The shape rule has made the checks that take most of numpy.stack's time."""
    new_axis = (slice(None),) * (axis % (arrays[0].ndim + 1)) + (None,)
    return _C.concatenate(tuple([array[new_axis] for array in arrays]), axis=axis)


def roll(x: Array, shift: tuple[int, ...], axis: tuple[int, ...] | None) -> Array:
    return np.roll(x, shift, axis) if x.size and shift else x


def repeat(x: Array, repeats: tuple[int, ...], axis: int | None) -> Array:
    return np.repeat(x, np.array(repeats, np.int64), axis)


def difference(x: Array, n: int, axis: int) -> Array:
    return np.diff(
        x, min(n, x.shape[axis]), axis
    )  # NumPy would go on for n rounds with nothing left


def argsort(x: Array, axis: int, descending: bool, stable: bool) -> Any:
    if not descending:
        return np.argsort(x, axis, stable=stable)
    # Reversed before and after, so that equal elements keep their order.
    from_end: Array = np.flip(np.argsort(np.flip(x, axis), axis, stable=stable), axis)
    return x.shape[axis] - 1 - from_end


def sort(x: Array, axis: int, descending: bool, stable: bool) -> Array:
    # Only the two zeros, and NaNs, can show whether a sort was stable.
    stable = stable and x.dtype.kind == "f" and not (np.abs(x) > 0).all()
    if not descending:
        return np.sort(x, axis, stable=stable)
    return np.flip(np.sort(np.flip(x, axis), axis, stable=stable), axis)


def searchsorted(x1: Array, x2: Array, sorter: Array | None, side: Any) -> Any:
    return np.searchsorted(x1 if sorter is None else x1[sorter], x2, side)


def unique_all(x: Array) -> tuple[Array, ...]:
    values, indices, inverse, counts = np.unique(x.ravel(), True, True, True, equal_nan=False)
    return values, indices, inverse.reshape(x.shape), counts


def nonzero(x: Array) -> tuple[Array, ...]:
    if not x.ndim:
        raise ValueError("needs a tensor with at least 1 axis")
    return np.nonzero(x)
