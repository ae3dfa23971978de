"""Products and factorisations, on NumPy's BLAS and LAPACK."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from opforge_core._dtypes import converted, result_type
from opforge_core._externals.arrays import Array
from opforge_core._shapes.contractions import read_subscripts

ROOM = 2.0**-32  # scales down what could overflow in a factorisation
_FLOAT32 = np.dtype(np.float32)
_WORTH_PLANNING = 20_000  # products; below this, finding BLAS calls costs more than it saves


def einsum(operands: Sequence[Array], subscripts: str) -> Any:
    inputs, output, lengths = read_subscripts(subscripts, tuple(x.shape for x in operands))
    is_inexact = operands[0].dtype.kind in "fc"
    plans = is_inexact and len(operands) > 1 and math.prod(lengths.values()) > _WORTH_PLANNING
    # NumPy's own loop adds in sequence, which single precision can't afford.
    narrowest = np.float32 if plans else np.float64
    if is_inexact:
        operands = [x.astype(result_type(x.dtype, narrowest), copy=False) for x in operands]
    return np.einsum(f"{','.join(inputs)}->{output}", *operands, optimize=plans)


def matmul(x1: Array, x2: Array) -> Any:
    """NumPy has no BLAS for float16, and multiplies a stack by one matrix an item at a time."""
    if x1.dtype.char == "e":
        return matmul(converted(x1, _FLOAT32), converted(x2, _FLOAT32))
    # Copying the stack into rows pays only if the matrix, which is packed each time, is larger.
    if x1.ndim < 3 or x2.ndim != 2 or not (x1.flags.c_contiguous or x1.shape[-2] < x2.shape[1]):
        return x1 @ x2
    result, rows = np.empty((*x1.shape[:-1], x2.shape[1]), x1.dtype), math.prod(x1.shape[:-1])
    np.matmul(x1.reshape(rows, len(x2)), x2, out=result.reshape(rows, x2.shape[1]))
    return result


def linear(x: Array, weight: Array, bias: Array | None) -> Any:
    result = matmul(x, weight.T)
    if bias is not None:
        result += bias
    return result


def matrix_power(x: Array, n: int) -> Array:
    if n < 0 and x.dtype.kind in "iu":
        raise TypeError(f"a negative power needs a floating dtype, not {x.dtype}")
    return np.linalg.matrix_power(x, n)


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


def qr(x: Array, mode: Literal["reduced", "complete"]) -> tuple[Array, Array]:
    """A column whose norm could overflow is scaled down, which leaves Q as it is."""
    sizes, limit = np.abs(x), np.finfo(x.dtype).max * ROOM
    if sizes.max(initial=0) <= limit:
        return np.linalg.qr(x, mode)
    scale = np.where(sizes.max(-2, keepdims=True, initial=0) > limit, ROOM, 1).astype(sizes.dtype)
    q, r = np.linalg.qr(x * scale, mode)
    return q, r / scale


def eigh(x: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(_hermitian_part(finite(x)))
    return values, vectors * _pivot_phases(vectors)


def eigvalsh(x: Array) -> Array:
    return np.linalg.eigvalsh(_hermitian_part(finite(x)))


def finite(x: Array) -> Array:
    """LAPACK may answer NaN with ordinary numbers, and infinity with no answer at all."""
    if not np.isfinite(x).all():
        raise np.linalg.LinAlgError("the matrix holds an infinity or NaN")
    return x


def eig(x: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eig(finite(x))
    vectors = vectors.astype(result_type(x.dtype, np.complex64))
    return values, vectors * _pivot_phases(vectors)


def svd(x: Array, full_matrices: bool) -> tuple[Array, Array, Array]:
    u, s, vh = np.linalg.svd(finite(x), full_matrices)
    k = s.shape[-1]
    phases = _pivot_phases(vh[..., :k, :].mT)
    vh[..., :k, :].mT[...] *= phases
    u[..., :k] *= phases.conj()
    return u, s, vh


def svdvals(x: Array) -> Array:
    return np.linalg.svdvals(finite(x))
