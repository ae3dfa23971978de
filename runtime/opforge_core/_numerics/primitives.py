"""The scalar primitives on NumPy arrays, which generated Python kernels are written in."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opforge_core._dtypes import result_type

Array = Any  # an ndarray, or a NumPy scalar

_TINY = np.finfo(np.float64).tiny

add, subtract, multiply, negate = np.add, np.subtract, np.multiply, np.negative
less, less_equal, equal, not_equal = np.less, np.less_equal, np.equal, np.not_equal
bit_and, bit_or, bit_not = np.bitwise_and, np.bitwise_or, np.invert
abs, copysign, signbit, sqrt = np.absolute, np.copysign, np.signbit, np.sqrt
floor, ceil, trunc, rint = np.floor, np.ceil, np.trunc, np.rint
shift_left, shift_right = np.left_shift, np.right_shift
floor_divide, fmod = np.floor_divide, np.fmod
select = np.where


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
    real, imag = np.broadcast_arrays(real, imag)
    result = np.empty(real.shape, result_type(real.dtype, np.complex64))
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


def _sum_rounded_to_odd(a: Array, b: Array) -> Array:
    """An inexact sum gets an odd last bit, so that rounding it again can't round twice."""
    total, error = two_sum(a, b)
    bits, is_inexact = np.asarray(total).view(np.int64), np.absolute(error) > 0
    is_beyond = is_inexact & (np.signbit(error) != np.signbit(total))
    return np.asarray((bits - is_beyond) | is_inexact).view(np.float64)


def _halves(x: Array) -> tuple[Array, Array]:
    """x rounded to 26 bits, and the rest."""
    high = ((np.asarray(x, np.float64).view(np.int64) + 2**26) & -(2**27)).view(np.float64)
    return high, x - high


def two_product(a: Array, b: Array) -> tuple[Array, Array]:
    """A float64 product and its rounding error (Dekker)."""
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def fma(a: Array, b: Array, c: Array) -> Array:
    """NumPy has none. Correctly rounded."""
    if a.dtype == np.float32:
        return _sum_rounded_to_odd(np.float64(a) * np.float64(b), np.float64(c)).astype(np.float32)
    # Scaled so that the product is near 1, and its exact error neither overflows nor underflows.
    (a_fraction, a_power), (b_fraction, b_power) = np.frexp(a), np.frexp(b)
    (c_fraction, c_power), power = np.frexp(c), a_power + b_power
    gap = c_power - power
    product, error = two_product(a_fraction, b_fraction)
    total, rest = two_sum(product, np.ldexp(c_fraction, np.maximum(np.minimum(gap, 200), -200)))
    fused, lost = two_sum(total, _sum_rounded_to_odd(rest, error))
    result = np.ldexp(fused, power)
    if (is_subnormal := (np.absolute(result) <= _TINY) & (lost != 0)).any():
        # Rounding a second time must not meet a tie that the first one made.
        units = np.ldexp(fused, np.where(is_subnormal, power + 1074, 0))
        is_false_tie = is_subnormal & (np.absolute(units - np.rint(units)) == 0.5)
        if is_false_tie.any():
            nudged = np.nextafter(fused, np.copysign(np.inf, lost))
            result = np.ldexp(np.where(is_false_tie, nudged, fused), power)
    is_ordinary = np.isfinite(product) & (product != 0)
    addend_wins = ~np.isfinite(c) | ((c != 0) & (gap > 200))
    return np.where(is_ordinary, np.where(addend_wins, c, result), a * b + c)
