"""Linear algebra, on NumPy's BLAS and LAPACK."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opforge_core._externals.arrays import Array
from opforge_core._shapes.contractions import read_subscripts

_WORTH_PLANNING = 20_000  # products; below this, finding BLAS calls costs more than it saves
_ROOM = 2.0**-32


def einsum(operands: Sequence[Array], subscripts: str) -> Any:
    inputs, output, lengths = read_subscripts(subscripts, tuple(x.shape for x in operands))
    is_inexact = operands[0].dtype.kind in "fc"
    plans = is_inexact and len(operands) > 1 and math.prod(lengths.values()) > _WORTH_PLANNING
    # NumPy's own loop adds in sequence, which single precision can't afford.
    narrowest = np.float32 if plans else np.float64
    if is_inexact:
        operands = [x.astype(np.promote_types(x.dtype, narrowest), copy=False) for x in operands]
    return np.einsum(f"{','.join(inputs)}->{output}", *operands, optimize=plans)


def linear(x: Array, weight: Array) -> Any:
    if x.ndim <= 2:
        return x @ weight.T
    result = np.empty((*x.shape[:-1], len(weight)), x.dtype)
    rows = math.prod(x.shape[:-1])
    np.matmul(x.reshape(rows, x.shape[-1]), weight.T, out=result.reshape(rows, len(weight)))
    return result


def matrix_power(x: Array, n: int) -> Array:
    if n < 0 and x.dtype.kind in "iu":
        raise TypeError(f"a negative power needs a floating dtype, not {x.dtype}")
    return np.linalg.matrix_power(x, n)


def _products_without(values: Array, left_out: Array) -> Any:
    """The product of the values for each mask along the last axis of `left_out`."""
    lined_up = np.expand_dims(values, tuple(range(-left_out.ndim, -1)))
    shape = np.broadcast_shapes(lined_up.shape, left_out.shape)
    factors = np.broadcast_to(lined_up, shape)
    try:
        with np.errstate(over="raise", under="raise"):
            return np.prod(factors, -1, where=~left_out)
    except FloatingPointError:  # the values descend, so the first few may overflow alone
        logarithms = np.broadcast_to(np.log(lined_up.astype(np.float64)), shape)
        return np.exp(np.sum(logarithms, -1, where=~left_out)).astype(values.dtype)


def _singular_bases(x: Array) -> tuple[Array, Array, Array, Array]:
    """With the determinant of both bases together, which is NaN where x isn't finite."""
    is_finite = np.isfinite(x).all((-2, -1), keepdims=True)
    u, s, vh = np.linalg.svd(np.where(is_finite, x, 0))
    phase = np.asarray(np.linalg.det(u @ vh))[..., None, None]
    return u.conj(), s, vh.conj(), np.where(is_finite, phase, np.nan)


def inverse_or_nan(x: Array) -> Any:
    try:
        return np.linalg.inv(x)
    except np.linalg.LinAlgError:
        if x.ndim == 2:
            return np.full_like(x, np.nan)
        return np.stack([inverse_or_nan(item) for item in x])


def cofactors(x: Array) -> Any:
    # Both come from one LU factorisation, whose errors cancel in the product (Stewart).
    determinant = np.asarray(np.linalg.det(x))
    is_regular = np.abs(determinant) >= np.finfo(x.dtype).tiny
    found = np.full_like(x, np.nan)
    found[is_regular] = determinant[is_regular][:, None, None] * inverse_or_nan(x[is_regular]).mT
    if (is_left := ~np.isfinite(found).all((-2, -1))).any():
        u, s, vh, phase = _singular_bases(x[is_left])
        others = _products_without(s, np.eye(s.shape[-1], dtype=bool))
        found[is_left] = phase * (u * others[..., None, :]) @ vh
    return found


def cofactor_change(x: Array, step: Array) -> Any:
    """In the singular bases x is diagonal, and each second minor is a product of the others."""
    u, s, vh, phase = _singular_bases(x)
    diagonal = np.eye(s.shape[-1], dtype=bool)
    minors = np.where(diagonal, 0, _products_without(s, diagonal[:, None] | diagonal))
    moved = u.mT @ step @ vh.mT
    along_diagonal = minors @ np.diagonal(moved, 0, -2, -1)[..., None]
    return phase * u @ np.where(diagonal, along_diagonal, -minors * moved.mT) @ vh


def _hermitian_part(x: Array) -> Array:
    mirrored = x.mT.conj()
    return np.where(x == mirrored, x, x / 2 + mirrored / 2)


def _pivot_phases(columns: Array) -> Any:
    """What makes each complex column's largest element real and positive."""
    if columns.dtype.kind != "c" or not columns.size:
        return np.ones((), columns.dtype)
    pivots = np.take_along_axis(columns, np.abs(columns).argmax(-2, keepdims=True), -2)
    return np.sign(pivots).conj()


def cholesky(x: Array, upper: bool) -> Array:
    return np.linalg.cholesky(_hermitian_part(x), upper=upper)


def eigh(x: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(_hermitian_part(_finite(x)))
    return values, vectors * _pivot_phases(vectors)


def eigvalsh(x: Array) -> Array:
    return np.linalg.eigvalsh(_hermitian_part(_finite(x)))


def _finite(x: Array) -> Array:
    """LAPACK may answer NaN with ordinary numbers, and infinity with no answer at all."""
    if not np.isfinite(x).all():
        raise np.linalg.LinAlgError("the matrix holds an infinity or NaN")
    return x


def eig(x: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eig(_finite(x))
    vectors = vectors.astype(np.promote_types(x.dtype, np.complex64))
    return values, vectors * _pivot_phases(vectors)


def svd(x: Array, full_matrices: bool) -> tuple[Array, Array, Array]:
    u, s, vh = np.linalg.svd(_finite(x), full_matrices)
    k = s.shape[-1]
    phases = _pivot_phases(vh[..., :k, :].mT)
    vh[..., :k, :].mT[...] *= phases
    u[..., :k] *= phases.conj()
    return u, s, vh


def svdvals(x: Array) -> Array:
    return np.linalg.svdvals(_finite(x))


def pinv(x: Array, rtol: Any) -> Any:
    """Scaled down first where the largest singular value might overflow."""
    is_huge = np.abs(_finite(x)).max((-2, -1), keepdims=True, initial=0) > np.finfo(x.dtype).max * _ROOM
    if not is_huge.any():
        return np.linalg.pinv(x, rtol=rtol)
    scale = np.where(is_huge, _ROOM, 1).astype(x.dtype)
    return np.linalg.pinv(x * scale, rtol=rtol) * scale
