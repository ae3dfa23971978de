"""Creating, rearranging, sorting and searching."""

from typing import Any

import numpy as np
import numpy.typing as npt

from opforge_core import _C

Array = npt.NDArray[Any]


def repeated_indices(count: int, repeats: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    return np.arange(count, dtype=dtype).repeat(np.array(repeats, np.int64))


def stack(arrays: tuple[Array, ...], axis: int) -> Array:
    """The shape rule has made the checks that take most of numpy.stack's time."""
    new_axis = (slice(None),) * (axis % (arrays[0].ndim + 1)) + (None,)
    return _C.concatenate(tuple([array[new_axis] for array in arrays]), axis=axis)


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
