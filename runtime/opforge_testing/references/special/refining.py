"""Enclosed references that are accurate in each part, however slight one is beside the other."""

from collections.abc import Callable
from functools import wraps
from inspect import signature

import flint
from flint import acb, arb

from opforge_testing.oracles.balls import Ball
from opforge_testing.oracles.numbers import Number
from opforge_testing.references.special._enclosed import enclosed

_GUARD_BITS = 24
_MOST_BITS = 20_000
_BELOW_SUBNORMALS = 1100  # bits; an error so small needs no relative bound


def refined(formula: Callable[..., Ball]) -> Callable[..., Number]:
    """The formula gets complex balls, and integers where it asks for them."""
    return _tightened(formula, acb)


def real_valued(formula: Callable[..., Ball]) -> Callable[..., Number]:
    """The same for a formula on real balls."""
    return _tightened(formula, lambda ball: ball.real)


def _tightened(
    formula: Callable[..., Ball], convert: Callable[[Ball], Ball]
) -> Callable[..., Number]:
    are_whole = [each.annotation is not Ball for each in signature(formula).parameters.values()]

    @wraps(formula)
    def tight(*balls: Ball) -> Ball:
        pairs = zip(balls, are_whole, strict=True)
        operands = [int(x.unique_fmpz()) if is_whole else convert(x) for x, is_whole in pairs]
        bits = flint.ctx.prec
        negligible = arb((1, -_BELOW_SUBNORMALS - bits))
        flint.ctx.prec += _GUARD_BITS
        while flint.ctx.prec < _MOST_BITS:
            found = formula(*operands)
            parts = found.real, found.imag
            is_tight = all(p.rel_accuracy_bits() >= bits or p.rad() < negligible for p in parts)
            if is_tight and found.is_finite():
                return found if found.rel_accuracy_bits() >= bits else found.mid()
            flint.ctx.prec *= 3
        return None

    return enclosed(tight)


def real_if(z: Ball, value: Ball) -> Ball:
    """The value of a function that is real on the real axis, as a real ball if z lies there."""
    return value.real if z.imag.is_zero() else value
