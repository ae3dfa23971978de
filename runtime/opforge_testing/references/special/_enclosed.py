"""References that are written on Arb's balls alone, since mpmath is slow or lacks the function."""

import functools
from collections.abc import Callable

import flint
import mpmath
from flint import acb, arb

from opforge_testing.oracles.balls import Ball, takes_balls
from opforge_testing.oracles.elementary import is_ball
from opforge_testing.oracles.numbers import Number, UndefinedError

_GUARD_BITS = 32, 256, 1200


def enclosed(function: Callable[..., Ball]) -> Callable[..., Number]:
    """Gives the function as many bits as it needs, and lets it take mpmath's numbers too.

    The function gives None where it has no value.
    """

    @functools.wraps(function)
    def reference(*numbers: Number) -> Number:
        on_balls = any(map(is_ball, numbers))
        before = flint.ctx.prec
        bits = before - _GUARD_BITS[0] if on_balls else mpmath.mp.prec
        balls = list(map(_ball, numbers))
        try:
            for guard in _GUARD_BITS if all(ball.is_finite() for ball in balls) else ():
                flint.ctx.prec = bits + guard
                value = function(*(ball.mid() for ball in balls))
                if value is None:
                    break
                results = value if isinstance(value, tuple) else (value,)
                if all(each.is_finite() and each.rel_accuracy_bits() >= bits for each in results):
                    return value if on_balls else _number(value)
        finally:
            flint.ctx.prec = before
        if on_balls:
            return arb.nan()
        raise UndefinedError

    return takes_balls(reference)


def _ball(number: Number) -> Ball:
    if is_ball(number):
        return number
    if not mpmath.isfinite(number):
        return arb.nan()
    return acb(number) if isinstance(number, mpmath.mpc | complex) else arb(number)


def _number(ball: Ball) -> Number:
    if isinstance(ball, tuple):
        return tuple(map(_number, ball))
    if type(ball) is acb:
        return mpmath.mpc(_number(ball.real), _number(ball.imag))
    mantissa, power = ball.mid().man_exp()
    return mpmath.mpf((int(mantissa), int(power)))
