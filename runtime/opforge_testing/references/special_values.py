"""Special values for the built-in ops where NumPy's are wrong, or go beyond any standard."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from opforge_testing.description import Array
from opforge_testing.dtypes import kind_of


def _real_only(function: Callable[..., Array]) -> Callable[..., Array]:
    """No standard settles these for complex input; the entries pin some in `examples`."""
    marked = partial(function)
    vars(marked)["real_only"] = True
    return marked


divide = _real_only(np.divide)
power = _real_only(np.float_power)  # np.power takes a square root for 0.5, and so differs from C
sign = _real_only(np.sign)
reciprocal = _real_only(np.reciprocal)
rsqrt = _real_only(lambda x: 1 / np.sqrt(x))
sigmoid = _real_only(lambda x: 1 / (1 + np.exp(-x)))
softplus = _real_only(lambda x: np.logaddexp(x, 0))
logaddexp = _real_only(np.logaddexp)
xlogy = _real_only(lambda x, y: np.where((x == 0) & ~np.isnan(y), 0, x * np.log(y)))
erf, erfc = (_real_only(np.vectorize(function, "d")) for function in (math.erf, math.erfc))
sinc = _real_only(lambda x: np.sinc(x.astype(np.float64)))


def expm1(x: Array) -> Array:
    result: Array = np.expm1(x) if kind_of(x.dtype) == "f" else np.exp(x) - 1
    return result


def log1p(x: Array) -> Array:
    # Subtracting keeps the sign of a zero imaginary part, which adding 1 + 0j would lose.
    result: Array = np.log1p(x) if kind_of(x.dtype) == "f" else np.log(x - complex(-1, 0))
    return result


def pair(real: Array, imag: Array) -> Array:
    parts = np.stack([real, imag], axis=-1).astype(np.float64)
    return parts.view(np.complex128)[..., 0]


def floor_divide(x1: Array, x2: Array) -> Array:
    # With an infinity NumPy follows Python, where the standard prefers the plain quotient.
    return np.where(np.isinf(x1) | np.isinf(x2), x1 / x2, np.floor_divide(x1, x2))


def nextafter(x1: Array, x2: Array) -> Array:
    # Between equals C and the standard give x2, and NumPy's float16 gives x1.
    return np.where(x1 == x2, x2, np.nextafter(x1, x2))


def relu(x: Array) -> Array:
    result: Array = np.maximum(x, 0) + 0.0
    return result


def exp2(x: Array) -> Array:
    if kind_of(x.dtype) == "f":
        return np.asarray(np.exp2(x))
    return np.asarray(np.exp(pair(x.real * np.log(2), x.imag * np.log(2))))


@_real_only
def gelu(x: Array) -> Array:
    return np.where(x == -np.inf, -0.0, x * erfc(-x * np.sqrt(0.5)) / 2)


def tanh(x: Array) -> Array:
    result: Array = np.tanh(x)
    if x.dtype.kind == "c":
        # At an infinite real part the standard gives the zero the sign of b, and C that of sin(2b).
        result.imag = np.where(np.isinf(x.real), np.copysign(0, x.imag), result.imag)
    return result


def tan(x: Array) -> Array:
    if kind_of(x.dtype) == "f":
        return np.asarray(np.tan(x))
    swapped = tanh(pair(x.imag, x.real))
    return pair(swapped.imag, swapped.real)


# Older NumPy picks the other sign for the infinity in these two, where the standard allows both.
def asin(x: Array) -> Array:
    result: Array = np.arcsin(x)
    if x.dtype.kind == "c":
        result.imag = np.where(np.isinf(x.real) & np.isnan(x.imag), np.inf, result.imag)
    return result


def asinh(x: Array) -> Array:
    result: Array = np.arcsinh(x)
    if x.dtype.kind == "c":
        result.real = np.where(np.isnan(x.real) & np.isinf(x.imag), np.inf, result.real)
    return result


def acosh(x: Array) -> Array:
    result: Array = np.arccosh(x)
    if x.dtype.kind == "c":  # as the standard has it; older NumPy gives NaN
        result.imag = np.where((x.real == 0) & np.isnan(x.imag), np.pi / 2, result.imag)
    return result
