"""References, envelopes and special values for the Bessel functions of any order."""

import math
from collections.abc import Callable
from functools import partial

import mpmath
import numpy as np
from flint import arb

from opforge_testing.findings import Reason
from opforge_testing.oracles.balls import Ball, takes_balls
from opforge_testing.oracles.numbers import Number, UndefinedError
from opforge_testing.references.special.bessel_balls import bessel, reflected_k, tightly

_STEP_BITS = 48  # of a central difference in the order
_PHASE_LIMIT = 1e15  # of v * v / x, as the entries state


def _differentiated(kind: str, is_scaled: bool, m: int, n: int, v: Ball, x: Ball) -> Ball:
    """In x by the recurrences of DLMF 10.6.1 and 10.29.1, and in v by a difference."""
    if x <= 0 and m:
        raise UndefinedError
    if kind in "jy" and _PHASE_LIMIT < v * v / abs(x) < abs(v):
        raise UndefinedError(Reason.VAST)
    if (kind == "k" and v == 0 and m % 2) or (kind == "i" and x == 0 and _is_odd(v, n)):
        return arb(0)
    # As polynomials in the step of the order: the shift by 1 in x, and the difference in v.
    lower, upper = {"j": (1, -1), "y": (1, -1), "i": (1, 1), "k": (-1, -1)}[kind]
    level = is_scaled * (2 if kind == "k" or x < 0 else -2)
    weights = [1]
    for _ in range(n):
        weights = list(np.convolve(np.array(weights, object), [lower, level, upper]))
    step, total = arb(2) ** -_STEP_BITS, arb(0)
    for shift, weight in enumerate(weights, -n):
        for k in range(m + 1 if weight else 0):
            order = v + (shift + (m / 2 - k) * step) if m or shift else v
            total += weight * (-1) ** k * math.comb(m, k) * bessel(kind, order, x, is_scaled)
    return total / (2**n * step**m)


def _is_odd(v: Ball, n: int) -> bool:
    return bool(v.is_integer() and v.cos_pi() != (-1) ** n)


@takes_balls
def derivative(v: Number, x: Number, m: int, n: int, kind: int) -> Number:
    return tightly(partial(_differentiated, "jyiikk"[kind], kind in (3, 5), m, n), v, x)


@takes_balls
def value(v: Number, x: Number, kind: int) -> Number:
    return derivative(v, x, 0, 0, kind)


jv, yv, iv, ive, kv, kve = (takes_balls(partial(value, kind=kind)) for kind in range(6))


def _ordinary_envelope(kind: str, v: Ball, x: Ball) -> Ball:
    """The modulus where the function oscillates. Before that, the terms of a negative order."""
    x = abs(x)
    if x == 0:
        return arb(0)
    j, y = bessel("j", abs(v), x), bessel("y", abs(v), x)
    if x > abs(v) + (1 if kind == "j" else 0.5):
        return (j * j + y * y).sqrt()
    own, other = (j, y) if kind == "j" else (y, j)
    return abs(v.cos_pi() * own) + abs(v.sin_pi() * other) if v < 0 else arb(0)


def _modified_envelope(is_scaled: bool, v: Ball, x: Ball) -> Ball:
    return abs(reflected_k(v, x, is_scaled)) if v < 0 and x > 0 and v.sin_pi() > 0 else arb(0)


def _roughly(envelope: Callable[[Ball, Ball], Ball], v: Number, x: Number) -> Number:
    with mpmath.workprec(24):
        return tightly(envelope, v, x)


jv_envelope, yv_envelope = (partial(_roughly, partial(_ordinary_envelope, kind)) for kind in "jy")
iv_envelope = partial(_roughly, partial(_modified_envelope, False))
ive_envelope = partial(_roughly, partial(_modified_envelope, True))


def nearest(function: Callable[..., Number], *operands: float) -> float:
    """The reference as a float, or NaN where it has no value."""
    try:
        with mpmath.workprec(64):
            return float(function(*map(mpmath.mpf, operands)))
    except UndefinedError:
        return math.nan


def _at_zero(name: str, v: float) -> float:
    is_negative = -math.inf < v < 0
    if name in ("kv", "kve"):
        return math.inf
    if name == "yv":
        return math.inf if is_negative and 0.5 < -v % 2 <= 1.5 else -math.inf
    size = math.inf if is_negative and v % 1 else float(v == 0)
    if name == "jv":
        return -size if is_negative and -v % 2 >= 1 else size
    return math.nan if name == "ive" and math.inf in (size, abs(v)) else size


def _special(name: str, function: Callable[..., Number], v: float, x: float) -> float:
    """SciPy's values, but for a NaN order, which always gives NaN."""
    if math.isnan(v) or math.isnan(x):
        return math.nan
    if x == 0:
        return _at_zero(name, v)
    if math.isinf(x):
        return 0.0 if name == "kv" and x > 0 and math.isfinite(v) else math.nan
    if math.isinf(v):
        return 0.0 if name == "iv" or (name == "jv" and x > 0) else math.nan
    return nearest(function, v, x)


jv_special, yv_special, iv_special, ive_special, kv_special, kve_special = (
    np.vectorize(partial(_special, name, function), "d")
    for name, function in {"jv": jv, "yv": yv, "iv": iv, "ive": ive, "kv": kv, "kve": kve}.items()
)
