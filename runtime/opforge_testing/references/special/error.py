"""References for the error function's kin, and the normal distribution."""

from math import inf, perm

import mpmath
import numpy as np
from flint import acb, arb

from opforge_testing.description import Array
from opforge_testing.oracles.balls import Ball
from opforge_testing.oracles.numbers import Number
from opforge_testing.references.special.limits import with_limits
from opforge_testing.references.special.refining import real_if, real_valued, refined
from opforge_testing.references.special_values import pair

_FAR = 100  # from here on, 24 terms of erfcx's asymptotic series are exact to 200 bits
_NEGLIGIBLE = 10**4  # exp(-this) is lost beside any product of floats
_I = acb(0, 1)


def _growth(square: Ball) -> Ball:
    return square * 0 if square.real < -_NEGLIGIBLE else square.exp()


def _derivative(z: Ball, n: int, value: Ball, constant: Ball) -> Ball:
    """Of the solution of f' = 2 z f + constant that has this value."""
    before = 0
    for k in range(n):
        before, value = value, 2 * z * value + (2 * k * before if k else constant)
    return value


def _gaussian(z: Ball, n: int) -> Ball:
    return _derivative(z, n, _growth(z * z), 0)


def _asymptotic(z: Ball, n: int) -> Ball:
    ratio, total = -1 / (2 * z * z), 0
    for k in reversed(range(24)):
        total = perm(2 * k + n, n) + (2 * k + 1) * ratio * total
    return total * (-1) ** n / z ** (n + 1) / arb.pi().sqrt()


def _erfcx(z: Ball, n: int = 0, less: int = 0) -> Ball:
    """The nth derivative of erfcx(z) - less * exp(z^2)."""
    if abs(z) < _FAR:
        value = (z * z).exp() * (-z.erf() if less else z.erfc())
        return _derivative(z, n, value, -2 / arb.pi().sqrt())
    share = (2 if z.real < 0 else 0) - less  # on the imaginary axis, exp(z^2) is negligible
    return _asymptotic(z, n) + (share * _gaussian(z, n) if share else 0)


def _turned(z: Ball, quarters: int) -> Ball:
    return z * (1, _I, -1, -_I)[quarters % 4]


def _dawsn(z: Ball, n: int) -> Ball:
    return real_if(z, _turned(_erfcx(-_I * z, n, 1), -n - 1) * arb.pi().sqrt() / 2)


def _faddeeva(z: Ball, n: int = 0) -> Ball:
    if z.imag.is_zero():  # with the parts apart, the slight one needs no more precision
        return acb(_turned(_gaussian(-_I * z, n), -n).real, _dawsn(z, n) * 2 / arb.pi().sqrt())
    return _turned(_erfcx(-_I * z, n), -n)


@refined
def erfcx(z: Ball) -> Ball:
    return real_if(z, _faddeeva(_I * z))


@refined
def erfcx_derivative(z: Ball, n: int) -> Ball:
    return real_if(z, _turned(_faddeeva(_I * z, n), n))


@refined
def wofz(z: Ball) -> Ball:
    return _faddeeva(z)


@refined
def dawsn(z: Ball) -> Ball:
    return _dawsn(z, 0)


@refined
def dawsn_derivative(z: Ball, n: int) -> Ball:
    return _dawsn(z, n)


@real_valued
def faddeeva(x: Ball, y: Ball, is_odd: bool) -> Ball:
    return _I * _dawsn(acb(x, y), 0) if is_odd else _faddeeva(acb(x, y))


@real_valued
def faddeeva_derivative(x: Ball, y: Ball, n: int, is_odd: bool) -> Ball:
    z = acb(-y, x)
    return _turned(_I * _dawsn(z, n) * 2 / arb.pi().sqrt() if is_odd else _faddeeva(z, n), n)


@real_valued
def gaussian_direction(x: Ball, y: Ball) -> Ball:
    return acb(0, -2 * x * y).exp()


def _gaussian_size(z: Number) -> Number:
    return mpmath.exp(min((z.imag - z.real) * (z.imag + z.real), _NEGLIGIBLE))


def wofz_envelope(z: Number) -> Number:
    return 2 * _gaussian_size(z) if z.imag < 0 else 0


def erfcx_envelope(z: Number) -> Number:
    return wofz_envelope(1j * z) if z.imag else 0


def dawsn_envelope(z: Number) -> Number:
    return _gaussian_size(z) if abs(z) > 1 else 0


def _voigt(x: Ball, sigma: Ball, gamma: Ball, n: int) -> Ball:
    if sigma.is_zero() and x.is_zero() and gamma.is_zero():
        return acb(arb.nan(), arb.nan())
    if sigma.is_zero():
        return _I * (-1) ** n * perm(n) / acb(x, gamma) ** (n + 1) / arb.pi()
    width = sigma * arb(2).sqrt()
    z = acb(x / width, gamma / width).mid()
    return _faddeeva(z, n) / width ** (n + 1) / arb.pi().sqrt()


@real_valued
def voigt_profile(x: Ball, sigma: Ball, gamma: Ball) -> Ball:
    return _voigt(x, sigma, gamma, 0).real


@real_valued
def voigt_derivative(x: Ball, sigma: Ball, gamma: Ball, n: int, turns: int, m: int) -> Ball:
    return _turned(_voigt(x, sigma, gamma, n), turns).real * sigma**m


@real_valued
def erfinv(x: Ball) -> Ball:
    return x.erfinv()


@real_valued
def erfcinv(x: Ball) -> Ball:
    return x.erfcinv()


@real_valued
def erfcinv_slope(x: Ball) -> Ball:
    return -(x.erfcinv() ** 2).exp() * arb.pi().sqrt() / 2


@real_valued
def ndtri(x: Ball) -> Ball:
    return -(2 * x).erfcinv() * arb(2).sqrt()


def _scaled_tail(a: Ball) -> Ball:
    """ndtr(-a) exp(a^2 / 2)."""
    return _erfcx(a / arb(2).sqrt()) / 2


def _ndtr(x: Ball) -> Ball:
    tail = _scaled_tail(abs(x)) * _growth(-x * x / 2)
    return tail if x < 0 else 1 - tail


def _density(x: Ball) -> Ball:
    return _growth(-x * x / 2) / (2 * arb.pi()).sqrt()


@real_valued
def ndtr(x: Ball) -> Ball:
    return _ndtr(x)


@real_valued
def normal_density(x: Ball) -> Ball:
    return _density(x)


@real_valued
def log_ndtr(x: Ball) -> Ball:
    return _scaled_tail(-x).log() - x * x / 2 if x < 0 else (-_ndtr(-x)).log1p()


@real_valued
def normal_log_slope(x: Ball) -> Ball:
    return 1 / (_scaled_tail(-x) * (2 * arb.pi()).sqrt()) if x < 0 else _density(x) / _ndtr(x)


erfcx_limits = with_limits(erfcx, {"inf": 0.0, "-inf": inf})
dawsn_limits = with_limits(dawsn, {"-0.0": -0.0, "inf": 0.0, "-inf": -0.0})
erfinv_limits = with_limits(erfinv, {"1.0": inf, "-1.0": -inf}, (-1, 1))
erfcinv_limits = with_limits(erfcinv, {"0.0": inf, "-0.0": inf, "1.0": -0.0, "2.0": -inf}, (0, 2))
ndtri_limits = with_limits(ndtri, {"0.0": -inf, "-0.0": -inf, "1.0": inf}, (0, 1))
ndtr_limits = with_limits(ndtr, {"inf": 1.0, "-inf": 0.0})
_log_ndtr_limits = with_limits(log_ndtr, {"inf": 0.0, "-inf": -inf})


def log_ndtr_limits(x: Array) -> Array:
    return np.asarray(-abs(_log_ndtr_limits(x)))


def wofz_limits(x: Array) -> Array:
    wide = x.astype(np.float64)
    return pair(np.exp(-wide * wide), dawsn_limits(x) * 2 / np.sqrt(np.pi))


vars(wofz_limits)["real_only"] = True
