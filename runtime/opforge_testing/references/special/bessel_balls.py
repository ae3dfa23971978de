"""Bessel functions on Arb's balls, for every real order.

Arb's own series serve moderate orders. Beyond those, the uniform expansions of DLMF 10.20 and 10.41
are within 1e-22. What they leave out is smooth, so that differences of them are as accurate.
"""

from collections.abc import Callable
from functools import cache
from itertools import accumulate
from math import pi

import flint
import mpmath
from flint import acb, arb, fmpq, fmpq_poly

from opforge_testing.findings import Reason
from opforge_testing.oracles import elementary
from opforge_testing.oracles.balls import Ball
from opforge_testing.oracles.numbers import Number, UndefinedError

_LARGE_ORDER = 160 * pi  # No difference is taken across a number so far from round.
_TERMS = 8
_MOST_BITS = 40_000


@cache
def _debye_polynomials() -> list[fmpq_poly]:
    square = fmpq_poly([0, 0, 1])
    found = [fmpq_poly([1])]
    for _ in range(_TERMS - 1):
        last = found[-1]
        found.append(
            square * (1 - square) * last.derivative() / 2 + ((1 - 5 * square) * last).integral() / 8
        )
    return found


def _debye_terms(p: Ball) -> list[Ball]:
    return [flint.acb_poly(each)(p) for each in _debye_polynomials()]


def _modified_of_large_order(kind: str, v: Ball, x: Ball, is_scaled: bool) -> Ball:
    side, radius = 1 if kind == "i" else -1, (v * v + x * x).sqrt()
    growth = (v * v / (radius + x) if is_scaled else radius) - v * (v / x).asinh()
    series = sum(term.real / (side * v) ** k for k, term in enumerate(_debye_terms(v / radius)))
    return (side * growth).exp() * series / (2 * radius * arb.pi() ** side).sqrt()


def _ordinary_of_large_order(kind: str, v: Ball, x: Ball) -> Ball:
    if x == v:  # where the terms have poles that cancel
        x += arb(2) ** -400
    square = (v - x) * (v + x) / (v * v)
    root = acb(square).sqrt()
    xi = ((1 + root) * v / x).log() - root
    zeta = (1.5 * abs(xi)).root(3) ** 2 * (1 if x < v else -1)
    ratios = (fmpq((6 * j - 5) * (6 * j - 1), 72 * j) for j in range(1, _TERMS))
    airy = list(accumulate(ratios, lambda a, b: a * b, initial=fmpq(1)))
    debye = _debye_terms(1 / root)
    even = odd = acb(0)
    for k in range(_TERMS):
        for j in range(k + 1):
            term = airy[j] * debye[k - j] / (xi**j * v**k)
            if k % 2:
                odd -= term * zeta / (1.5 * xi)
            else:
                even += term * fmpq(6 * j + 1, 1 - 6 * j)
    third = v.root(3)
    ai, ai_slope, bi, bi_slope = (third**2 * zeta).airy()
    value, slope = (ai, ai_slope) if kind == "j" else (-bi, -bi_slope)
    return (4 * zeta / square).root(4) * (value * even.real + slope * odd.real / third) / third


def bessel(kind: str, v: Ball, x: Ball, is_scaled: bool = False) -> Ball:
    """One of the kinds j, y, i and k, at exact numbers and the precision in use."""
    if x <= 0 and (kind in "yk" or not (v.is_integer() or (x == 0 and v > 0))):
        raise UndefinedError
    if x == 0:
        return arb(int(v == 0))
    if x < 0:
        return v.cos_pi() * bessel(kind, v, -x, is_scaled)
    if abs(v) < _LARGE_ORDER:
        function = getattr(x, f"bessel_{kind}")
        # Where K's series cancels to half its bits, Arb would turn to a slow integral.
        more = 6 * int(float(x)) if kind == "k" and x < flint.ctx.prec else 0
        with flint.ctx.workprec(flint.ctx.prec + more):
            return function(v, scaled=True) if is_scaled else function(v)
    if v > 0:
        if kind in "ik":
            return _modified_of_large_order(kind, v, x, is_scaled)
        return _ordinary_of_large_order(kind, v, x)
    own = bessel(kind, -v, x, is_scaled)
    if kind == "k":
        return own
    if kind == "i":
        return own + reflected_k(v, x, is_scaled)
    other = bessel("y", -v, x) if kind == "j" else -bessel("j", -v, x)
    return v.cos_pi() * own + v.sin_pi() * other


def reflected_k(v: Ball, x: Ball, is_scaled: bool) -> Ball:
    """What I of a negative order has beyond that of the positive one."""
    if v.is_integer():
        return arb(0)
    return -2 / arb.pi() * v.sin_pi() * bessel("k", v, x) * ((-x).exp() if is_scaled else 1)


def tightly(function: Callable[..., Ball], *operands: Number) -> Number:
    """The function of balls or of mpmath's numbers, with as many more bits as it needs."""
    on_balls = any(map(elementary.is_ball, operands))
    if not (on_balls or all(map(mpmath.isfinite, operands))):
        raise UndefinedError
    wanted = flint.ctx.prec if on_balls else mpmath.mp.prec
    bits = wanted + 32
    while bits < _MOST_BITS:
        with flint.ctx.workprec(bits):
            ball = function(*(arb(each).mid() for each in operands))
            if ball.rel_accuracy_bits() >= wanted:
                if on_balls:
                    return ball
                mantissa, power = ball.mid().man_exp()
                return mpmath.ldexp(int(mantissa), int(power))
        reached = ball.rel_accuracy_bits()
        bits += wanted + 32 - reached if reached > 0 else bits
    raise UndefinedError(Reason.VAST)
