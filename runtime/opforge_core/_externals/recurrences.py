"""The linear recurrence that carries the gradient of a state whose parts feed each other."""

import numpy as np

from opforge_core._externals.arrays import Array


def _product(a: Array, b: Array) -> Array:
    """Of matrices. A zero stands for a branch not taken, so it hides an infinity or a NaN."""
    product: Array = a @ b
    if np.isfinite(product).all():
        return product
    left, right = a[..., None], b[..., None, :, :]
    terms: Array = np.where((left == 0) | (right == 0), 0, left * right)
    return terms.sum(-2, out=product)


def _solve_in_place(a: Array, h: Array) -> None:
    """Along the first axis. The steps are joined in pairs, which halves the problem."""
    if len(h) > 1:
        h[1::2] += _product(a[1::2], h[:-1:2])
        _solve_in_place(_product(a[1::2], a[:-1:2]), h[1::2])
        h[2::2] += _product(a[2::2], h[1:-1:2])


def matrix_recurrence(a: Array, b: Array, axis: int) -> Array:
    h = b.copy()
    _solve_in_place(np.moveaxis(a, axis, 0), np.moveaxis(h, axis, 0))
    return h
