"""References for matrix factorisations, on mpmath.

Where mathematics leaves a sign or an order open, they take LAPACK's, as the ops do.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import mpmath
import numpy as np

from opforge_testing.description import Array
from opforge_testing.references.matrices import adjoint

_Factors = tuple[Array, ...]
_SEPARATION = 2.0**-40


def _each_matrix(function: Callable[[Array], _Factors], x: Array) -> _Factors:
    found = [function(x[index]) for index in np.ndindex(x.shape[:-2])]
    stacked = (np.array(factors, object) for factors in zip(*found, strict=True))
    return tuple(each.reshape(x.shape[:-2] + each.shape[1:]) for each in stacked)


def _is_complex(x: Array) -> bool:
    return any(isinstance(value, mpmath.mpc) for value in x.flat)


def _rounded(x: Array) -> Array:
    return x.astype(complex if _is_complex(x) else float)


def _room(x: Array) -> int:
    """A divisor that keeps LAPACK from overflowing, and leaves its signs and order alone."""
    return 256 if abs(x).max(initial=0) > 1e300 else 1


def _array(matrix: Any) -> Array:
    return np.array(matrix.tolist(), object)


def _require_distinct(values: Any) -> None:
    """Equal values leave their vectors open."""
    if any(abs(a - b) < _SEPARATION for i, a in enumerate(values) for b in values[:i]):
        raise np.linalg.LinAlgError("repeated")


def _phases(columns: Array, model: Array | None) -> Array:
    """What gives each column's largest element the sign that the model has there, or else +1."""
    pivots = [np.argmax(abs(column)) for column in columns.T]
    wanted = [1 if model is None else int(np.sign(model[p, i])) for i, p in enumerate(pivots)]
    return np.array([wanted[i] / mpmath.sign(columns[p, i]) for i, p in enumerate(pivots)], object)


def cholesky(x: Array, upper: bool) -> Array:
    a, lower = (x + adjoint(x)) / 2, np.zeros(x.shape, object)
    for j in range(x.shape[-1]):
        column = a[..., j:, j] - (lower[..., j:, :] @ adjoint(lower)[..., j : j + 1])[..., 0]
        lower[..., j:, j] = column / abs(column[..., :1]) ** 0.5
    return adjoint(lower) if upper else lower


def _gram_schmidt(x: Array) -> _Factors:
    signs = np.sign(np.linalg.qr(_rounded(x / _room(x))).R.diagonal().real).tolist()
    q = np.zeros((len(x), len(signs)), object)
    for j, sign in enumerate(signs):
        rest = x[:, j] - q @ (adjoint(q) @ x[:, j])
        _require_distinct([0, length := mpmath.norm(list(rest))])
        q[:, j] = rest * (sign / length)
    return q, np.triu(adjoint(q) @ x)


def qr(x: Array, mode: str) -> _Factors:
    if mode == "complete" and x.shape[-2] > x.shape[-1]:
        raise np.linalg.LinAlgError("any further orthonormal columns would do")
    return _each_matrix(_gram_schmidt, x)


def _hermitian_pairs(x: Array) -> tuple[Array, Array]:
    if not x.size:
        return np.empty(0, object), x
    values, vectors = mpmath.eigh(mpmath.matrix(((x + adjoint(x)) / 2).tolist()))
    return _array(values)[:, 0], _array(vectors)


def _eigh(x: Array) -> _Factors:
    values, vectors = _hermitian_pairs(x)
    _require_distinct(values)
    model = None if _is_complex(x) else np.linalg.eigh(_rounded(x + x.T) / 2).eigenvectors
    return values, vectors * _phases(vectors, model)


def eigh(x: Array) -> _Factors:
    return _each_matrix(_eigh, x)


def eigvalsh(x: Array) -> Array:
    return _each_matrix(_hermitian_pairs, x)[0]


def _eigenpairs(x: Array) -> _Factors:
    """In LAPACK's order."""
    values, vectors = mpmath.eig(mpmath.matrix(x.tolist()))
    _require_distinct(values)
    room = _room(x)
    lapacks = np.linalg.eig(_rounded(x / room))[0]
    order = [np.argmin([abs(v / room - near) for v in values]) for near in lapacks]
    return np.array(values, object)[order], _array(vectors)[:, order]


def _eig(x: Array) -> _Factors:
    values, columns = _eigenpairs(x)
    columns /= [mpmath.norm(list(column)) for column in columns.T]
    for column in columns.T:  # a tie for the largest element leaves the phase open
        first, *others = sorted(column, key=abs, reverse=True)
        if any(abs(first) - abs(z) < _SEPARATION < abs(first - z) for z in others):
            raise np.linalg.LinAlgError("tied")
    return values, columns * _phases(columns, None)


def eig(x: Array) -> _Factors:
    return _each_matrix(_eig, x)


def eigvals(x: Array) -> Array:
    return _each_matrix(_eigenpairs, x)[0]


def _singular_pairs(x: Array) -> tuple[Array, Array]:
    """From the eigenvalues of the Gram matrix, for which there are bits to spare."""
    squares, vectors = _hermitian_pairs(adjoint(x) @ x)
    count = min(x.shape)
    return abs(squares[::-1][:count]) ** 0.5, vectors[:, ::-1][:, :count]


def _svd(full_matrices: bool, x: Array) -> _Factors:
    values, v = _singular_pairs(x)
    _require_distinct([0, *values])
    model = None if _is_complex(x) else np.linalg.svd(_rounded(x), full_matrices).Vh.T
    v = v * _phases(v, model)
    return x @ v / values, values, adjoint(v)


def svd(x: Array, full_matrices: bool) -> _Factors:
    return _each_matrix(partial(_svd, full_matrices), x)


def svdvals(x: Array) -> Array:
    return _each_matrix(_singular_pairs, x)[0]
