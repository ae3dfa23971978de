"""Write the constants, polynomials and tables of the C math primitives, and those of ops.yaml.

With --check, write nothing and exit 1 if a file is out of date.
"""

import argparse
import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from mpmath import mp  # type: ignore[import-untyped, unused-ignore]

Real: TypeAlias = Any  # mpmath's mpf, which has no stubs

ROOT = Path(__file__).resolve().parent.parent
HEADER = ROOT / "codegen/opforge_codegen/include/opforge/primitives/coefficients.h"
SPEC = ROOT / "ops.yaml"
SPEC_MARK = "  # Fitted by tools/fit_coefficients.py, down to the next empty line.\n"
WORKING_BITS = 400  # The normal equations square an already large condition number.
NODES = 64  # Even, so that no node falls on the removable singularity at 0.
LONGEST_HORNER_CHAIN = 7
LOG_BASES = {"log": mp.e, "log2": 2, "log10": 10}


@dataclass(frozen=True)
class Format:
    """A floating-point type."""

    suffix: str
    c_type: str
    literal_suffix: str
    precision: int
    exponent_bits: int
    table_bits: int  # Two AVX-512 registers hold 2**table_bits values.

    def round(self, value: Real, spare_bits: int = 0) -> Real:
        with mp.workprec(self.precision - spare_bits):
            return +value

    def literal(self, value: Real) -> str:
        digits, exponent = float(value).hex().split("p")
        return f"{digits.rstrip('0').rstrip('.')}p{exponent}{self.literal_suffix}"


F32 = Format("f32", "float", "f", precision=24, exponent_bits=8, table_bits=5)
F64 = Format("f64", "double", "", precision=53, exponent_bits=11, table_bits=4)


@dataclass(frozen=True)
class Polynomial:
    """P(x) ~ target(x), where an error d in P is a relative error weight(x) * d in `formula`."""

    name: str
    formula: str
    target: Callable[[Real], Real]
    weight: Callable[[Real], Real]
    interval: tuple[Real, Real]
    terms: int


@dataclass(frozen=True)
class Cell:
    """A slice of [1, 2) in the logarithm's table, over which m * inverse - 1 is exact."""

    inverse: Real
    lowest: Real
    highest: Real


def fit(polynomial: Polynomial, fmt: Format) -> tuple[list[Real], Real]:
    """Return the rounded coefficients, constant term first, and their worst error at the nodes.

    Least squares at Chebyshev nodes comes within about a bit of minimax. Coefficients are rounded
    one at a time and the rest refitted, so that later ones absorb the rounding of earlier ones.
    """
    low, high = polynomial.interval
    cosines = [mp.cospi(mp.mpf(2 * i + 1) / (2 * NODES)) for i in range(NODES)]
    nodes = [(low + high) / 2 + (high - low) / 2 * cosine for cosine in cosines]
    weights = [polynomial.weight(x) for x in nodes]
    residual = [w * polynomial.target(x) for x, w in zip(nodes, weights, strict=True)]
    basis = [
        [w * x**power for x, w in zip(nodes, weights, strict=True)]
        for power in range(polynomial.terms)
    ]
    gram = mp.matrix([[mp.fdot(a, b) for a in basis] for b in basis])
    coefficients = []
    for power, column in enumerate(basis):
        moments = [mp.fdot(b, residual) for b in basis[power:]]
        coefficient = fmt.round(mp.lu_solve(gram[power:, power:], moments)[0])
        residual = [r - coefficient * b for r, b in zip(residual, column, strict=True)]
        coefficients.append(coefficient)
    return coefficients, max(abs(r) for r in residual)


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


def render_array(name: str, values: Sequence[Real], fmt: Format) -> str:
    literals = " ".join(f"{fmt.literal(value)}," for value in values)
    rows = textwrap.indent(textwrap.fill(literals, 96, break_on_hyphens=False), "    ")
    return f"OF_CONSTANT {fmt.c_type} of_{name}_{fmt.suffix}[{len(values)}] = {{\n{rows}\n}};"


def render_function(name: str, coefficients: Sequence[Real], fmt: Format) -> str:
    real, fma = fmt.c_type, f"OF_MATH_{fmt.suffix}(fma)"

    def horner(total: str, variable: str, terms: Sequence[Real]) -> list[str]:
        top, *rest = (fmt.literal(term) for term in reversed(terms))
        steps = [f"{total} = {fma}({total}, {variable}, {term});" for term in rest]
        return [f"{real} {total} = {top};", *steps]

    if len(coefficients) <= LONGEST_HORNER_CHAIN:
        body = [*horner("p", "x", coefficients), "return p;"]
    else:
        # Two chains halve the latency. The constant term goes last, to be rounded only once.
        body = [
            f"{real} square = x * x;",
            *horner("odd", "square", coefficients[1::2]),
            *horner("even", "square", coefficients[2::2]),
            f"return {fma}({fma}(even, x, odd), x, {fmt.literal(coefficients[0])});",
        ]
    statements = textwrap.indent("\n".join(body), "    ")
    return f"OF_INLINE {real} of_{name}_{fmt.suffix}({real} x)\n{{\n{statements}\n}}"


def render_polynomial(polynomial: Polynomial, fmt: Format) -> str:
    coefficients, error = fit(polynomial, fmt)
    low, high = (f"{float(end):.4g}" for end in polynomial.interval)
    accuracy = f"relative error 2^{float(mp.log(error, 2)):.1f}"
    # The table routines evaluate theirs on whole registers, so they need the bare coefficients.
    layout = render_array if polynomial.name.endswith("_table") else render_function
    code = layout(f"{polynomial.name}_poly", coefficients, fmt)
    return f"/* {polynomial.formula}; P on [{low}, {high}], {accuracy}. */\n{code}"


def render_blocks(fmt: Format) -> Iterator[str]:
    yield "\n".join(
        f"OF_CONSTANT {fmt.c_type} of_{name}_{fmt.suffix} = {fmt.literal(value)};"
        for name, value in constants(fmt)
    )
    yield from (render_polynomial(polynomial, fmt) for polynomial in polynomials(fmt))
    yield from (render_array(name, values, fmt) for name, values in tables(fmt))


def render_two_over_pi() -> str:
    """A word of zeros, then the digits of the widest number in wide.h."""
    count = 76
    with mp.workprec(32 * count + 64):
        bits = int(mp.ldexp(2 / mp.pi, 32 * (count - 1)))
    words = " ".join(f"0x{bits >> 32 * i & 0xFFFFFFFF:08x}," for i in reversed(range(count)))
    rows = textwrap.indent(textwrap.fill(words, 96), "    ")
    return f"OF_CONSTANT uint32_t of_two_over_pi_bits[{count}] = {{\n{rows}\n}};"


def render_header() -> str:
    with mp.workprec(WORKING_BITS):
        blocks = [
            render_two_over_pi(),
            *render_blocks(F32),
            "#ifdef OF_HAS_DOUBLE",
            *render_blocks(F64),
            "#endif",
        ]
    return "\n\n".join(["/* Written by tools/fit_coefficients.py; do not edit. */", *blocks]) + "\n"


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


def render_helper(single: Polynomial, double: Polynomial) -> str:
    lines, errors = [], []
    for name, polynomial, fmt in (("single", single, F32), ("double", double, F64)):
        coefficients, error = fit(polynomial, fmt)
        errors.append(f"2^{float(mp.log(error, 2)):.1f}")
        *terms, rest = (f"{float(c):.{9 if fmt is F32 else 17}g}" for c in coefficients)
        while len(terms) % 3:
            rest = f"prim.fma({rest}, x, {terms.pop()})"
        for start in reversed(range(0, len(terms), 3)):
            lines.append(f"{name} = horner(x, {', '.join(terms[start : start + 3])}, {rest})")
            rest = name
    body = textwrap.indent("\n".join([*lines, "double if eps < 1e-10 else single"]), "    ")
    return f"  # {single.formula}, within {' and '.join(errors)}.\n  {single.name}(x): |\n{body}\n"


def render_spec() -> str:
    head, mark, tail = SPEC.read_text(encoding="utf-8").partition(SPEC_MARK)
    with mp.workprec(WORKING_BITS):
        helpers = "".join(map(render_helper, spec_polynomials(F32), spec_polynomials(F64)))
    return head + mark + helpers + tail[f"\n{tail}".index("\n\n") :]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="compare instead of writing")
    check = parser.parse_args().check
    for path, text in ((HEADER, render_header()), (SPEC, render_spec())):
        if path.exists() and path.read_text(encoding="utf-8") == text:
            continue
        if check:
            print(f"{path} is out of date; run tools/fit_coefficients.py", file=sys.stderr)
            return 1
        path.write_text(text, encoding="utf-8", newline="\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
