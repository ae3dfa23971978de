"""The polynomials, constants and tables that the primitives and ops.yaml need."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from fitting import F32, Format, Polynomial, Real
from mpmath import mp

LOG_BASES = {"log": mp.e, "log2": 2, "log10": 10}


@dataclass(frozen=True)
class Cell:
    """A slice of [1, 2) in the logarithm's table, over which m * inverse - 1 is exact."""

    inverse: Real
    lowest: Real
    highest: Real


def log_cells(fmt: Format) -> list[Cell]:
    size = 2**fmt.table_bits
    cells = []
    for index in range(size):
        start, end = 1 + mp.mpf(index) / size, 1 + mp.mpf(index + 1) / size
        inverse = mp.nint(4 * size / (start + end)) / (2 * size)
        # On either side of x = 1 the table must add nothing, or it would cancel against the rest.
        inverse = {0: mp.mpf(1), size - 1: mp.mpf(0.5)}.get(index, inverse)
        cell = Cell(inverse, start * inverse - 1, end * inverse - 1)
        reach = max(-cell.lowest, cell.highest)
        assert reach * size <= 1, "m * inverse - 1 would be rounded"
        for term in (-mp.log(inverse), -mp.log(2 * inverse)):
            ratios = [1 + r / term for r in (cell.lowest, cell.highest) if term != 0]
            assert all(ratio > 0.5 for ratio in ratios), "r would be larger than the result"
        cells.append(cell)
    return cells


def odd_tail(function: Callable[[Real], Real], z: Real) -> Real:
    return (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def exp_polynomial(name: str, terms: int) -> Polynomial:
    return Polynomial(
        name,
        "expm1(r) = r + r^2 / 2 + r^3 P(r)",
        lambda r: (mp.expm1(r) - r - r**2 / 2) / r**3,
        lambda r: r**2,
        (mp.mpf("-0.347"), mp.mpf("0.347")),
        terms,
    )


def polynomials(fmt: Format) -> Iterator[Polynomial]:
    def terms(f32: int, f64: int) -> int:
        return f32 if fmt is F32 else f64

    zero = mp.mpf(0)
    yield Polynomial(
        "log",
        "2 atanh(s) = 2 s + s^3 P(s^2)",
        lambda z: 2 * odd_tail(mp.atanh, z),
        lambda z: z / 2,
        (zero, mp.mpf(1) / 25),
        terms(3, 8),
    )
    yield Polynomial(
        "pow_log",
        "2 atanh(s) = 2 s + 2/3 s^3 + s^5 P(s^2)",
        lambda z: (2 * odd_tail(mp.atanh, z) - mp.mpf(2) / 3) / z,
        lambda z: z**2 / 2,
        (zero, mp.mpf("0.0295")),
        terms(3, 8),
    )
    yield exp_polynomial("exp", terms(5, 10))
    # Beyond pi/4, because a rounded 2/pi can pick the neighbouring quadrant for a large angle.
    angles = (zero, mp.mpf("0.83" if fmt is F32 else "0.786") ** 2)
    yield Polynomial(
        "sin",
        "sin(r) = r + r^3 P(r^2)",
        lambda z: odd_tail(mp.sin, z),
        lambda z: z,
        angles,
        terms(3, 6),
    )
    yield Polynomial(
        "cos",
        "cos(r) = 1 - r^2 / 2 + r^4 P(r^2)",
        lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2,
        lambda z: z**2,
        angles,
        terms(3, 6),
    )
    yield Polynomial(
        "atan",
        "atan(t) = t + t^3 P(t^2)",
        lambda z: odd_tail(mp.atan, z),
        lambda z: z,
        (zero, mp.mpf(1) / 4),
        terms(6, 12),
    )
    odd_functions = {
        "wide_atan": (mp.atan, "0.55", terms(6, 13)),
        "asin": (mp.asin, "0.5", terms(5, 12)),
        "tan": (mp.tan, "0.83" if fmt is F32 else "0.786", terms(7, 15)),
        "atanh": (mp.atanh, "0.334", terms(4, 10)),
    }
    for name, (function, reach, count) in odd_functions.items():
        formula = f"{name.removeprefix('wide_')}(t) = t + t^3 P(t^2)"
        target = partial(odd_tail, function)
        yield Polynomial(name, formula, target, lambda z: z, (zero, mp.mpf(reach) ** 2), count)
    octave = (zero, mp.mpf("0.347") ** 2)
    yield Polynomial(
        "sinh",
        "2 sinh(r) = 2 r + r^3 P(r^2)",
        lambda z: 2 * odd_tail(mp.sinh, z),
        lambda z: z / 2,
        octave,
        terms(3, 5),
    )
    yield Polynomial(
        "cosh",
        "2 cosh(r) = 2 + r^2 P(r^2)",
        lambda z: 2 * (mp.cosh(mp.sqrt(z)) - 1) / z,
        lambda z: z / 2,
        octave,
        terms(3, 5),
    )
    yield Polynomial(
        "tanh",
        "expm1(2 r) / 2 = r + r^2 P(r)",
        lambda r: (mp.expm1(2 * r) / 2 - r) / r**2,
        lambda r: r,
        (mp.mpf("-0.002"), mp.mpf("0.346")),
        terms(6, 11),
    )
    yield Polynomial(
        "exp2",
        "2^r = 1 + r P(r)",
        lambda r: (2**r - 1) / r,
        lambda r: r / 2**r,
        (mp.mpf(-0.5), mp.mpf(0.5)),
        terms(6, 11),
    )
    for name, base in LOG_BASES.items():
        yield table_polynomial(name, mp.log(base), fmt, terms(4, 10))


def table_polynomial(name: str, log_base: Real, fmt: Format, terms: int) -> Polynomial:
    cells = log_cells(fmt)
    return Polynomial(
        f"{name}_table",
        f"{name}(1 + r) = r {name}_of_e_hi + r P(r)",
        lambda r: mp.log1p(r) / r / log_base - fmt.round(1 / log_base),
        lambda r: log_base,
        (min(cell.lowest for cell in cells), max(cell.highest for cell in cells)),
        terms,
    )


def split_on_grid(value: Real, fmt: Format) -> tuple[Real, Real]:
    """Split a value in [0, 1] so that the high part times any exponent, plus another, is exact."""
    grid = 2 ** (fmt.precision - fmt.exponent_bits)
    high = mp.floor(value * grid) / grid  # Parts of one sign give no inf - inf for log(0).
    return high, fmt.round(value - high)


def constants(fmt: Format) -> Iterator[tuple[str, Real]]:
    def split(name: str, value: Real, parts: Sequence[str]) -> Iterator[tuple[str, Real]]:
        for part in parts:
            yield f"{name}_{part}", fmt.round(value)
            value -= fmt.round(value)

    yield from split("ln2", +mp.ln2, ("hi", "lo"))
    yield from split("two_thirds", mp.mpf(2) / 3, ("hi", "lo"))
    yield from split("half_pi", mp.pi / 2, ("hi", "mid", "lo"))
    quarter_pi = fmt.round(mp.pi / 4, spare_bits=2)  # Its multiples up to 4 are exact.
    yield "quarter_pi_hi", quarter_pi
    yield "quarter_pi_lo", fmt.round(mp.pi / 4 - quarter_pi)
    yield "two_over_pi", fmt.round(2 / mp.pi)
    yield "sqrt_half", fmt.round(mp.sqrt(0.5))
    for name, base in LOG_BASES.items():
        high, low = split_on_grid(mp.log(2, base), fmt)
        yield f"{name}_of_2_hi", high
        yield f"{name}_of_2_lo", low
        yield from split(f"{name}_of_e", 1 / mp.log(base), ("hi", "lo"))


def tables(fmt: Format) -> Iterator[tuple[str, list[Real]]]:
    terms = [1 / mp.factorial(n) for n in range(17 if fmt is F32 else 28)]
    yield "inverse_factorial_hi", [fmt.round(term) for term in terms]
    yield "inverse_factorial_lo", [fmt.round(term - fmt.round(term)) for term in terms]
    inverses = [cell.inverse for cell in log_cells(fmt)]
    yield "log_table_inverse", inverses
    for name, base in LOG_BASES.items():
        pairs = [split_on_grid(-mp.log(inverse, base), fmt) for inverse in inverses]
        yield f"{name}_table_hi", [high for high, _ in pairs]
        yield f"{name}_table_lo", [low for _, low in pairs]


def tail_polynomial(
    name: str, formula: str, ratio: Callable[[Real], Real], centre: int, limit: int, terms: int
) -> Polynomial:
    shift = mp.mpf(3) / 8
    return Polynomial(
        name,
        formula,
        lambda q: (ratio(centre * (q + shift) / (1 - q - shift)) - 1) / (q + shift),
        lambda q: q + shift,
        (-shift, mp.mpf(limit) / (limit + centre) - shift),
        terms,
    )


def spec_polynomials(fmt: Format) -> Iterator[Polynomial]:
    yield Polynomial(
        "erf_series",
        "erf(a) = a + a P(a^2)",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: 1,
        (mp.mpf(0), mp.mpf(1)),
        7 if fmt is F32 else 13,
    )
    yield Polynomial(
        "erf_tail_series",
        "erf(1 + t) = 1 - 2^P(t)",
        lambda t: mp.log(mp.erfc(1 + t), 2),
        lambda t: mp.erfc(1 + t) * mp.ln2,
        (mp.mpf(0), mp.mpf(3 if fmt is F32 else 5)),
        7 if fmt is F32 else 18,
    )
    yield Polynomial(
        "exp2_series",
        "2^r = P(r)",
        lambda r: 2**r,
        lambda r: 2**-r,
        (mp.mpf(-0.5), mp.mpf(0.5)),
        7 if fmt is F32 else 12,
    )
    yield tail_polynomial(
        "erfc_series",
        "(1 + 2a) exp(a^2) erfc(a) = 1 + t P(t - 3/8) with t = a / (a + 3)",
        lambda a: (1 + 2 * a) * mp.exp(a * a) * mp.erfc(a),
        3,
        11 if fmt is F32 else 28,
        10 if fmt is F32 else 23,
    )
    yield tail_polynomial(
        "normal_series",
        "(2 + 2.5a) exp(a^2 / 2) ncdf(-a) = 1 + t P(t - 3/8) with t = a / (a + 4)",
        lambda a: (2 + 2.5 * a) * mp.exp(a * a / 2) * mp.ncdf(-a),
        4,
        15 if fmt is F32 else 40,
        10 if fmt is F32 else 23,
    )
    yield exp_polynomial("exp_series", 5 if fmt is F32 else 10)
    yield Polynomial(
        "log_series",
        "2 atanh(t / 2) = t + t^3 P(t^2)",
        lambda z: odd_tail(mp.atanh, z / 4) / 4,
        lambda z: z,
        (mp.mpf(0), mp.mpf(4) / 9),
        5 if fmt is F32 else 11,
    )
