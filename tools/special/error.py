"""What the error function's kin need fitted."""

from collections.abc import Iterator
from functools import cache

from fitting import F32, Constants, Format, Polynomial, Real
from mpmath import mp

TAIL_START = 0.01  # erfcinv has a formula of its own below this
INVERSE_PI_CHUNKS = 41  # reach past the square of the largest float64
FIT_BITS = 120


def erfcx(a: Real) -> Real:
    return mp.exp(a * a) * mp.erfc(a)


@cache
def dawson(a: Real) -> Real:
    return a * mp.hyp1f1(1, 1.5, -a * a)


@cache
def inverse_erfc(w: Real) -> Real:
    """erfcinv(exp(-w)), by Newton's method on log(erfc)."""
    with mp.workprec(FIT_BITS):
        y = mp.sqrt(w)
        for _ in range(7):
            scaled = erfcx(y)
            y += (mp.log(scaled) - y * y + w) * scaled * mp.sqrt(mp.pi) / 2
        return y


def erfinv_polynomials(fmt: Format) -> Iterator[Polynomial]:
    def ratio(t: Real) -> Real:
        x = mp.sqrt(-mp.expm1(-t - 2))
        return inverse_erfc(-mp.log1p(-x)) / x

    yield Polynomial(
        "erfinv_centre_series",
        "erfinv(x) = x + x P(w - 2) with w = -log(1 - x^2)",
        lambda t: ratio(t) - 1,
        lambda t: 1 / ratio(t),
        (mp.mpf(-2), -mp.log(1 - (1 - TAIL_START) ** 2) - 2),
        10 if fmt is F32 else 20,
    )
    last = mp.mpf(104 if fmt is F32 else 745)
    yield Polynomial(
        "erfinv_tail_series",
        "erfcinv(q) = sqrt(w) + P(w^(-1/4) - 1/2) with w = -log(q)",
        lambda t: inverse_erfc((t + 0.5) ** -4) - (t + 0.5) ** -2,
        lambda t: (t + 0.5) ** 2,
        (last**-0.25 - 0.5, (-mp.log(TAIL_START)) ** -0.25 - 0.5),
        8 if fmt is F32 else 24,
    )


def dawson_polynomials(fmt: Format) -> Iterator[Polynomial]:
    yield Polynomial(
        "dawson_series",
        "dawsn(a) = a + a^3 P(a^2)",
        lambda z: (dawson(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / dawson(mp.sqrt(z)),
        (mp.mpf(0), mp.mpf(1)),
        6 if fmt is F32 else 12,
    )

    def excess(a: Real) -> Real:
        return a * dawson(a) - 0.5

    yield Polynomial(
        "dawson_peak_series",
        "a dawsn(a) = 1/2 + P(a - 2)",
        lambda t: excess(t + 2),
        lambda t: 2,
        (mp.mpf(-1), mp.mpf(1)),
        14 if fmt is F32 else 26,
    )
    yield Polynomial(
        "dawson_slope_series",
        "a dawsn(a) = 1/2 + P(1 / a - 1/4)",
        lambda t: excess(1 / (t + 0.25)),
        lambda t: 2,
        (1 / mp.mpf(6) - 0.25, 1 / mp.mpf(3) - 0.25),
        10 if fmt is F32 else 25,
    )
    yield Polynomial(
        "dawson_tail_series",
        "a dawsn(a) = 1/2 + u P(u) with u = 1 / a^2",
        lambda u: excess(1 / mp.sqrt(u)) / u,
        lambda u: 2 * u,
        (mp.mpf(0), 1 / mp.mpf(36)),
        4 if fmt is F32 else 12,
    )


def needs(fmt: Format) -> Iterator[Polynomial | Constants]:
    def erfcx_excess(t: Real) -> Real:
        a = 3 * t / (1 - t)
        return ((0.5 + a) * erfcx(a) - 0.5) / t

    yield Polynomial(
        "erfcx_series",
        "(1/2 + a) erfcx(a) = 1/2 + t P(t - 1/2) with t = a / (a + 3)",
        lambda s: erfcx_excess(s + 0.5),
        lambda s: 2 * s + 1,
        (mp.mpf(-0.5), mp.mpf(0.5)),
        11 if fmt is F32 else 24,
    )
    yield from erfinv_polynomials(fmt)
    yield from dawson_polynomials(fmt)
    yield Constants(
        "dawson_taylor",
        "dawsn(z) / z in powers of z^2",
        [(-2) ** k / mp.fac2(2 * k + 1) for k in range(19)],
    )
    nodes = [mp.mpf(k) / 4 for k in range(28)]
    weights = [mp.exp(-t * t) / mp.pi / (1 if t else 2) for t in nodes]
    yield Constants(
        "faddeeva_nodes",
        "t = k / 2 and the trapezoidal weights exp(-t^2) / pi of t and t + 1/4, the furthest first",
        [(nodes[k], weights[k], weights[k + 1]) for k in reversed(range(0, len(nodes), 2))],
    )
    with mp.workprec(fmt.precision * INVERSE_PI_CHUNKS + 64):
        digits = int(mp.ldexp(1 / mp.pi, fmt.precision * INVERSE_PI_CHUNKS))
    shifts = range(fmt.precision * (INVERSE_PI_CHUNKS - 1), -1, -fmt.precision)
    yield Constants(
        "inverse_pi_digits",
        "The digits of 1 / pi in base 2^24 and 2^53",
        [(digits >> shift) % 2**fmt.precision for shift in shifts],
    )
