"""References for products, determinants and inverses. Their methods suit small matrices only."""

import itertools
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import mpmath
import numpy as np

from opforge_testing.description import Array
from opforge_testing.oracles.balls import takes_balls
from opforge_testing.oracles.numbers import Number, objects
from opforge_testing.references.folds import sum

_Rows = list[list[Number]]


@takes_balls
def matmul(x1: Array, x2: Array) -> Any:
    rows = x1[None] if x1.ndim == 1 else x1
    columns = x2[:, None] if x2.ndim == 1 else x2
    product = sum(rows[..., None] * columns[..., None, :, :], -2, keepdims=False)
    added = [axis for axis, x in ((-2, x1), (-1, x2)) if x.ndim == 1]
    return product.squeeze(tuple(added))


def adjoint(x: Array) -> Array:
    return np.asarray(np.frompyfunc(mpmath.conj, 1, 1)(x)).mT


@takes_balls
def einsum(operands: Sequence[Array], subscripts: str) -> Any:
    """NumPy's own reading of the subscripts, against which ours is checked, on exact numbers."""
    return np.einsum(subscripts, *operands)


def matrix_power(x: Array, n: int) -> Any:
    identity = np.broadcast_to(np.eye(x.shape[-1], dtype=object), x.shape)
    return reduce(matmul, [x if n > 0 else inv(x)] * abs(n) if n else [], identity)


def power_change(x: Array, step: Array, n: int) -> Any:
    """The step takes the place of each factor in turn."""
    if n < 0:
        return power_change(inv(x), -matmul(matmul(inv(x), step), inv(x)), -n)
    terms = [matmul(matmul(matrix_power(x, i), step), matrix_power(x, n - 1 - i)) for i in range(n)]
    return reduce(operator.add, terms, np.zeros(x.shape, object))


@takes_balls
def det(x: Array) -> Any:
    return _each_matrix(_det, x.shape[:-2], x)


def _each_matrix(function: Callable[..., Any], shape: tuple[int, ...], *arrays: Array) -> Array:
    """The function gets lists of rows."""
    spread = np.broadcast_arrays(*arrays)
    found = np.empty(shape, object)
    for index in np.ndindex(spread[0].shape[:-2]):
        if found.size:
            found[index] = function(*(array[index].tolist() for array in spread))
    return found


def _det(rows: _Rows) -> Number:
    """Laplace's expansion along the first row."""
    if len(rows) < 2:
        return rows[0][0] if rows else 1
    if len(rows) == 2:
        return rows[0][0] * rows[1][1] - rows[0][1] * rows[1][0]
    terms = [x * cofactor for x, cofactor in zip(rows[0], _row_cofactors(rows, 0), strict=True)]
    return reduce(operator.add, terms)


def _row_cofactors(rows: _Rows, i: int) -> list[Number]:
    others = rows[:i] + rows[i + 1 :]
    minors = [_det([row[:j] + row[j + 1 :] for row in others]) for j in range(len(rows))]
    return [-minor if (i + j) % 2 else minor for j, minor in enumerate(minors)]


@takes_balls
def cofactors(x: Array) -> Array:
    return _each_matrix(
        lambda rows: [_row_cofactors(rows, i) for i in range(len(rows))], x.shape, x
    )


@takes_balls
def cofactor_change(x: Array, steps: Sequence[Array]) -> Any:
    """Cofactors are linear in each row but their own, so each step takes the place of a row."""

    def change(rows: _Rows, *moves: _Rows) -> Array:
        total = np.zeros((len(rows), len(rows)), object)
        for chosen in itertools.permutations(range(len(rows)), len(moves)):
            replaced = [moves[chosen.index(i)][i] if i in chosen else r for i, r in enumerate(rows)]
            for i in (i for i in range(len(rows)) if i not in chosen):
                total[i] += _row_cofactors(replaced, i)
        return total

    return _each_matrix(change, np.broadcast_shapes(*(a.shape for a in (x, *steps))), x, *steps)


def _invertible(determinant: Array) -> Array:
    if np.any(abs(determinant) < mpmath.eps**0.75):
        raise np.linalg.LinAlgError("singular")
    return determinant


def inv(x: Array) -> Any:
    return cofactors(x).mT / _invertible(det(x))[..., None, None]


def upper_inverse(x: Array) -> Any:
    return inv(np.triu(x))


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
