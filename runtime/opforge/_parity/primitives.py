"""The expression language's primitives on mpmath numbers, and its layouts on ndarrays."""

import operator
from collections.abc import Callable
from typing import Any

import mpmath
import numpy as np

from opforge._parity.balls import Number, UninformativeError, exponent


def _nonzero(x: Number) -> Number:
    """For what depends on the sign of a zero, which mpmath doesn't have."""
    if not x:
        raise UninformativeError
    return x


def _power(x: Number, y: Number) -> Number:
    if not isinstance(x, int):
        return mpmath.power(x, y)
    return pow(x, abs(y), 1 << 64) if y >= 0 or abs(x) == 1 else 0


def _fmod(x: Number, y: Number) -> Number:
    # The quotient of two floats can have over 2,000 bits.
    with mpmath.extraprec(2200):
        return mpmath.sign(x) * (abs(x) % abs(_nonzero(y)))


# Each with its error in ulps.
SCALAR: dict[str, tuple[Callable[..., Number], float]] = {
    "add": (operator.add, 0.5),
    "subtract": (operator.sub, 0.5),
    "multiply": (operator.mul, 0.5),
    "divide": (operator.truediv, 0.5),
    "negate": (operator.neg, 0),
    "less": (operator.lt, 0),
    "less_equal": (operator.le, 0),
    "equal": (operator.eq, 0),
    "not_equal": (operator.ne, 0),
    "bit_and": (operator.and_, 0),
    "bit_or": (operator.or_, 0),
    "bit_not": (lambda x: not x if isinstance(x, bool) else ~x, 0),
    "shift_left": (lambda x, count: x << count if 0 <= count < 64 else 0, 0),
    "shift_right": (lambda x, count: x >> (count if 0 <= count < 64 else 64), 0),
    "floor_divide": (lambda x, y: x // y if y else 0, 0),
    "complex": (mpmath.mpc, 0),
    "real": (mpmath.re, 0),
    "imag": (mpmath.im, 0),
    "abs": (abs, 0),
    "copysign": (lambda x, y: x and abs(x) * mpmath.sign(_nonzero(y)), 0),
    "signbit": (lambda x: _nonzero(x) < 0, 0),
    "floor": (mpmath.floor, 0),
    "ceil": (mpmath.ceil, 0),
    "trunc": (lambda x: mpmath.ceil(x) if x < 0 else mpmath.floor(x), 0),
    "rint": (mpmath.nint, 0),
    "fma": (lambda x, y, z: x * y + z, 0.5),
    "fmod": (_fmod, 0),
    "exponent": (lambda x: mpmath.mpf(exponent(x) if x else 0), 0),
    "scale": (lambda x, n: mpmath.ldexp(x, int(n)), 0.5),
    "power_of_two": (lambda n: mpmath.ldexp(1, int(n)), 0.5),
    "sqrt": (mpmath.sqrt, 0.5),
    "hypot": (mpmath.hypot, 2),
    "exp": (mpmath.exp, 2),
    "exp2": (lambda x: mpmath.exp(x * mpmath.ln2), 2),
    "expm1": (mpmath.expm1, 2),
    "log": (mpmath.log, 2),
    "log2": (lambda x: mpmath.log(x, 2), 2),
    "log10": (mpmath.log10, 2),
    "log1p": (mpmath.log1p, 2),
    "pow": (_power, 2),
    "sin": (mpmath.sin, 2),
    "cos": (mpmath.cos, 2),
    "tan": (mpmath.tan, 2),
    "atan2": (lambda y, x: mpmath.atan2(y if x > 0 else _nonzero(y), x), 2),
    **{
        name: (getattr(mpmath, name), 3)
        for name in ("asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh")
    },
    "scaled_exp": (lambda x, n: mpmath.ldexp(mpmath.exp(x), int(n)), 2),
    # Extra precision earns no credit, so the bound is that of the same formula without it.
    "doubled": (operator.pos, 0),
    "widened": (lambda x, bits: x, 0),
    "rounded": (operator.pos, 0.5),
    "rarely": (bool, 0),
}

LAYOUTS: dict[str, Callable[..., Any]] = {
    "reshape": lambda x, shape, copy: np.reshape(x, shape),
    "permute": np.transpose,
    "broadcast": np.broadcast_to,
    "index": operator.getitem,
    "diagonal": lambda x, offset: np.diagonal(x, offset, -2, -1),
}
