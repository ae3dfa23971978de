"""The polynomials and constants of the gamma function and its kin."""

from collections.abc import Callable, Iterator

from fitting import F64, Constants, Format, Polynomial, Real
from mpmath import mp

STIRLING_FROM = 2.5
DIGAMMA_SHIFT = 8


def needs(fmt: Format) -> Iterator[Polynomial | Constants]:
    for name, formula, target, weight, (low, high), single, double in _polynomials():
        interval = mp.mpf(low), mp.mpf(high)
        yield Polynomial(name, formula, target, weight, interval, double if fmt is F64 else single)
    yield from _pairs(fmt)
    if fmt is F64:
        yield from _series()


Function = Callable[[Real], Real]


def _polynomials() -> Iterator[tuple[str, str, Function, Function, tuple[float, float], int, int]]:
    """Each with its number of terms in float32 and in float64."""

    def log_rest(z: Real) -> Real:
        t = mp.sqrt(z)
        return (2 * mp.atanh(t / 2) - t - t**3 / 12) / t**5

    def atan_rest(z: Real) -> Real:
        return (mp.atan(mp.sqrt(z)) / mp.sqrt(z) - 1) / z

    def sine_rest(z: Real) -> Real:
        return (mp.sincpi(mp.sqrt(z)) - 1) / z

    def cotangent_rest(z: Real) -> Real:
        angle = mp.pi * mp.sqrt(z)
        return (angle * mp.cot(angle) / (1 - 4 * z) - 1) / z

    def near_two(f: Real) -> Real:
        return (mp.loggamma(2 + f) / f - (1 - mp.euler)) / f

    def stirling(t: Real) -> Real:
        x = 1 / t
        return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x

    def digamma_tail(t: Real) -> Real:
        return (mp.digamma(1 / t + 0.5) + mp.log(t)) / t**2

    def trigamma_tail(t: Real) -> Real:
        return (mp.psi(1, 1 / t + 0.5) / t - 1) / t**2

    def around(root: Real, centre: float) -> Function:
        return lambda u: (x := u + centre) * (x + 1) * mp.digamma(x) / (x - root)

    positive, negative = around(_root(1.46), 0), around(_root(-0.504), -0.5)
    half, quarter = (-0.5, 0.5), (0, 0.25)
    # fmt: off
    yield ("gamma_log_series", "2 atanh(t / 2) = t + t^3 / 12 + t^5 P(t^2)",
           log_rest, lambda z: z * z, (0, 0.12), 3, 7)
    yield ("gamma_atan_series", "atan(u) = u + u^3 P(u^2)",
           atan_rest, lambda z: z, (0, 0.058), 4, 9)
    yield ("gamma_sine_series", "sin(pi f) / pi = f + f^3 P(f^2)",
           sine_rest, lambda z: z, quarter, 4, 8)
    yield ("gamma_cotangent_series", "pi cot(pi f) = (1 - 4 f^2) (1 + f^2 P(f^2)) / f",
           cotangent_rest, lambda z: z, quarter, 6, 14)
    yield ("gamma_reciprocal_series", "1 / gamma(1 + f) = 1 + f P(f)",
           lambda f: (mp.rgamma(1 + f) - 1) / f, lambda f: 1, half, 9, 16)
    yield ("gammaln_series", "gammaln(2 + f) = (1 - euler) f + f^2 P(f)",
           near_two, lambda f: 4 * f, half, 9, 18)
    yield ("gamma_stirling_series", "gammaln(x) less Stirling's formula is t P(t), for t = 1 / x",
           stirling, lambda t: 2 * t, (0, 1 / STIRLING_FROM), 5, 15)
    yield ("digamma_positive_series", "digamma(x) = (x - root) P(x) / (x (x + 1)) from 0 to 2",
           positive, lambda x: 1 / positive(x), (0, 2), 10, 21)
    yield ("digamma_negative_series", "The same from -1 to 0, with P(x + 1/2)",
           negative, lambda u: 1 / negative(u), half, 11, 22)
    yield ("digamma_tail_series", "digamma(x) = -log(t) + t^2 P(t), for t = 1 / (x - 1/2)",
           digamma_tail, lambda t: 2 * t * t, (0, 2 / 3), 6, 19)
    yield ("trigamma_tail_series", "polygamma(1, x) = t + t^3 P(t), for t = 1 / (x - 1/2)",
           trigamma_tail, lambda t: t * t, (0, 2 / 3), 7, 20)
    # fmt: on


def _root(guess: float) -> Real:
    with mp.workprec(200):
        return mp.findroot(mp.digamma, (guess, guess + 0.001))


def _pairs(fmt: Format) -> Iterator[Constants]:
    for name, meaning, value in (
        ("gamma_log_root_two_pi", "log(2 pi) / 2", mp.log(2 * mp.pi) / 2),
        ("gamma_atan_half", "atan(1/2)", mp.atan(0.5)),
        ("gammaln_slope_at_two", "1 - euler", 1 - mp.euler),
        ("digamma_positive_root", "The positive zero of digamma", _root(1.46)),
        ("digamma_negative_root", "The zero of digamma nearest to 0", _root(-0.504)),
    ):
        head = fmt.round(value)
        yield Constants(name, f"{meaning}, as a pair", (head, value - head))


def _series() -> Iterator[Constants]:
    """Series that hold off the real axis too, where a fit wouldn't."""
    orders = range(2, 22, 2)
    bernoulli = [mp.bernoulli(n) for n in orders]
    over_factorials = [b / mp.factorial(n) for b, n in zip(bernoulli, orders, strict=True)]
    yield Constants("zeta_bernoulli", "B(n) / n! for n = 2, 4, ...", over_factorials)
    stirling = [b / (n * (n - 1)) for b, n in zip(bernoulli, orders, strict=True)]
    yield Constants("loggamma_stirling", "B(n) / (n (n - 1)), DLMF 5.11.1", stirling)
    taylor = [1 - mp.euler, *((-1) ** k * (mp.zeta(k) - 1) / k for k in range(2, 27))]
    yield Constants("loggamma_taylor", "loggamma(2 + f) / f, DLMF 5.7.3", taylor)
    terms = [b / n for b, n in zip(bernoulli, orders, strict=True)]
    for side, guess in (("positive", 1.46), ("negative", -0.504)):
        root = _root(guess)
        inverses = [1 / (root + k) for k in range(DIGAMMA_SHIFT + 1)]
        yield Constants(f"digamma_{side}_inverses", f"1 / (k + the {side} root)", inverses)
        u = inverses[-1] ** 2
        quotient = [mp.polyval(terms[k:][::-1], u) for k in range(len(terms))]
        meaning = "The divided difference of the sum in DLMF 5.11.2, from the last of these"
        yield Constants(f"digamma_{side}_quotient", meaning, quotient)
