"""Write the constants, polynomials and tables of the C math primitives, and those of the ops.

With --check, write nothing and exit 1 if a file is out of date.
"""

import argparse
import importlib
import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from approximations import constants, polynomials, spec_polynomials, tables
from fitting import F32, F64, Format, Polynomial, Real, fit
from mpmath import mp
from spec_helpers import render_spec

ROOT = Path(__file__).resolve().parent.parent
HEADER = ROOT / "codegen/opforge_codegen/include/opforge/primitives/coefficients.h"
SPEC = ROOT / "ops/numerics/coefficients.yaml"
SPECIAL = ROOT / "ops/special/coefficients"
WORKING_BITS = 400  # The powers of x are nearly dependent, and many targets cancel.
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


def render_two_over_pi(name: str, width: int, count: int) -> str:
    """A word of zeros, then the leading bits."""
    with mp.workprec(width * count + 64):
        bits = int(mp.ldexp(2 / mp.pi, width * (count - 1)))
    words = [(bits >> width * i) % 2**width for i in reversed(range(count))]
    listed = " ".join(f"0x{word:0{width // 4}x}," for word in words)
    rows = textwrap.indent(textwrap.fill(listed, 96), "    ")
    return f"OF_CONSTANT uint{width}_t of_two_over_pi_{name}[{count}] = {{\n{rows}\n}};"


def render_header() -> str:
    blocks = [
        render_two_over_pi("bits", 32, 76),  # for the widest number in wide.h
        *render_blocks(F32),
        "#ifdef OF_HAS_DOUBLE",
        render_two_over_pi("long_bits", 64, 20),  # for the largest float64
        *render_blocks(F64),
        "#endif",
    ]
    return "\n\n".join(["/* Written by tools/fit_coefficients.py; do not edit. */", *blocks]) + "\n"


def files() -> dict[Path, Callable[[], str]]:
    found: dict[Path, Callable[[], str]] = {HEADER: render_header}
    found[SPEC] = partial(render_spec, spec_polynomials)
    for module in sorted(Path(__file__).with_name("special").glob("[a-z]*.py")):
        needs = importlib.import_module(f"special.{module.stem}").needs
        found[SPECIAL / f"{module.stem}.yaml"] = partial(render_spec, needs)
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="the files to write, such as gamma; default all")
    parser.add_argument("--check", action="store_true", help="compare instead of writing")
    options = parser.parse_args()
    for path, render in files().items():
        if options.only and path.stem not in options.only:
            continue
        with mp.workprec(WORKING_BITS):
            text = render()
        if path.exists() and path.read_text(encoding="utf-8") == text:
            continue
        if options.check:
            print(f"{path} is out of date; run tools/fit_coefficients.py", file=sys.stderr)
            return 1
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
