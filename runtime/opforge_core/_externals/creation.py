"""Ranges and identity matrices. Their shape rules have checked the arguments."""

from typing import Any

import numpy as np
import numpy.typing as npt

from opforge_core import _C, _shapes

Array = npt.NDArray[Any]


def arange(start: float, stop: float | None, step: float, dtype: np.dtype[Any]) -> Array:
    """In 64 bits, and rounded once: NumPy would first round the step to the dtype."""
    if type(start) is type(step) is int and dtype.kind in "iu" and type(stop) is not float:
        terms = range(0, start, step) if stop is None else range(start, stop, step)  # type: ignore[arg-type]
        return _C.progression(len(terms), terms.start, step, dtype)
    count, first, step, _ = _shapes.progression(start, stop, step, dtype)
    return _C.progression(count, first, step, dtype)


def eye(n_rows: int, n_cols: int | None, k: int, dtype: np.dtype[Any]) -> Array:
    columns = n_rows if n_cols is None else n_cols
    result = np.zeros(n_rows * columns, dtype)
    if -n_rows < k < columns:
        result[_shapes.flat_diagonal(n_rows, columns, k)] = 1
    result.resize((n_rows, columns), refcheck=False)  # a view would be copied
    return result
