"""The `prepare` functions of the built-in ops. Each takes arrays by name, and replaces some."""

import numpy as np

from opforge_testing.description import Array
from opforge_testing.dtypes import kind_of

Arrays = dict[str, Array]
_INTEGERS = [[2, 7, 1], [8, 3, 5], [4, 9, 6]]


def searchable(x1: Array, x2: Array, sorter: Array | None) -> Arrays:
    x2.flat[0] = x1[0]  # a tie, where the side matters
    return {"x1": np.sort(x1)} if sorter is None else {"sorter": np.argsort(x1)}


def dominant_diagonal(x: Array) -> Arrays:
    """Makes the Hermitian part positive definite."""
    return {
        "x": (x.dtype != bool) * x
        + np.abs(x.astype(complex)).max() * x.shape[-1] * 1.5 * np.eye(x.shape[-1])
    }


def general_position(**arrays: Array) -> Arrays:
    """A random matrix of small integers is often singular, or repeats an eigenvalue. Not these."""
    name = min(name for name in arrays if name.startswith("x"))
    x = arrays[name]
    pattern = np.array([[1, 1, 1], [1, 0, 1], [0, 1, 1]] if x.dtype == bool else _INTEGERS)
    block = np.broadcast_to(pattern[: x.shape[-2], : x.shape[-1]], x.shape)
    return {} if kind_of(x.dtype) in "fc" else {name: block}
