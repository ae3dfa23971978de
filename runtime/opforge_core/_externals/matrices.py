"""Products and factorisations, on NumPy's BLAS and LAPACK."""

import math
from typing import Any, Literal

import numpy as np

from opforge_core import _C
from opforge_core._dtypes import converted, result_type
from opforge_core._externals.arrays import Array

ROOM = 2.0**-32  # scales down what could overflow in a factorisation
_FLOAT32 = np.dtype(np.float32)
_LEAST_OUTER_ROW = 16
_LARGEST_CACHED = 48  # the side of a matrix


def matmul(x1: Array, x2: Array) -> Any:
    if (found := _C.small_product(x1, x2)) is not None:
        return found
    return _large_product(x1, x2)


def _large_product(x1: Array, x2: Array) -> Any:
    """NumPy has no BLAS for float16 or for an outer product, and multiplies a stack by one matrix
    an item at a time. A product of float16 is left in float32."""
    if x1.dtype.char == "e":
        x1, x2 = converted(x1, _FLOAT32), converted(x2, _FLOAT32)
    if x1.ndim < 2 or x2.ndim < 2:
        return x1 @ x2
    if x1.shape[-1] == 1 and x2.shape[-1] >= _LEAST_OUTER_ROW and x1.dtype.kind == "f":
        products = x1 * x2
        return np.add(products, 0, products)  # as a sum of one term is never -0
    inner, columns = x2.shape[-2:]
    # Copying the stack into rows pays only if the matrix, which is packed each time, is larger.
    is_shared = x1.ndim > 2 and x1.ndim >= x2.ndim and math.prod(x2.shape[:-2]) == 1
    if not (is_shared and (x1.flags.c_contiguous or x1.shape[-2] < columns)):
        return x1 @ x2
    result, rows = np.empty((*x1.shape[:-1], columns), x1.dtype), math.prod(x1.shape[:-1])
    np.matmul(x1.reshape(rows, inner), x2.reshape(inner, columns), result.reshape(rows, columns))
    return result


def linear(x: Array, weight: Array, bias: Array | None) -> Any:
    result = (_large_product if x.dtype.char == "e" else matmul)(x, weight.T)  # to round once
    if bias is not None:
        result += bias
    return result


def is_moderate(x: Array) -> bool:
    """A quick test that no element is NaN, or near overflow. Some that fail it are neither."""
    return math.isfinite(np.vdot(x, x).real)


def _hermitian_part(x: Array) -> Array:
    # NumPy is slow to read a large matrix across its rows.
    mirrored = (converted(x.mT, x.dtype) if x.shape[-1] > _LARGEST_CACHED else x.mT).conj()
    if x.tobytes() == mirrored.tobytes():
        return x
    return np.where(x == mirrored, x, x / 2 + mirrored / 2)


def _pivot_phases(columns: Array) -> Any:
    """What makes each complex column's largest element real and positive."""
    if not columns.size:
        return np.ones((), columns.dtype)
    pivots = np.take_along_axis(columns, np.abs(columns).argmax(-2, keepdims=True), -2)
    return np.sign(pivots).conj()


def cholesky(x: Array, upper: bool) -> Any:
    if (found := _C.small_factors("upper_cholesky" if upper else "lower_cholesky", x)) is not None:
        return found
    return np.linalg.cholesky(_hermitian_part(x), upper=upper)


def qr(x: Array, mode: Literal["reduced", "complete"]) -> tuple[Array, Array]:
    """A column whose norm could overflow is scaled down, which leaves Q as it is."""
    if is_moderate(x):
        return np.linalg.qr(x, mode)
    sizes, limit = np.abs(x), np.finfo(x.dtype).max * ROOM
    scale = np.where(sizes.max(-2, keepdims=True, initial=0) > limit, ROOM, 1).astype(sizes.dtype)
    q, r = np.linalg.qr(x * scale, mode)
    return q, r / scale


def eigh(x: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(_hermitian_part(finite(x)))
    return values, vectors * _pivot_phases(vectors) if x.dtype.kind == "c" else vectors


def eigvalsh(x: Array) -> Array:
    return np.linalg.eigvalsh(_hermitian_part(finite(x)))


def finite(x: Array) -> Array:
    """LAPACK may answer NaN with ordinary numbers, and infinity with no answer at all."""
    if not (is_moderate(x) or np.isfinite(x).all()):
        raise np.linalg.LinAlgError("the matrix holds an infinity or NaN")
    return x


def eig(x: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eig(finite(x))
    vectors = vectors.astype(result_type(x.dtype, np.complex64))
    return values, vectors * _pivot_phases(vectors)


def svd(x: Array, full_matrices: bool) -> tuple[Array, Array, Array]:
    u, s, vh = np.linalg.svd(finite(x), full_matrices)
    if x.dtype.kind == "c":
        k = s.shape[-1]
        phases = _pivot_phases(vh[..., :k, :].mT)
        vh[..., :k, :].mT[...] *= phases
        u[..., :k] *= phases.conj()
    return u, s, vh


def svdvals(x: Array) -> Array:
    return np.linalg.svdvals(finite(x))
