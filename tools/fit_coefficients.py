"""Write the constants, polynomials and tables of the C math primitives, and those of the ops.

With --check, write nothing and exit 1 if a file is out of date.
"""

import argparse
import sys
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from approximations import constants, polynomials, spec_polynomials, tables
from fitting import F32, F64, Format, Polynomial, Real, fit
from mpmath import mp

ROOT = Path(__file__).resolve().parent.parent
HEADER = ROOT / "codegen/opforge_codegen/include/opforge/primitives/coefficients.h"
SPEC = ROOT / "ops/numerics/coefficients.yaml"
SPEC_HEADING = """\
# Written by tools/fit_coefficients.py; do not edit.
helpers:
  horner(x, a, b, c, rest): prim.fma(prim.fma(prim.fma(rest, x, c), x, b), x, a)

"""
WORKING_BITS = 400  # The normal equations square an already large condition number.
LONGEST_HORNER_CHAIN = 7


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
    body = textwrap.indent("\n".join([*lines, "double if is_double else single"]), "    ")
    return f"  # {single.formula}, within {' and '.join(errors)}.\n  {single.name}(x): |\n{body}\n"


def render_spec() -> str:
    with mp.workprec(WORKING_BITS):
        helpers = "".join(map(render_helper, spec_polynomials(F32), spec_polynomials(F64)))
    return SPEC_HEADING + helpers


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
