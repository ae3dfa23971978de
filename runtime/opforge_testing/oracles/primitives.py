"""The expression language's primitives on mpmath numbers, and its layouts on ndarrays."""

import operator
from collections.abc import Callable
from typing import Any

import mpmath
import numpy as np

from opforge_testing.findings import Reason
from opforge_testing.oracles import elementary
from opforge_testing.oracles.numbers import VAST, Number, UndefinedError, exponent


def _nonzero(x: Number) -> Number:
    """For what depends on the sign of a zero, which mpmath doesn't have."""
    if not x:
        raise UndefinedError(Reason.SIGNED_ZERO)
    return x


def _bounded(x: Number) -> Number:
    if mpmath.mag(x) > VAST:
        raise UndefinedError(Reason.VAST)
    return x


def _power(x: Number, y: Number) -> Number:
    if isinstance(x, int):
        return pow(x, abs(y), 1 << 64) if y >= 0 or abs(x) == 1 else 0
    return elementary.exp(y * elementary.log(x)) if x > 0 else mpmath.power(x, _bounded(y))


def _fmod(x: Number, y: Number) -> Number:
    # The quotient of two floats can have over 2,000 bits.
    with mpmath.extraprec(2200):
        return mpmath.sign(x) * (abs(_bounded(x)) % abs(_nonzero(y)))


SCALAR: dict[str, Callable[..., Number]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negate": operator.neg,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "bit_and": operator.and_,
    "bit_or": operator.or_,
    "bit_not": lambda x: not x if isinstance(x, bool) else ~x,
    "shift_left": lambda x, count: x << count if 0 <= count < 64 else 0,
    "shift_right": lambda x, count: x >> (count if 0 <= count < 64 else 64),
    "floor_divide": lambda x, y: x // y if y else 0,
    "complex": mpmath.mpc,
    "real": mpmath.re,
    "imag": mpmath.im,
    "abs": abs,
    "copysign": lambda x, y: x and abs(x) * mpmath.sign(_nonzero(y)),
    "signbit": lambda x: _nonzero(x) < 0,
    "floor": mpmath.floor,
    "ceil": mpmath.ceil,
    "trunc": lambda x: mpmath.ceil(x) if x < 0 else mpmath.floor(x),
    "rint": mpmath.nint,
    "fma": lambda x, y, z: x * y + z,
    "fmod": _fmod,
    "exponent": lambda x: mpmath.mpf(exponent(x) if x and mpmath.isfinite(x) else 0),
    "scale": lambda x, n: mpmath.ldexp(x, int(_bounded(n))),
    "power_of_two": lambda n: mpmath.ldexp(1, int(_bounded(n))),
    "hypot": mpmath.hypot,
    "exp2": lambda x: elementary.exp(x * mpmath.ln2),
    "log2": lambda x: elementary.log(x) / mpmath.ln2,
    "pow": _power,
    "atan2": lambda y, x: mpmath.atan2(y if x > 0 else _nonzero(y), x),
    **{name.removeprefix("mpmath."): f for name, f in elementary.STAND_INS.items()},
    "scaled_exp": lambda x, n: mpmath.ldexp(elementary.exp(x), int(_bounded(n))),
    "doubled": operator.pos,
    "widened": lambda x, bits: x,
    "rounded": operator.pos,
    "rarely": bool,
    "coherent": bool,
}


def _windows(x: Any, sizes: Any, axes: Any, steps: Any, dilations: Any) -> Any:
    ndim = x.ndim
    settings = np.broadcast_arrays(sizes, range(ndim) if axes is None else axes, steps, dilations)
    for size, axis, step, dilation in zip(*map(np.ravel, settings), strict=True):
        x = np.lib.stride_tricks.sliding_window_view(
            x, max(0, (size - 1) * dilation + 1), axis % ndim
        )
        x = x[(*[slice(None)] * (axis % ndim), slice(None, None, step))][..., ::dilation]
    return x


LAYOUTS: dict[str, Callable[..., Any]] = {
    "reshape": lambda x, shape, copy: np.reshape(x, shape),
    "permute": np.transpose,
    "broadcast": np.broadcast_to,
    "index": operator.getitem,
    "diagonal": lambda x, offset: np.diagonal(x, offset, -2, -1),
    "windows": _windows,
    **dict.fromkeys(("rarely", "coherent"), lambda condition: condition),
}
