"""References, envelopes and special values for the gamma function and its kin."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import mpmath
import numpy as np
from flint import acb, acb_series, arb, ctx

from opforge_testing.description import Array
from opforge_testing.oracles.balls import Ball, takes_balls
from opforge_testing.oracles.numbers import Number, UndefinedError
from opforge_testing.references.special._enclosed import enclosed

_NAN, _ZERO = arb.nan(), arb()
_BEYOND_RANGE = 2500  # A first term with this logarithm settles the sum as 0 or infinite.
_MOST_ZETA_BITS = 640  # Arb takes milliseconds beyond.


def _is_pole(x: Ball) -> bool:
    return bool(x.imag.is_zero() and x.real.is_integer() and x.real <= 0)


@enclosed
def gamma(x: Ball) -> Ball:
    return None if _is_pole(x) else x.gamma()


@enclosed
def rgamma(x: Ball) -> Ball:
    return x.rgamma()


def _log_size(x: Ball) -> Ball:
    return x.lgamma() if x > 0 else (arb.pi() / abs(x.sin_pi())).log() - (1 - x).lgamma()


@enclosed
def gammaln(x: Ball) -> Ball:
    return None if _is_pole(x) else _log_size(x)


@enclosed
def loggamma(x: Ball) -> Ball:
    return None if _is_pole(x) or (type(x) is arb and x < 0) else x.lgamma()


@enclosed
def digamma(x: Ball) -> Ball:
    return None if _is_pole(x) else x.digamma()


def _zeta_series(s: Ball, q: Ball, length: int, log_factor: Ball = _ZERO) -> list[Ball]:
    """The Taylor coefficients in s, for a q to the right of 0. It is to be scaled by a factor."""
    is_vast = abs(s * abs(q).log() - log_factor) > _BEYOND_RANGE
    if is_vast or s > 2 * (abs(q) + ctx.prec):  # Arb is slow where the terms fall off so quickly.
        count = 1 if is_vast else 3 + int(float(abs(q) / s) * ctx.prec)
        terms = [(log, (-s * log).exp()) for log in ((q + k).log() for k in range(count))]
        return [sum(t * (-log) ** m for log, t in terms) / math.factorial(m) for m in range(length)]
    if ctx.prec > _MOST_ZETA_BITS:
        return [_NAN] * length
    return (
        list(acb_series([s, 1], prec=length).zeta(q).coeffs()) if length > 1 else [acb(s).zeta(q)]
    )


def _zeta(s: Ball, q: Ball, log_factor: Ball = _ZERO) -> Ball | None:
    if not s > 1 or _is_pole(q) or (q.real < 0 and not s.is_integer()):
        return None
    if q.real >= 0:
        value = _zeta_series(s, q, 1, log_factor)[0]
    else:
        whole, sign = q.real.floor(), s.cos_pi()
        starts = q - whole, whole + 1 - q, 1 - q
        right, left, beyond = (_zeta_series(s, start, 1, log_factor)[0] for start in starts)
        value = (0 if sign < 0 and q == whole + 0.5 else right + sign * left) - sign * beyond
    return value if type(q) is acb else value.real


@enclosed
def zeta(x: Ball, q: Ball) -> Ball:
    return _zeta(x, q)


@enclosed
def zeta_slope(x: Ball, q: Ball) -> Ball:
    return _zeta_series(x, q, 2)[1].real if x > 1 and q > 0 else None


@enclosed
def zeta_curvature(x: Ball, q: Ball) -> Ball:
    return 2 * _zeta_series(x, q, 3)[2].real if x > 1 and q > 0 else None


def _polygamma(n: Ball, x: Ball) -> Ball:
    if not (n.is_integer() and n >= 0) or _is_pole(x):
        return None
    if n == 0:
        return x.digamma()
    with ctx.workprec(ctx.prec + 1024):
        s = n + 1
    return -n.cos_pi() * s.gamma() * _zeta(s, x, s.lgamma())


polygamma = enclosed(_polygamma)


@takes_balls
def digamma_derivative(x: Number, order: int) -> Number:
    return polygamma(order, x)


@enclosed
def polygamma_step(a: Ball, b: Ball, order: Ball) -> Ball:
    if not (a > 0 and a + b > 0):
        return None
    if abs(b) < a * 2.0**-64:  # The midpoint rule is then right to twice as many bits.
        return b * _polygamma(order + 1, a + b / 2)
    return _polygamma(order, a + b) - _polygamma(order, a)


def _beta_parts(a: Ball, b: Ball) -> tuple[Ball, Ball] | None:
    """The logarithm of its size, and its sign. Two poles may cancel."""
    high, low = (a, b) if a > b else (b, a)
    if _is_pole(low):
        if not (high > 0 and _is_pole(high + low)):
            return None
        return high.lgamma() + (1 - high - low).lgamma() - (1 - low).lgamma(), high.cos_pi()
    if _is_pole(high) or _is_pole(a + b):
        return None
    signs = [1 if x > 0 else x.sin_pi().sgn() for x in (a, b, a + b)]
    return _log_size(a) + _log_size(b) - _log_size(a + b), math.prod(signs)


@enclosed
def beta(a: Ball, b: Ball) -> Ball:
    if _is_pole(a + b) and not (_is_pole(a) or _is_pole(b)):
        return _ZERO
    parts = _beta_parts(a, b)
    return parts and parts[1] * parts[0].exp()


@enclosed
def betaln(a: Ball, b: Ball) -> Ball:
    parts = _beta_parts(a, b)
    return parts and parts[0]


def _envelope(function: Callable[..., Number]) -> Callable[..., Number]:
    vars(function)["high_precision"] = True
    return function


@_envelope
def gammaln_envelope(x: Number) -> Number:
    return 0.5 if x < -2 else 0


@_envelope
def digamma_envelope(x: Number) -> Number:
    return mpmath.log(2 - x.real) if x.real < -1 else 0


@_envelope
def betaln_envelope(a: Number, b: Number) -> Number:
    return 1


@_envelope
def zeta_envelope(x: Number, q: Number) -> Number:
    return abs(q - mpmath.nint(q)) ** -x if q < 0 and q != mpmath.nint(q) else 0


@_envelope
def polygamma_envelope(n: Number, x: Number) -> Number:
    return digamma_envelope(x) if n == 0 else mpmath.factorial(n) * zeta_envelope(n + 1, x)


def special_values(
    reference: Callable[..., Number],
) -> Callable[[Callable[..., float | None]], Callable[..., Array]]:
    """Makes a function on real arrays of a rule, which gives None where the reference holds."""

    def decorate(rule: Callable[..., float | None]) -> Callable[..., Array]:
        def value(*point: Any) -> float:
            point = tuple(map(float, point))
            if (stated := rule(*point)) is not None:
                return stated
            try:
                return float(reference(*map(mpmath.mpf, point)))
            except UndefinedError:
                return math.nan

        function = partial(np.vectorize(value, "d"))
        vars(function)["real_only"] = True
        return function

    return decorate


def _is_real_pole(x: float) -> bool:
    return x <= 0 and (x == -math.inf or x.is_integer())


@special_values(gamma)
def gamma_special(x: float) -> float | None:
    return math.copysign(math.inf, x) if x in (0, math.inf) else None


@special_values(rgamma)
def rgamma_special(x: float) -> float | None:
    return x if x == 0 else 0.0 if _is_real_pole(x) or x == math.inf else None


@special_values(gammaln)
def gammaln_special(x: float) -> float | None:
    return x if math.isinf(x) else math.inf if _is_real_pole(x) else None


@special_values(loggamma)
def loggamma_special(x: float) -> float | None:
    return math.inf if x in (0, math.inf) else None


def _digamma_limit(x: float) -> float | None:
    return math.copysign(math.inf, -x) if x == 0 else x if x == math.inf else None


def _zeta_limit(x: float, q: float) -> float | None:
    if x == 1 or (_is_real_pole(q) and not x < 1):
        return math.inf
    if x == math.inf and q == q:
        return 0.0 if q > 1 else 1.0 if q == 1 else math.inf
    return 0.0 if x > 1 and q == math.inf else None


digamma_special = special_values(digamma)(_digamma_limit)
zeta_special = special_values(zeta)(_zeta_limit)


@special_values(polygamma)
def polygamma_special(n: float, x: float) -> float | None:
    if n == 0:
        return _digamma_limit(x)
    limit = _zeta_limit(n + 1, x) if n > 0 and n.is_integer() else None
    return None if limit is None else limit if n % 2 else -limit


def _beta_limit(a: float, b: float) -> float | None:
    if math.isfinite(a + b) and max(a, b) > 0 and all(map(_is_real_pole, (min(a, b), a + b))):
        return None
    if _is_real_pole(a) or _is_real_pole(b):
        is_odd = _is_real_pole(a) and _is_real_pole(b) and a > -math.inf and b % 2 == 1
        return -math.inf if is_odd else math.inf
    if math.isnan(a + b) or a == b == math.inf:
        return math.nan
    sign = math.prod(-1 if x < 0 and math.floor(x) % 2 else 1 for x in (a, b))
    if a + b == math.inf:
        return 0.0 if min(a, b) > 0 else sign * math.inf
    return sign * 0.0 if _is_real_pole(a + b) else None


beta_special = special_values(beta)(_beta_limit)


@special_values(betaln)
def betaln_special(a: float, b: float) -> float | None:
    limit = _beta_limit(a, b)
    return None if limit is None else -math.inf if limit == 0 else abs(limit)
