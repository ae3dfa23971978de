"""mpmath's elementary functions on Arb, which is 5 to 40 times as fast.

Arb bounds its own error. Where that isn't small, as at a pole or an infinity, mpmath answers.
Given one of Arb's balls, each returns a ball.
"""

from collections.abc import Callable
from typing import Any

import flint
import mpmath
from mpmath.libmp import MPZ, from_man_exp

from opforge_testing.findings import Reason
from opforge_testing.oracles.numbers import VAST, Number, UndefinedError

Function = Callable[[Number], Number]

_GUARD_BITS = 24
_INEXACT = (mpmath.mpf, mpmath.mpc)
_BALLS = (flint.arb, flint.acb)


def _raw(ball: Any) -> Any:
    """The midpoint, as mpmath holds a real number."""
    mantissa, power = ball.mid().man_exp()
    return from_man_exp(MPZ(int(mantissa)), int(power))


def _on_arb(name: str, method: str | None = None) -> Function:
    on_mpmath = getattr(mpmath, name)
    on_real: Any
    on_complex: Any
    on_real, on_complex = (getattr(kind, method or name, None) for kind in (flint.arb, flint.acb))

    def function(x: Number) -> Number:
        if type(x) in _BALLS:
            return (on_real if type(x) is flint.arb else on_complex)(x)
        if type(x) not in _INEXACT or not mpmath.isfinite(x):
            return on_mpmath(x)
        bits = mpmath.mp.prec
        for flint.ctx.prec in (bits + _GUARD_BITS, 2 * bits + _GUARD_BITS):
            if isinstance(x, mpmath.mpf) and (y := on_real(flint.arb(x))).is_finite():
                if y.rel_accuracy_bits() >= bits:
                    return mpmath.mp.make_mpf(_raw(y))
            elif (y := on_complex(flint.acb(x))).is_finite() and y.rel_accuracy_bits() >= bits:
                return mpmath.mp.make_mpc((_raw(y.real), _raw(y.imag)))
        if mpmath.mag(x) > VAST:
            raise UndefinedError(Reason.VAST)
        return on_mpmath(x)

    return function


exp, expm1, log, log1p = map(_on_arb, ("exp", "expm1", "log", "log1p"))
sin, cos, tan, sec = map(_on_arb, ("sin", "cos", "tan", "sec"))
sinh, cosh, tanh, sech = map(_on_arb, ("sinh", "cosh", "tanh", "sech"))
asin, acos, atan = map(_on_arb, ("asin", "acos", "atan"))
asinh, acosh, atanh = map(_on_arb, ("asinh", "acosh", "atanh"))
sqrt, erf, erfc = map(_on_arb, ("sqrt", "erf", "erfc"))
sinpi, _expjpi = _on_arb("sinpi", "sin_pi"), _on_arb("expjpi", "exp_pi_i")


def is_ball(x: Number) -> bool:
    return type(x) in _BALLS


def is_complex(x: Number) -> bool:
    return type(x) in (mpmath.mpc, flint.acb)


def joined(a: Number, b: Number) -> Number:
    return flint.acb(a, b) if is_ball(a) or is_ball(b) else mpmath.mpc(a, b)


def conj(x: Number) -> Number:
    return x.conjugate() if is_complex(x) else x


def real(value: float, like: Number) -> Number:
    return flint.arb(value) if is_ball(like) else mpmath.mpf(value)


def pi(like: Number) -> Number:
    return flint.arb.pi() if is_ball(like) else +mpmath.pi


def ln2(like: Number) -> Number:
    return flint.arb.const_log2() if is_ball(like) else +mpmath.ln2


def root(x: Number) -> Number:
    """The square root, where mpmath's own is quicker than a trip to Arb."""
    return x.sqrt() if is_ball(x) else mpmath.sqrt(x)


def expjpi(x: Number) -> Number:
    return _expjpi(flint.acb(x) if is_ball(x) else mpmath.mpc(x))


def log10(x: Number) -> Number:
    return log(x) / (flint.arb.const_log10() if is_ball(x) else mpmath.ln10)


def sigmoid(x: Number) -> Number:
    return 1 / (1 + exp(-x))


_NAMES = (
    *("exp", "expm1", "log", "log1p", "log10", "sqrt", "sigmoid", "erf", "erfc", "sinpi"),
    *("sin", "cos", "tan", "sec", "asin", "acos", "atan"),
    *("sinh", "cosh", "tanh", "sech", "asinh", "acosh", "atanh"),
)
# For a reference of one argument, by its dotted name.
STAND_INS: dict[str, Function] = {f"mpmath.{name}": globals()[name] for name in _NAMES}
