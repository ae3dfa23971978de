"""The `prepare` functions of the built-in ops. Each takes arrays by name, and replaces some."""

import numpy as np

from opforge._parity.description import Array

Arrays = dict[str, Array]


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
    """A random matrix of bools is often singular, or repeats an eigenvalue. This one does neither."""
    name, x = next(iter(arrays.items()))
    corner = np.flipud(np.tri(*x.shape[-2:], max(0, x.shape[-1] - x.shape[-2])))
    return {name: np.broadcast_to(corner, x.shape)} if x.dtype == bool else {}
