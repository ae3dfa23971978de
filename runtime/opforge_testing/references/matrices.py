"""References for products, determinants and inverses. Their methods suit small matrices only."""

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import mpmath
import numpy as np

from opforge_testing.description import Array
from opforge_testing.oracles.numbers import Number, objects
from opforge_testing.references.folds import sum


def matmul(x1: Array, x2: Array) -> Any:
    rows = x1[None] if x1.ndim == 1 else x1
    columns = x2[:, None] if x2.ndim == 1 else x2
    product = sum(rows[..., None] * columns[..., None, :, :], -2, keepdims=False)
    added = [axis for axis, x in ((-2, x1), (-1, x2)) if x.ndim == 1]
    return product.squeeze(tuple(added))


def adjoint(x: Array) -> Array:
    return np.asarray(np.frompyfunc(mpmath.conj, 1, 1)(x)).mT


def einsum(operands: Sequence[Array], subscripts: str) -> Any:
    """NumPy's own reading of the subscripts, against which ours is checked, on exact numbers."""
    return np.einsum(subscripts, *operands)


def matrix_power(x: Array, n: int) -> Any:
    identity = np.broadcast_to(np.eye(x.shape[-1], dtype=object), x.shape)
    return reduce(matmul, [x if n > 0 else inv(x)] * abs(n) if n else [], identity)


def det(x: Array) -> Any:
    """Leibniz's sum over permutations."""
    total = np.zeros(x.shape[:-2], object)
    for order in itertools.permutations(range(x.shape[-1])):
        sign = (-1) ** [a > b for a, b in itertools.combinations(order, 2)].count(True)
        total = total + sign * math.prod(x[..., row, column] for row, column in enumerate(order))
    return np.asarray(total, object)


def cofactors(x: Array) -> Array:
    result = np.empty(x.shape, object)
    for row, column in np.ndindex(x.shape[-2:]):
        minor = np.delete(np.delete(x, row, -2), column, -1)
        result[..., row, column] = (-1) ** (row + column) * det(minor)
    return result


def cofactor_change(x: Array, steps: Sequence[Array]) -> Any:
    """Cofactors are linear in each row but their own, so each step takes the place of a row."""
    rows, total = np.arange(x.shape[-1])[:, None], np.zeros(x.shape, object)
    for chosen in itertools.permutations(range(len(rows)), len(steps)):
        replaced = np.select([rows == row for row in chosen], steps, x)
        total = total + np.where(np.isin(rows, chosen), 0, cofactors(replaced))
    return total


def _invertible(determinant: Array) -> Array:
    if np.any(abs(determinant) < mpmath.eps**0.75):
        raise np.linalg.LinAlgError("singular")
    return determinant


def inv(x: Array) -> Any:
    return cofactors(x).mT / _invertible(det(x))[..., None, None]


def solve(x1: Array, x2: Array) -> Any:
    return matmul(inv(x1), x2)


def slogdet(x: Array) -> tuple[Array, Array]:
    values: list[Number] = list(_invertible(det(x)).flat)
    signs, logarithms = list(map(mpmath.sign, values)), [mpmath.log(abs(v)) for v in values]
    return objects(signs, x.shape[:-2]), objects(logarithms, x.shape[:-2])


def pinv(x: Array, rtol: Array | None) -> Any:
    """Of a matrix of full rank."""
    if x.shape[-2] < x.shape[-1]:
        return adjoint(pinv(adjoint(x), rtol))
    return solve(matmul(adjoint(x), x), adjoint(x))
