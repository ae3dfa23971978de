"""The scalar primitives on NumPy arrays, which generated Python kernels are written in."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._dtypes import result_type

Array = Any  # an ndarray, or a NumPy scalar

add, subtract, multiply, negate = np.add, np.subtract, np.multiply, np.negative
less, less_equal, equal, not_equal = np.less, np.less_equal, np.equal, np.not_equal
bit_and, bit_or, bit_not = np.bitwise_and, np.bitwise_or, np.invert
abs, copysign, signbit, sqrt = np.absolute, np.copysign, np.signbit, np.sqrt
floor, ceil, trunc, rint = np.floor, np.ceil, np.trunc, np.rint
shift_left, shift_right = np.left_shift, np.right_shift
floor_divide, fmod = np.floor_divide, np.fmod
select, fma = np.where, _C.fma


def _in_double(ufunc: np.ufunc) -> Callable[..., Array]:
    """NumPy's float32 functions may be 4 ulp off, and its strided loops may round otherwise."""

    def primitive(*operands: Array) -> Array:
        spread = np.broadcast_arrays(*operands) if operands[1:] else operands
        arrays = [np.array(a, np.float64, order="C") for a in spread]
        return ufunc(*arrays).astype(operands[0].dtype)

    return primitive


exp, expm1, sin, cos, tan = map(_in_double, (np.exp, np.expm1, np.sin, np.cos, np.tan))
log, log2, log10, log1p = map(_in_double, (np.log, np.log2, np.log10, np.log1p))
sinh, cosh, tanh, exp2 = map(_in_double, (np.sinh, np.cosh, np.tanh, np.exp2))
asin, acos, atan = map(_in_double, (np.arcsin, np.arccos, np.arctan))
asinh, acosh, atanh = map(_in_double, (np.arcsinh, np.arccosh, np.arctanh))
atan2, hypot, _float_power = map(_in_double, (np.arctan2, np.hypot, np.float_power))


def pow(base: Array, power: Array) -> Array:
    if base.dtype.kind == "f":
        return _float_power(base, power)
    is_unit = np.absolute(base) == 1
    return np.where(
        power < 0, np.power(base, power & 1) * is_unit, np.power(base, np.maximum(power, 0))
    )


def kernel_input(array: Array) -> Array:
    """Older NumPy warns of np.float64(array) where the array has axes and one element."""
    return array.reshape(()) if array.size == 1 else array


def fall_back(
    function: Callable[..., Array], condition: Array, usual: Array, *operands: Array
) -> Array:
    if not all(hasattr(operand, "dtype") for operand in operands):  # a loop's extended variables
        return np.where(condition, function(*operands), usual) if np.any(condition) else usual
    condition, usual, *spread = np.broadcast_arrays(condition, usual, *operands)
    result = usual.copy()
    if condition.any():
        # It may take a millisecond for each element, so equal ones are computed once.
        columns = [operand[condition] for operand in spread]
        first, inverse = _distinct(columns, int(condition.sum()))
        found = function(*(kernel_input(column[first]) for column in columns))
        result[condition] = np.broadcast_to(found, first.shape)[inverse]
    return result


def _distinct(columns: list[Array], count: int) -> tuple[Array, Array]:
    """A position of each row of bits that occurs, and for each row which of those it is."""
    words = [np.zeros(count, np.uint8)]
    for column in columns:
        words += list(column.view(f"u{min(column.itemsize, 8)}").reshape(count, -1).T)
    order = np.lexsort(words)
    is_new = np.zeros(count, bool)
    is_new[0] = True
    for word in (word[order] for word in words):
        is_new[1:] |= word[1:] != word[:-1]
    inverse = np.empty(count, np.intp)
    inverse[order] = np.cumsum(is_new) - 1
    return order[is_new], inverse


def complex(real: Array, imag: Array) -> Array:
    real, imag = np.asarray(real), np.asarray(imag)
    shape = real.shape if real.shape == imag.shape else np.broadcast_shapes(real.shape, imag.shape)
    result = np.empty(shape, result_type(real.dtype, np.complex64))
    result.real, result.imag = real, imag
    return result


def exponent(x: Array) -> Array:
    return np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, 0).astype(x.dtype)


def scale(x: Array, power: Array) -> Array:
    bounded = np.maximum(np.minimum(power, 5000.0), -5000.0)
    return np.ldexp(x, np.where(bounded == bounded, bounded, 0).astype(np.intc))


def power_of_two(power: Array) -> Array:
    return scale((power >= np.finfo(power.dtype).minexp).astype(power.dtype), power)


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def two_product(a: Array, b: Array) -> tuple[Array, Array]:
    """A float64 product and its rounding error."""
    product = a * b
    return product, _C.fma(a, b, -product)
