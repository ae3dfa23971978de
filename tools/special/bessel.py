"""The polynomials of the Bessel functions. Their targets are Arb's."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import flint
from fitting import F64, Constants, Format, Polynomial, Real
from mpmath import mp

Function = Callable[[Real], Real]

# The lengths in float32 and float64.
TERMS = {
    "cosh_rest": (0, 11),
    "gamma_even": (0, 8),
    "gamma_odd": (0, 8),
    "i0_small": (5, 9),
    "i0e_large": (7, 25),
    "i0e_middle": (15, 25),
    "i1_small": (5, 9),
    "i1e_large": (7, 25),
    "i1e_middle": (15, 25),
    "i_gap_large": (8, 27),
    "i_gap_middle": (15, 26),
    "j0_low": (9, 15),
    "j0_middle": (10, 16),
    "j0_small": (5, 9),
    "j1_low": (9, 16),
    "j1_middle": (9, 15),
    "j1_small": (5, 9),
    "k0_small": (5, 8),
    "k0e_large": (11, 26),
    "k1_small": (5, 8),
    "k1e_large": (11, 26),
    "k_gap_large": (11, 26),
    "modulus0": (5, 16),
    "modulus1": (5, 16),
    "phase0": (5, 16),
    "phase1": (5, 16),
    "sine": (6, 9),
    "sinh_rest": (0, 11),
    "y0_low": (11, 22),
    "y0_middle": (9, 17),
    "y0_small": (6, 10),
    "y1_low": (11, 23),
    "y1_middle": (9, 17),
    "y1_small": (6, 9),
}


@cache
def bessel(kind: str, order: int, x: Real) -> Real:
    """The kinds i and k are scaled."""
    options = {"scaled": True} if kind in "ik" else {}
    for bits in (160, 1280):  # A power series may cancel.
        with flint.ctx.workprec(bits):
            ball = getattr(flint.arb(x), f"bessel_{kind}")(order, **options)
        if ball.rel_accuracy_bits() > 128:
            break
    mantissa, power = ball.mid().man_exp()
    return mp.ldexp(int(mantissa), int(power))


def polynomial(
    fmt: Format, name: str, formula: str, target: Function, weight: Function, low: Real, high: Real
) -> Polynomial:
    terms = TERMS[name][fmt is F64]
    return Polynomial(f"bessel_{name}", formula, target, weight, (mp.mpf(low), mp.mpf(high)), terms)


def one(_: Real) -> Real:
    return 1


def near_zero(fmt: Format, n: int) -> Iterator[Polynomial]:
    """In z = x^2. Each of Y and K is a multiple of log(x) times J or I, and a power series."""

    def first(kind: str, z: Real) -> Real:
        x = mp.sqrt(z)
        return bessel(kind, n, x) * (mp.exp(x) if kind == "i" else 1) / x**n

    def y_rest(z: Real) -> Real:
        x = mp.sqrt(z)
        pole = 2 * n / (mp.pi * x)
        return (bessel("y", n, x) + pole) / x**n - 2 / mp.pi * mp.log(x) * first("j", z)

    def k_rest(z: Real) -> Real:
        x = mp.sqrt(z)
        return (bessel("k", n, x) * mp.exp(-x) - n / x) / x**n + (-1) ** n * mp.log(x) * first(
            "i", z
        )

    for kind in "ji":
        formula = f"{kind}{n}(x) = " + ("x (1/2 + z P(z))" if n else "1 + z P(z)") + " with z = x^2"

        def excess(z: Real, kind: str = kind) -> Real:
            return (first(kind, z) - 2.0**-n) / z

        yield polynomial(fmt, f"{kind}{n}_small", formula, excess, lambda z: z * 2**n, 0, 4)
    formula = "y1(x) = 2 (log(x) j1(x) - 1/x) / pi + x" if n else "y0(x) = 2 log(x) j0(x) / pi +"
    yield polynomial(fmt, f"y{n}_small", f"{formula} P(x^2)", y_rest, lambda _: 2, 0, 4)
    formula = "k1(x) = 1/x + log(x) i1(x) + x" if n else "k0(x) = -log(x) i0(x) +"
    yield polynomial(fmt, f"k{n}_small", f"{formula} P(x^2)", k_rest, lambda _: 2, 0, 1)


def oscillating(fmt: Format, n: int) -> Iterator[Polynomial]:
    """From 6 on, J + iY is a modulus and a phase that vary slowly (DLMF 10.18)."""
    for kind in "jy":
        for name, centre in (("low", 3), ("middle", 5)):

            def shifted(t: Real, kind: str = kind, centre: int = centre) -> Real:
                return bessel(kind, n, centre + t)

            formula = f"{kind}{n}({centre} + t) = P(t)"
            yield polynomial(fmt, f"{kind}{n}_{name}", formula, shifted, lambda _: 3, -1, 1)

    top = fmt.round(32 / mp.pi)

    def slow_part(z: Real) -> Real:
        x = top / mp.sqrt(z)
        hankel = mp.mpc(bessel("j", n, x), bessel("y", n, x))
        return hankel * mp.sqrt(mp.pi * x / 2) * mp.expjpi(mp.mpf(2 * n + 1) / 4 - x / mp.pi)

    end = (top / 6) ** 2
    formula = f"|j{n} + i y{n}| = sqrt(w) (1 + P(w^2)) / 4 with w = 32 / (pi x)"
    rounding = mp.sqrt(32 / mp.pi / top)
    yield polynomial(
        fmt, f"modulus{n}", formula, lambda z: abs(slow_part(z)) * rounding - 1, one, 0, end
    )
    yield polynomial(
        fmt,
        f"phase{n}",
        f"Its phase is x - {2 * n + 1} pi / 4 + pi w P(w^2)",
        lambda z: mp.arg(slow_part(z)) / (mp.pi * mp.sqrt(z)),
        lambda z: mp.pi * mp.sqrt(z),
        0,
        end,
    )


def scaled(fmt: Format, name: str, i: Function, k: Function, power: int) -> Iterator[Polynomial]:
    """Functions that fall like i0e and k0e. The gap between the orders 0 and 1 does, times x."""
    label = "(x) = " if power == 0 else "(x) x = "
    yield polynomial(
        fmt,
        f"i{name}_middle",
        f"i{name}{label}P(x - 5)",
        lambda t: i(5 + t),
        lambda t: 1 / i(5 + t),
        -3,
        3,
    )
    i_top, k_top = fmt.round(8 / mp.pi), fmt.round(8 * mp.pi)
    yield polynomial(
        fmt,
        f"i{name}_large",
        f"i{name}{label}sqrt(w) (1 + P(w - 0.16)) / {4 << power} with w = 8 / (pi x)",
        lambda t: (4 << power) * i(i_top / (w := t + fmt.round(0.16))) / mp.sqrt(w) - 1,
        one,
        -fmt.round(0.16),
        i_top / 8 - fmt.round(0.16),
    )
    yield polynomial(
        fmt,
        f"k{name}_large",
        f"k{name}{label}s (1 + P(s - 2.5)) / {4 << power} with s = sqrt(8 pi / x)",
        lambda t: (4 << power) * k(k_top / (s := t + 2.5) ** 2) / s - 1,
        one,
        -2.5,
        mp.sqrt(k_top) - 2.5,
    )


def hyperbolic_rests(fmt: Format) -> Iterator[Polynomial]:
    """A negative z gives the cosine and the sine."""
    for name, formula, first in (("cosh", "1 + z (1/2 + z P(z))", 4), ("sinh", "t + t z P(z)", 3)):

        def series(z: Real, first: int = first) -> Real:
            return mp.fsum(z**k / mp.factorial(first + 2 * k) for k in range(24))

        formula = f"{name}(t) = {formula} with z = t^2"
        yield polynomial(fmt, f"{name}_rest", formula, series, lambda _: 24, -10, 4)


def gamma_parts(fmt: Format) -> Iterator[Polynomial]:
    """The even and odd parts of 1 / gamma(1 + t), for Temme's series."""

    def even(z: Real) -> Real:
        return ((mp.rgamma(1 + mp.sqrt(z)) + mp.rgamma(1 - mp.sqrt(z))) / 2 - 1) / z

    def odd(z: Real) -> Real:
        return (mp.rgamma(1 + mp.sqrt(z)) - mp.rgamma(1 - mp.sqrt(z))) / (2 * mp.sqrt(z))

    formula = "part of 1 / gamma(1 + t) is"
    yield polynomial(fmt, "gamma_even", f"The even {formula} 1 + t^2 P(t^2)", even, abs, 0, 0.25)
    yield polynomial(fmt, "gamma_odd", f"The odd {formula} t P(t^2)", odd, one, 0, 0.25)


def debye_polynomials(count: int) -> Iterator[Constants]:
    """By their recurrence (DLMF 10.41.9), in exact fractions."""
    square, u = flint.fmpq_poly([0, 0, 1]), flint.fmpq_poly([1])
    for k in range(1, count + 1):
        u = square * (1 - square) * u.derivative() / 2 + ((1 - 5 * square) * u).integral() / 8
        values = [mp.mpf(int(each.p)) / int(each.q) for each in u.coeffs()[k::2]]
        yield Constants(f"bessel_debye{k}", f"Debye's U{k}(p) / p^{k}, in powers of p^2", values)


def inverse_pi_digits(bits: int, count: int) -> list[Real]:
    with mp.workprec(bits * count + 64):
        whole = int(mp.ldexp(1 / mp.pi, bits * count))
    return [mp.ldexp((whole >> bits * i) % 2**bits, -bits) for i in reversed(range(count))]


def needs(fmt: Format) -> Iterator[Polynomial | Constants]:
    for n in (0, 1):
        yield from near_zero(fmt, n)
        yield from oscillating(fmt, n)
        yield from scaled(fmt, f"{n}e", partial(bessel, "i", n), partial(bessel, "k", n), 0)
    yield from scaled(
        fmt,
        "_gap",
        lambda x: x * (bessel("i", 0, x) - bessel("i", 1, x)),
        lambda x: x * (bessel("k", 1, x) - bessel("k", 0, x)),
        1,
    )
    yield polynomial(
        fmt,
        "sine",
        "sin(pi t) = t (3 + P(t^2))",
        lambda z: mp.sinpi(mp.sqrt(z)) / mp.sqrt(z) - 3,
        lambda _: 0.5,
        0,
        0.26,
    )
    inverse = 1 / mp.pi
    yield Constants(
        "bessel_inverse_pi", "1 / pi as a pair", (inverse, inverse - fmt.round(inverse))
    )
    if fmt is F64:
        yield from hyperbolic_rests(fmt)
        yield from gamma_parts(fmt)
        yield from debye_polynomials(12)
        yield Constants("bessel_digits_single", "1 / pi in base 2^23", inverse_pi_digits(23, 8))
        yield Constants("bessel_digits_double", "1 / pi in base 2^52", inverse_pi_digits(52, 22))
