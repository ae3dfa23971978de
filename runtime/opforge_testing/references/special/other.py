"""References for the exponential and elliptic integrals, Lambert's W and the logistic's kin."""

from math import inf, perm

import numpy as np
from flint import acb, arb

from opforge_testing.description import Array
from opforge_testing.oracles.balls import Ball, takes_balls
from opforge_testing.oracles.numbers import Number
from opforge_testing.references.special.limits import with_limits
from opforge_testing.references.special.refining import real_if, real_valued, refined

_NEGLIGIBLE = 10**4  # exp(-this) is lost beside any product of floats


def _decay(a: Ball) -> Ball:
    return arb(0) if a > _NEGLIGIBLE else (-a).exp()


@real_valued
def expit(x: Ball) -> Ball:
    return (_decay(-x) if x < 0 else 1) / (1 + _decay(abs(x)))


@real_valued
def log_expit(x: Ball) -> Ball:
    return (x if x < 0 else 0) - _decay(abs(x)).log1p()


@real_valued
def logit(x: Ball) -> Ball:
    return (x / (1 - x)).log()


@real_valued
def logit_slope(x: Ball) -> Ball:
    return 1 / (x * (1 - x)) if 0 < x < 1 else arb.nan()


@refined
def xlog1py(x: Ball, y: Ball) -> Ball:
    return x if x.is_zero() else x * y.log1p()


@real_valued
def entr(x: Ball) -> Ball:
    return x if x.is_zero() else -x * x.log()


@real_valued
def rel_entr(x: Ball, y: Ball) -> Ball:
    return x if x.is_zero() and y >= 0 else x * (x / y).log() if y > 0 else arb.nan()


@real_valued
def log_ratio(x: Ball, y: Ball) -> Ball:
    return (x / y).log() if y > 0 else arb.nan()


@refined
def exp1(z: Ball) -> Ball:
    if z.real > _NEGLIGIBLE:
        return arb(0)
    if z.imag.is_zero():
        return acb(-(-z.real).ei(), -arb.pi() if z.real < 0 else 0)
    return z.expint(1)


@real_valued
def expi(x: Ball) -> Ball:
    return arb(0) if x < -_NEGLIGIBLE else x.ei()


@refined
def expi_derivative(z: Ball, n: int) -> Ball:
    if z.real < -_NEGLIGIBLE:
        return arb(0)
    return real_if(z, z.exp() * sum(perm(n - 1, k) / (-z) ** k for k in range(n)) / z)


@real_valued
def ellipk(m: Ball) -> Ball:
    return acb(m).elliptic_k().real if m < 1 else arb.nan()


@real_valued
def ellipe(m: Ball) -> Ball:
    return acb(m).elliptic_e().real if m <= 1 else arb.nan()


@real_valued
def elliptic_derivative(m: Ball, n: int, is_second: bool) -> Ball:
    a, half = arb(-0.5 if is_second else 0.5), arb(0.5)
    if not m < 1:
        return arb.nan()
    if abs(m) < 0.25:
        factor = arb.pi() / 2 * a.rising(n) * half.rising(n) / arb.fac_ui(n)
        return factor * m.hypgeom_2f1(a + n, half + n, n + 1)
    # Arb's hypergeometric function is slow here, where its parameters differ by integers.
    first, second = acb(m).elliptic_k().real, acb(m).elliptic_e().real
    before = second if is_second else first
    now = ((second if is_second else second / (1 - m)) - first) / (2 * m)
    for k in range(n - 1):
        rise = (k + a) * (k + half) * before - (k + 1 - (2 * k + a + 1.5) * m) * now
        before, now = now, rise / (m * (1 - m))
    return now


@takes_balls
def lambertw(z: Number, k: int | None = None) -> Number:
    return lambertw_of_parts(z.real, z.imag, k or 0)


@real_valued
def lambertw_of_parts(x: Ball, y: Ball, k: int) -> Ball:
    return acb(x, y).lambertw(k)


_POLE = {"0.0": -inf, "-0.0": -inf}
logit_limits = with_limits(logit, {**_POLE, "1.0": inf}, (0, 1))
entr_limits = with_limits(entr, {"1.0": -0.0, "inf": -inf}, (0, inf), outside=-inf)
ellipk_limits = with_limits(ellipk, {"1.0": inf, "-inf": 0.0}, (-inf, 1))
ellipe_limits = with_limits(ellipe, {"-inf": inf}, (-inf, 1))
exp1_limits = with_limits(lambda x: exp1(x).real, {"0.0": inf, "-0.0": inf, "inf": 0.0}, (0, inf))
_expi_limits = with_limits(expi, {**_POLE, "inf": inf, "-inf": 0.0})


def expi_limits(x: Array) -> Array:
    values = _expi_limits(x)
    return np.where(x < 0, -abs(values), values)


def log_expit_limits(x: Array) -> Array:
    return np.asarray(-np.logaddexp(-x, 0))


def xlog1py_limits(x: Array, y: Array) -> Array:
    return np.where((x == 0) & ~np.isnan(y), 0, x * np.log1p(y))


vars(xlog1py_limits)["real_only"] = True


def rel_entr_limits(x: Array, y: Array) -> Array:
    x, y = x.astype(np.float64), y.astype(np.float64)
    edge = np.where((x == 0) & (y >= 0), 0, inf)
    found = np.where((x > 0) & (y > 0), x * (np.log(x) - np.log(y)), edge)
    return np.where(np.isnan(x) | np.isnan(y), np.nan, found)
