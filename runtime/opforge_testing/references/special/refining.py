"""References from formulas on Arb's complex balls, at the precision that each point needs."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import flint
import mpmath
from flint import acb, arb
from mpmath.libmp import MPZ, from_man_exp

from opforge_testing.oracles import elementary
from opforge_testing.oracles.balls import Ball, takes_balls
from opforge_testing.oracles.numbers import Number

_GUARD_BITS = 24
_MOST_BITS = 20_000
_BELOW_SUBNORMALS = 1100  # bits; an error so small needs no relative bound


def refined(formula: Callable[..., Ball]) -> Callable[..., Number]:
    """A reference for balls and mpmath's numbers alike, accurate in each part.

    The formula gets each float as an exact complex ball. It may return a real one.
    Where it has no finite value, as at a pole, the reference raises a ValueError.
    """

    @wraps(formula)
    def reference(*operands: Any) -> Number:
        on_balls = any(map(elementary.is_ball, operands))
        outer = flint.ctx.prec
        try:
            found = _tight(formula, operands, outer if on_balls else mpmath.mp.prec)
        finally:
            flint.ctx.prec = outer
        if on_balls:
            return found
        if type(found) is acb:
            return mpmath.mp.make_mpc((_midpoint(found.real), _midpoint(found.imag)))
        return mpmath.mp.make_mpf(_midpoint(found))

    return takes_balls(reference)


def real_valued(formula: Callable[..., Ball]) -> Callable[..., Number]:
    """The same for a formula on real balls."""

    @wraps(formula)
    def on_real_parts(*operands: Any) -> Ball:
        return formula(*(each.real if type(each) is acb else each for each in operands))

    return refined(on_real_parts)


def _tight(formula: Callable[..., Ball], operands: tuple[Any, ...], bits: int) -> Ball:
    exact = [_exact(each) for each in operands]
    precision = bits + _GUARD_BITS
    negligible = arb((1, -_BELOW_SUBNORMALS - bits))
    while precision < _MOST_BITS and all(x.is_finite() for x in exact if type(x) is acb):
        flint.ctx.prec = precision
        found = formula(*exact)
        parts = found.real, found.imag
        is_tight = all(p.rel_accuracy_bits() >= bits or p.rad() < negligible for p in parts)
        if is_tight and found.is_finite():
            return found
        precision *= 3
    raise ValueError("no finite value")


def _exact(x: Any) -> Any:
    if x is None or isinstance(x, int):
        return x
    return acb(arb(x.real).mid(), arb(x.imag).mid()) if _is_finite(x) else acb(arb.nan())


def _is_finite(x: Any) -> bool:
    return bool(x.is_finite() if elementary.is_ball(x) else mpmath.isfinite(x))


def _midpoint(ball: Ball) -> Any:
    mantissa, power = ball.mid().man_exp()
    return from_man_exp(MPZ(int(mantissa)), int(power))


def real_if(z: Ball, value: Ball) -> Ball:
    """The value of a function that is real on the real axis, as a real ball if z lies there."""
    return value.real if z.imag.is_zero() else value
