"""Inverses, determinants and the cofactors that are their derivatives, on NumPy's LAPACK.

`_C.small_factors` does the same for small real matrices, unless one is nearly singular or extreme.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._externals.arrays import Array
from opforge_core._externals.matrices import ROOM, finite, is_moderate

_LARGEST_EXPANDED = 6  # up to here, eliminations can replace the last SVD, and round less
_LARGEST_UNSPLIT = 32
_LARGEST_REFINED = 16  # the determinant of a larger matrix has more error from its elimination


def _with_room(x: Array) -> tuple[Array, Array | None]:
    """Scales down each matrix in which an elimination could overflow. Gives the scales, if any."""
    if is_moderate(x):
        return x, None
    sizes, limit = np.abs(x), np.finfo(x.dtype).max * ROOM
    scale = np.where(sizes.max((-2, -1), keepdims=True) > limit, ROOM, 1).astype(sizes.dtype)
    return x * scale, scale


def inv(x: Array) -> Any:
    if (found := _C.small_factors("inv", x)) is not None:
        return found
    x, scale = _with_room(x)
    return np.linalg.inv(x) if scale is None else np.linalg.inv(x) * scale


def pinv(x: Array, rtol: Any) -> Any:
    x, scale = _with_room(finite(x))
    inverse = np.linalg.pinv(x, rtol=rtol)
    return inverse if scale is None else inverse * scale


def solve(x1: Array, x2: Array) -> Any:
    if (found := _C.small_factors("solve", x1, x2)) is not None:
        return found
    x1, scale = _with_room(x1)
    if scale is None:
        return np.linalg.solve(x1, x2)
    if x2.ndim == 1:
        return np.linalg.solve(x1, x2[:, None] * scale)[..., 0]
    return np.linalg.solve(x1, x2 * scale)


def slogdet(x: Array) -> Any:
    if (found := _C.small_factors("slogdet", x)) is not None:
        return found
    x, scale = _with_room(x)
    sign, logarithm = np.linalg.slogdet(x)
    return sign, logarithm if scale is None else logarithm - x.shape[-1] * np.log(scale[..., 0, 0])


def det(x: Array) -> Any:
    """NumPy takes exp of a sum of logarithms, which loses digits unless the result is near 1."""
    if (found := _C.small_factors("det", x)) is not None:
        return found
    found, side = np.asarray(np.linalg.det(x)), x.shape[-1]
    if x.dtype.char in "fF" or side > _LARGEST_REFINED:  # single precision is computed in double
        return found
    octaves = np.frexp(np.abs(found))[1]
    if (is_far := np.abs(octaves) > 24).any():
        shift, rough = octaves[is_far] // side, found[is_far]
        near = np.linalg.det(x[is_far] * np.ldexp(1.0, -shift)[:, None, None])
        refined = near * np.ldexp(1.0, shift * side)
        # They differ if the scaling took an element out of range.
        found[is_far] = np.where(np.abs(refined / rough - 1) < 1e-11, refined, rough)
    return found


def _products_without(values: Array, left_out: Array) -> Any:
    """The product of the values for each mask along the last axis of `left_out`."""
    lined_up = np.expand_dims(values, tuple(range(-left_out.ndim, -1)))
    shape = np.broadcast_shapes(lined_up.shape, left_out.shape)
    factors = np.broadcast_to(lined_up, shape)
    try:
        with np.errstate(over="raise", under="raise"):
            return np.prod(factors, -1, where=~left_out)
    except FloatingPointError:  # the values descend, so the first few may overflow alone
        fractions, powers = np.frexp(factors.astype(np.float64))
        octaves = np.sum(np.log2(fractions), -1, where=~left_out)
        whole = np.rint(np.where(np.isfinite(octaves), octaves, 0)).astype(np.int64)
        power = whole + np.sum(powers, -1, where=~left_out)
        return np.ldexp(np.exp2(octaves - whole), power).astype(values.dtype)


def _singular_bases(x: Array) -> tuple[Array, Array, Array, Array]:
    """With the determinant of both bases together, which is NaN where x isn't finite."""
    is_finite = np.isfinite(x).all((-2, -1), keepdims=True)
    u, s, vh = np.linalg.svd(np.where(is_finite, x, 0))
    phase = np.asarray(np.linalg.det(u @ vh))[..., None, None]
    return u.conj(), s, vh.conj(), np.where(is_finite, phase, np.nan)


def inverse_or_nan(x: Array) -> Any:
    try:
        return inv(x)
    except np.linalg.LinAlgError:
        if x.ndim == 2:
            return np.full_like(x, np.nan)
        return np.stack([inverse_or_nan(item) for item in x])


def upper_inverse(x: Array) -> Any:
    """Of the upper triangle. NumPy has only a general inverse, which takes six times the work."""
    half = x.shape[-1] // 2
    if x.shape[-1] <= _LARGEST_UNSPLIT:
        return np.triu(inverse_or_nan(np.triu(x)))
    result = np.zeros(x.shape, np.result_type(x.dtype, np.float64))
    x = x.astype(result.dtype, copy=False)
    first = result[..., :half, :half] = upper_inverse(x[..., :half, :half])
    last = result[..., half:, half:] = upper_inverse(x[..., half:, half:])
    result[..., :half, half:] = -(first @ x[..., :half, half:]) @ last
    return result


def cofactors(x: Array) -> Any:
    if (found := _C.small_factors("cofactors", x)) is not None:
        return found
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


def _first_change(x: Array, step: Array) -> Any:
    """In the singular bases x is diagonal, and each second minor is a product of the others."""
    u, s, vh, phase = _singular_bases(x)
    diagonal = np.eye(s.shape[-1], dtype=bool)
    minors = np.where(diagonal, 0, _products_without(s, diagonal[:, None] | diagonal))
    moved = u.mT @ step @ vh.mT
    along_diagonal = minors @ np.diagonal(moved, 0, -2, -1)[..., None]
    return phase * u @ np.where(diagonal, along_diagonal, -minors * moved.mT) @ vh


def _size(x: Array) -> Any:
    """A power of two near each matrix's largest element."""
    largest = np.abs(x).max((-2, -1), keepdims=True, initial=0)
    return np.ldexp(np.ones_like(largest), np.frexp(largest)[1] - 1)


def _change_by_rows(x: Array, steps: Sequence[Array]) -> Any:
    """Cofactors are linear in each row but their own, so a step replaces each row in turn."""
    if not steps:
        return cofactors(x)
    if len(steps) == 1 and x.shape[-1] > _LARGEST_EXPANDED:
        return _first_change(x, steps[0])
    total = np.zeros_like(x)
    *others, last = (step / _size(step) for step in steps)
    for is_row in np.eye(x.shape[-1], dtype=bool)[..., None]:
        replaced = np.where(is_row, last * _size(x), x)  # or some rows would be lost in rounding
        rest = [np.where(is_row, 0, step) for step in others]
        total += np.where(is_row, 0, _change_by_rows(replaced, rest))
    sizes = (_size(step) * step.any((-2, -1), keepdims=True) for step in steps)
    return math.prod(sizes, start=total / _size(x))


def cofactor_change(x: Array, steps: Sequence[Array]) -> Any:
    side = x.shape[-1]
    if len(steps) == 1:
        return _first_change(x, steps[0])
    if len(steps) >= side:
        return np.zeros_like(x)
    if side > _LARGEST_EXPANDED:
        return _change_by_rows(x, steps)
    # Cofactors are of a higher degree in x than their change is, and could leave the range alone.
    sizes = [_size(x)] * (side - 1 - len(steps))
    return math.prod(sizes, start=_change_by_rows(x / _size(x), steps))
