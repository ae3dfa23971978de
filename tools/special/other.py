"""What the exponential and elliptic integrals and Lambert's function need fitted."""

from collections.abc import Callable, Iterator
from functools import cache

from fitting import F32, NODES, Constants, Format, Polynomial, Real
from mpmath import mp

FIT_BITS = 120
BRANCH_POINT_TERMS = 36


def split(value: Real, fmt: Format) -> tuple[Real, Real]:
    return fmt.round(value), value - fmt.round(value)


@cache
def scaled_ei(x: Real) -> Real:
    """exp(-x) Ei(x)."""
    with mp.workprec(FIT_BITS):
        return mp.exp(-x) * mp.ei(x)


def exp1_polynomials(fmt: Format) -> Iterator[Polynomial]:
    yield Polynomial(
        "exp1_series",
        "exp1(x) = P(x - 1) - log(x)",
        lambda t: mp.e1(1 + t) + mp.log(1 + t),
        lambda t: 1 / mp.e1(1 + t),
        (mp.mpf(-1), mp.mpf(0)),
        7 if fmt is F32 else 12,
    )

    def argument(t: Real) -> Real:
        return 1 / (t + 0.125) - 3

    yield Polynomial(
        "exp1_tail_series",
        "exp1(x) = exp(-x) / (x + P(1 / (x + 3) - 1/8))",
        lambda t: -1 / scaled_ei(-argument(t)) - argument(t),
        lambda t: -scaled_ei(-argument(t)),
        (1 / mp.mpf(108 if fmt is F32 else 748) - 0.125, mp.mpf(0.125)),
        12 if fmt is F32 else 30,
    )


def expi_needs(fmt: Format) -> Iterator[Polynomial | Constants]:
    zero = mp.findroot(mp.ei, 0.37)
    high, low = split(zero, fmt)
    yield Constants(
        "expi_zero",
        "The zero of expi as a pair, log(pair[0] / zero) and -log(zero)",
        (high, low, mp.log(high / zero), -mp.log(zero)),
    )
    yield Polynomial(
        "expi_series",
        "expi(x) = log(x / zero) + (x - zero) P(x)",
        lambda x: (mp.ei(x) - mp.log(x / zero)) / (x - zero),
        lambda x: (x - zero) / mp.ei(x),
        (mp.mpf(0), mp.mpf(4)),
        10 if fmt is F32 else 18,
    )

    def far(name: str, start: int, end: int, middle: float, terms: int) -> Polynomial:
        return Polynomial(
            name,
            f"expi(x) = exp(x) / (x - P(1 / x - {middle})) from {start} to {end}",
            lambda t: 1 / (t + middle) - 1 / scaled_ei(1 / (t + middle)),
            lambda t: scaled_ei(1 / (t + middle)),
            (1 / mp.mpf(end) - middle, 1 / mp.mpf(start) - middle),
            terms,
        )

    yield far("expi_near_series", 4, 10, 0.171875, 12 if fmt is F32 else 26)
    yield far("expi_middle_series", 10, 28, 0.0625, 10 if fmt is F32 else 24)
    yield far("expi_far_series", 28, 720, 0.015625, 5 if fmt is F32 else 20)


def logarithmic_form(
    name: str, start: tuple[Real, Real], function: Callable[[Real], Real], terms: int, fmt: Format
) -> Iterator[Polynomial]:
    """function(p) = start[0] + p P(p) - log(p) (start[1] + p Q(p)) for 0 < p <= 1.

    The true P and Q have singularities at 1 that cancel, so Q is first fitted together with P.
    """
    nodes = [(1 + mp.cospi(mp.mpf(2 * i + 1) / (2 * NODES))) / 2 for i in range(NODES)]

    def rest(p: Real) -> Real:
        return (function(p) - start[0] + start[1] * mp.log(p)) / p

    columns = [
        [p ** (k + 1) * factor(p) / function(p) for p in nodes]
        for factor in (lambda p: -mp.log(p), lambda p: 1)
        for k in range(terms)
    ]
    goal = [p * rest(p) / function(p) for p in nodes]
    normal = mp.matrix([[mp.fdot(a, b) for b in columns] for a in columns])
    joint = mp.lu_solve(normal, [mp.fdot(a, goal) for a in columns])

    def log_factor(p: Real) -> Real:
        return mp.fsum(joint[k] * p**k for k in range(terms))

    shape = "{} + p P(p) - log(p) ({} + p Q(p))".format(*(mp.nstr(each, 4) for each in start))
    for suffix, letter, target, weight in (
        ("series", "P", lambda p: rest(p) + mp.log(p) * log_factor(p), lambda p: p / function(p)),
        ("log_series", "Q", log_factor, lambda p: -p * mp.log(p) / function(p)),
    ):
        formula = f"{letter} in {name}(1 - p) = {shape}"
        yield Polynomial(f"{name}_{suffix}", formula, target, weight, (mp.zero, mp.one), terms)


def branch_point_series() -> list[Real]:
    """1 + W in powers of p = sqrt(2 (e z + 1)).

    With v = 1 + W, the derivative of (v - 1) exp(v) = p^2 / 2 - 1 gives
    (p^2 / 2 - 1) v v' = p (v - 1), in which v v' is half the derivative of the square.
    """
    v, square = [mp.zero, mp.one], [mp.zero, mp.zero, mp.one]
    for n in range(2, BRANCH_POINT_TERMS + 1):
        square.append(((n - 1) * square[n - 1] / 2 - 2 * v[n - 1]) / (n + 1))
        v.append((square[n + 1] - mp.fsum(v[k] * v[n + 1 - k] for k in range(2, n))) / 2)
    return v[1:]


def needs(fmt: Format) -> Iterator[Polynomial | Constants]:
    yield from exp1_polynomials(fmt)
    yield from expi_needs(fmt)
    terms = 5 if fmt is F32 else 10
    first_kind, second_kind = cache(lambda p: mp.ellipk(1 - p)), cache(lambda p: mp.ellipe(1 - p))
    yield from logarithmic_form("ellipk", (mp.log(4), mp.mpf(0.5)), first_kind, terms, fmt)
    yield from logarithmic_form("ellipe", (mp.one, mp.zero), second_kind, terms, fmt)
    yield Constants(
        "lambertw_branch_taylor",
        "(1 + W) / p in powers of p = sqrt(2 (e z + 1))",
        branch_point_series(),
    )
    yield Constants("inverse_e", "1 / e as a pair", split(1 / mp.e, fmt))
