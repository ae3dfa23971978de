"""References for elementwise ops."""

import builtins
from fractions import Fraction

import mpmath

from opforge_testing.oracles import elementary
from opforge_testing.oracles.balls import takes_balls
from opforge_testing.oracles.numbers import Number

# exp(-x) is then below any precision in use, and mpmath is slow to say so.
_NEGLIGIBLE = 10**4


@takes_balls
def identity(x: Number) -> Number:
    return x


def zero() -> int:
    return 0


def one() -> int:
    return 1


def invert(x: int) -> int:
    return not x if isinstance(x, bool) else ~x


@takes_balls
def where(condition: bool, x1: Number, x2: Number) -> Number:
    return x1 if condition else x2


@takes_balls
def maximum(x1: Number, x2: Number) -> Number:
    return builtins.max(x1, x2)


@takes_balls
def minimum(x1: Number, x2: Number) -> Number:
    return builtins.min(x1, x2)


@takes_balls
def between(x: Number, low: Number, high: Number) -> Number:
    return minimum(maximum(x, low), high)


def modf(x: Number) -> tuple[Number, Number]:
    whole = mpmath.sign(x) * mpmath.floor(abs(x))
    return x - whole, whole


def _fraction(x: Number) -> Fraction:
    mantissa, power = mpmath.frexp(x)
    return Fraction(int(mpmath.ldexp(mantissa, 512)), 2**512) * Fraction(2) ** int(power)


def floor_divide(x1: Number, x2: Number) -> Number:
    if isinstance(x1, int):
        return x1 // x2 if x2 else 0
    return mpmath.mpf(_fraction(x1) // _fraction(x2))


def remainder(x1: Number, x2: Number) -> Number:
    if isinstance(x1, int):
        return x1 % x2 if x2 else 0
    rest = _fraction(x1) % _fraction(x2)
    return mpmath.mpf(rest.numerator) / rest.denominator


def left_shift(x1: int, x2: int) -> int:
    return x1 * int(2**x2) if 0 <= x2 < 64 else 0


def right_shift(x1: int, x2: int) -> int:
    return x1 // int(2**x2) if 0 <= x2 < 64 else -(x1 < 0)


def floor(x: Number) -> Number:
    return x if isinstance(x, int) else mpmath.floor(x)


def ceil(x: Number) -> Number:
    return x if isinstance(x, int) else mpmath.ceil(x)


def trunc(x: Number) -> Number:
    return ceil(x) if x < 0 else floor(x)


def round(x: Number) -> Number:
    return x if isinstance(x, int) else mpmath.nint(x)


@takes_balls
def square(x: Number) -> Number:
    return x**2


@takes_balls
def reciprocal(x: Number) -> Number:
    return 1 / x


@takes_balls
def rsqrt(x: Number) -> Number:
    return 1 / elementary.root(x)


@takes_balls
def copysign(x1: Number, x2: Number) -> Number:
    return -abs(x1) if x2 < 0 else abs(x1)


def signbit(x: Number) -> bool:
    return bool(x < 0)


@takes_balls
def exp2(x: Number) -> Number:
    return elementary.exp(x * elementary.ln2(x))


@takes_balls
def ldexp(x: Number, power: Number) -> Number:
    if elementary.is_ball(x):
        return x * elementary.real(2, like=x) ** builtins.round(float(power))
    return x * mpmath.mpf(2) ** mpmath.nint(power)


def octaves(x: Number) -> Number:
    return mpmath.log(abs(x), 2) if x else 0


@takes_balls
def relu(x: Number) -> Number:
    return builtins.max(x, 0)


@takes_balls
def softplus(x: Number) -> Number:
    if elementary.is_complex(x):
        if abs(x.real) < _NEGLIGIBLE:
            return elementary.log1p(elementary.exp(x))
        return logaddexp(x, elementary.joined(elementary.real(0, like=x), 0))
    return builtins.max(x, 0) + (
        elementary.log1p(elementary.exp(-abs(x))) if abs(x) < _NEGLIGIBLE else 0
    )


@takes_balls
def sinc(x: Number) -> Number:
    return elementary.sinpi(x) / (elementary.pi(x) * x) if x != 0 else 1


@takes_balls
def sec_squared(x: Number) -> Number:
    return elementary.sec(x) ** 2


@takes_balls
def sech_squared(x: Number) -> Number:
    return elementary.sech(x) ** 2


@takes_balls
def log2(x: Number) -> Number:
    return elementary.log(x) / elementary.ln2(x)


@takes_balls
def power(x1: Number, x2: Number) -> Number:
    if isinstance(x1, int):
        return pow(x1, abs(x2), 1 << 64) if x2 >= 0 or abs(x1) == 1 else 0
    if elementary.is_ball(x1):
        return elementary.exp(x2 * elementary.log(x1))
    if x1 != 0 and isinstance(x1, mpmath.mpc):
        # Quarter turns are kept exact, or a part that is 0 could overflow with the other.
        with mpmath.workprec(53):
            quarters = int(mpmath.nint(2 * mpmath.arg(x1) / mpmath.pi))
        turned = x1 * (1, -1j, -1, 1j)[quarters]
        return elementary.expjpi(x2 * quarters / 2) * elementary.exp(x2 * elementary.log(turned))
    if (
        isinstance(x1, mpmath.mpf)
        and 0 < x1 < mpmath.inf
        and not (abs(x2) < 1024 and mpmath.isint(x2))
    ):
        return elementary.exp(x2 * elementary.log(x1))
    if x1 == 0 or abs(x2) < 1024:
        return mpmath.power(x1, x2)
    # mpmath would take a huge whole exponent by repeated squaring.
    if isinstance(x1, mpmath.mpf) and mpmath.isint(x2):
        return mpmath.sign(x1) ** (int(x2) % 2) * elementary.exp(x2 * elementary.log(abs(x1)))
    return elementary.exp(x2 * elementary.log(x1))


@takes_balls
def first(x1: Number, x2: Number) -> Number:
    return x1


@takes_balls
def atan_slope(x: Number) -> Number:
    return 1 / (1 + x * x)


@takes_balls
def hypot_one(x: Number) -> Number:
    return elementary.root(1 + x * x)


@takes_balls
def logaddexp(x1: Number, x2: Number) -> Number:
    if not elementary.is_complex(x1):
        return x1 + softplus(x2 - x1) if x1 > x2 else x2 + softplus(x1 - x2)
    shift = builtins.max(x1.real, x2.real)
    terms = (elementary.exp(x - shift) for x in (x1, x2) if shift - x.real < _NEGLIGIBLE)
    return shift + elementary.log(sum(terms))


@takes_balls
def xlogy(x1: Number, x2: Number) -> Number:
    return x1 * elementary.log(x2) if x1 != 0 else 0


@takes_balls
def erf(x: Number) -> Number:
    return elementary.erf(x) if abs(x) < 1 else 1 - erfc(x)


@takes_balls
def erfc(x: Number) -> Number:
    """Far out mpmath's series overflow, and the asymptotic one is exact to 300 bits."""
    if abs(x) < 100:
        return elementary.erfc(x)
    if x.real < 0:
        return 2 - erfc(-x)
    square = x * x
    if square.real > _NEGLIGIBLE:
        return 0
    decay = elementary.exp(
        -square if square.real > -_NEGLIGIBLE else elementary.joined(_NEGLIGIBLE, -square.imag)
    )
    series = 1
    for odd in range(63, 0, -2):
        series = 1 - series * odd / (2 * square)
    return decay * series / (x * elementary.root(elementary.pi(x)))


@takes_balls
def gelu(x: Number) -> Number:
    return x * erfc(-x / elementary.root(elementary.real(2, like=x))) / 2


def frequency(place: int, span: Number, n: int) -> Number:
    return (place - n if 2 * place >= n else place) / span
