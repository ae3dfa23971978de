"""Recurrences, one step after another."""

from typing import Any

import numpy as np

from opforge_testing.description import Array
from opforge_testing.oracles.balls import takes_balls


@takes_balls
def linear_recurrence(a: Array, b: Array, axis: int | None) -> Any:
    a, b = (each[..., None, None] for each in np.broadcast_arrays(a, b))
    return matrix_recurrence(a, b, (axis or 0) % (a.ndim - 2))[..., 0, 0]


@takes_balls
def matrix_recurrence(a: Array, b: Array, axis: int) -> Any:
    factors, terms = np.moveaxis(a, axis, 0), np.moveaxis(b, axis, 0).copy()
    for i in range(1, len(terms)):
        terms[i] += factors[i] @ terms[i - 1]
    return np.moveaxis(terms, 0, axis)
