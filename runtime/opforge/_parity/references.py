"""References for the built-in ops that mpmath, operator and NumPy have no function for.

All are high-precision: an elementwise one takes Python bools and ints or mpmath numbers, and the
others take object arrays of them.
"""

import builtins
import itertools
import math
from fractions import Fraction
from typing import Any

import mpmath
import numpy as np

from opforge._parity.balls import Number, objects
from opforge._parity.description import Array, DType


def identity(x: Number) -> Number:
    return x


def zero() -> int:
    return 0


def one() -> int:
    return 1


def invert(x: int) -> int:
    return not x if isinstance(x, bool) else ~x


def where(condition: bool, x1: Number, x2: Number) -> Number:
    return x1 if condition else x2


def maximum(x1: Number, x2: Number) -> Number:
    return builtins.max(x1, x2)


def minimum(x1: Number, x2: Number) -> Number:
    return builtins.min(x1, x2)


def modf(x: Number) -> tuple[Number, Number]:
    whole = mpmath.sign(x) * mpmath.floor(abs(x))
    return x - whole, whole


def _fraction(x: Number) -> Fraction:
    mantissa, power = mpmath.frexp(x)
    return Fraction(int(mpmath.ldexp(mantissa, 512)), 2**512) * Fraction(2) ** int(power)


def floor_divide(x1: Number, x2: Number) -> Number:
    if isinstance(x1, int):
        return x1 // x2 if x2 else 0
    return mpmath.mpf(_fraction(x1) // _fraction(x2))


def remainder(x1: Number, x2: Number) -> Number:
    if isinstance(x1, int):
        return x1 % x2 if x2 else 0
    rest = _fraction(x1) % _fraction(x2)
    return mpmath.mpf(rest.numerator) / rest.denominator


def left_shift(x1: int, x2: int) -> int:
    return x1 * int(2**x2) if 0 <= x2 < 64 else 0


def right_shift(x1: int, x2: int) -> int:
    return x1 // int(2**x2) if 0 <= x2 < 64 else -(x1 < 0)


def floor(x: Number) -> Number:
    return x if isinstance(x, int) else mpmath.floor(x)


def ceil(x: Number) -> Number:
    return x if isinstance(x, int) else mpmath.ceil(x)


def trunc(x: Number) -> Number:
    return ceil(x) if x < 0 else floor(x)


def round(x: Number) -> Number:
    return x if isinstance(x, int) else mpmath.nint(x)


def square(x: Number) -> Number:
    return x**2


def reciprocal(x: Number) -> Number:
    return 1 / x


def rsqrt(x: Number) -> Number:
    return 1 / mpmath.sqrt(x)


def copysign(x1: Number, x2: Number) -> Number:
    return -abs(x1) if x2 < 0 else abs(x1)


def signbit(x: Number) -> bool:
    return bool(x < 0)


def exp2(x: Number) -> Number:
    return mpmath.exp(x * mpmath.ln2)


def relu(x: Number) -> Number:
    return builtins.max(x, 0)


def softplus(x: Number) -> Number:
    # Beyond this the second term is below any precision in use, and mpmath is slow to say so.
    return builtins.max(x, 0) + (mpmath.log1p(mpmath.exp(-abs(x))) if abs(x) < 10**4 else 0)


def sinc(x: Number) -> Number:
    return mpmath.sinpi(x) / (mpmath.pi * x) if x else 1


def sec_squared(x: Number) -> Number:
    return mpmath.sec(x) ** 2


def sech_squared(x: Number) -> Number:
    return mpmath.sech(x) ** 2


def log2(x: Number) -> Number:
    return mpmath.log(x) / mpmath.ln2


def power(x1: Number, x2: Number) -> Number:
    if isinstance(x1, int):
        return pow(x1, abs(x2), 1 << 64) if x2 >= 0 or abs(x1) == 1 else 0
    if x1 == 0 or abs(x2) < 1024:
        return mpmath.power(x1, x2)
    # mpmath would take a huge whole exponent by repeated squaring.
    if isinstance(x1, mpmath.mpf) and mpmath.isint(x2):
        return mpmath.sign(x1) ** (int(x2) % 2) * mpmath.exp(x2 * mpmath.log(abs(x1)))
    return mpmath.exp(x2 * mpmath.log(x1))


def arange(start: float, stop: float | None, step: float, dtype: DType) -> Array:
    first, last = (0, start) if stop is None else (start, stop)
    count = math.ceil((Fraction(last) - Fraction(first)) / Fraction(step))
    items = [mpmath.mpf(first) + i * mpmath.mpf(step) for i in range(count)]
    return objects(items, (len(items),))


def sum(x: Array, axis: Any, keepdims: bool) -> Any:
    return np.sum(x, axis, keepdims=keepdims, initial=0)


def max(x: Array, axis: Any, keepdims: bool) -> Any:
    return np.max(x, axis, keepdims=keepdims)


def min(x: Array, axis: Any, keepdims: bool) -> Any:
    return np.min(x, axis, keepdims=keepdims)


def prod(x: Array, axis: Any, keepdims: bool) -> Any:
    return np.prod(x, axis, keepdims=keepdims, initial=1)


def mean(x: Array, axis: Any, keepdims: bool) -> Any:
    return sum(x, axis, keepdims) / sum(np.ones(x.shape, object), axis, keepdims)


def cumulative_sum(x: Array, axis: int | None, include_initial: bool) -> Array:
    lanes = np.moveaxis(x, axis or 0, -1)
    sums = np.empty((*lanes.shape[:-1], lanes.shape[-1] + 1), object)
    for position in np.ndindex(lanes.shape[:-1]):
        sums[position] = list(itertools.accumulate(lanes[position], initial=0))
    return np.moveaxis(sums if include_initial else sums[..., 1:], -1, axis or 0)


def cumulative_prod(x: Array, axis: int | None, include_initial: bool) -> Array:
    lanes = np.moveaxis(x, axis or 0, -1)
    products = np.empty((*lanes.shape[:-1], lanes.shape[-1] + 1), object)
    for *position, length in np.ndindex(products.shape):
        products[*position, length] = math.prod(lanes[*position, :length])
    return np.moveaxis(products if include_initial else products[..., 1:], -1, axis or 0)


def recurrence(a: Array, b: Array, axis: int | None) -> Array:
    factors, terms = np.moveaxis(a, axis or 0, 0), np.moveaxis(b, axis or 0, 0).copy()
    for i in range(1, len(terms)):
        terms[i] += factors[i] * terms[i - 1]
    return np.moveaxis(terms, 0, axis or 0)


def reshape(x: Array, shape: tuple[int, ...], copy: bool | None) -> Array:
    return x.reshape(shape)


def embed(x: Array, shape: tuple[int, ...], key: Any) -> Array:
    positions = np.arange(math.prod(shape)).reshape(shape)[key]
    placed = dict(zip(positions.ravel().tolist(), x.flat, strict=True))
    return objects([placed.get(i, 0) for i in range(math.prod(shape))], shape)


def matmul(x1: Array, x2: Array) -> Any:
    rows = x1[None] if x1.ndim == 1 else x1
    columns = x2[:, None] if x2.ndim == 1 else x2
    product = sum(rows[..., None] * columns[..., None, :, :], -2, keepdims=False)
    added = [axis for axis, x in ((-2, x1), (-1, x2)) if x.ndim == 1]
    return product.squeeze(tuple(added))
