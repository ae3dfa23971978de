"""A tensor's values as text."""

from typing import Any

import numpy as np
import numpy.typing as npt

from opforge_core._dtypes import converted, is_foreign

Array = npt.NDArray[Any]


def values_text(array: Array) -> str:
    if not is_foreign(array.dtype):
        return np.array2string(array, separator=", ", prefix="Tensor(")
    options = np.get_printoptions()
    is_summarised, edge = array.size > options["threshold"], options["edgeitems"]
    for axis, length in enumerate(array.shape if is_summarised else ()):
        if length > 2 * edge:  # one more than is shown, to be replaced by the dots
            array = array[(slice(None),) * axis + (np.r_[: edge + 1, length - edge : length],)]
    threshold = 0 if is_summarised else None
    return np.array2string(_shortest(array), separator=", ", prefix="Tensor(", threshold=threshold)


def _shortest(array: Array) -> Array:
    """For each element, the number with the fewest digits that rounds to it: 0.1, not 0.100098."""
    exact = converted(array, np.dtype(np.float64))
    shortest = exact
    for decimals in (3, 2, 1, 0):
        short = np.array([float(f"{x:.{decimals}e}") for x in exact.flat]).reshape(exact.shape)
        rounds_back = converted(converted(short, array.dtype), exact.dtype) == exact
        shortest = np.where(rounds_back, short, shortest)
    return shortest
