"""The functions behind those built-in external ops that NumPy has no direct one for."""

from typing import Any

import numpy as np
import numpy.typing as npt

from opforge_core import _shapes


def arange(start: float, stop: float | None, step: float, dtype: np.dtype[Any]) -> npt.NDArray[Any]:
    """`start + i * step`, rounded once to `dtype`: NumPy would first round the step to it."""
    (length,) = _shapes.range(start, stop, step)
    first = 0 if stop is None else start
    if dtype.kind in "iu":
        ends = [int(first), int(first + (length - 1) * step)] if length else []
        np.array(ends, dtype)  # raises OverflowError if they don't fit
    if dtype.kind in "iu" and isinstance(first, int) and isinstance(step, int):
        wrapped_first, wrapped_step = np.uint64(first % 2**64), np.uint64(step % 2**64)
        return (np.arange(length, dtype=np.uint64) * wrapped_step + wrapped_first).astype(dtype)
    return (np.arange(length, dtype=np.float64) * float(step) + float(first)).astype(dtype)


def embed(x: npt.NDArray[Any], shape: tuple[int, ...], key: Any) -> npt.NDArray[Any]:
    result = np.zeros(shape, x.dtype)
    result[key] = x
    return result
