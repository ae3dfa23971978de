"""Fitted polynomials and constants, as the helpers of a spec."""

import textwrap
from collections.abc import Callable, Iterable, Sequence

from fitting import F32, F64, Constants, Format, Polynomial, Real, fit
from mpmath import mp

# What a family of ops needs in one precision. A name that float32 lacks has float64's form.
Needs = Callable[[Format], Iterable[Polynomial | Constants]]

_HEADING = "# Written by tools/fit_coefficients.py; do not edit.\nhelpers:\n"


def render_spec(needs: Needs) -> str:
    singles = {each.name: each for each in needs(F32)}
    return _HEADING + "".join(_helper(singles.get(each.name), each) for each in needs(F64))


def _helper(single: Polynomial | Constants | None, double: Polynomial | Constants) -> str:
    forms = [("double", double, F64), *([("single", single, F32)] if single else [])]
    values, errors = {}, []
    for name, each, fmt in reversed(forms):
        if isinstance(each, Polynomial):
            coefficients, error = fit(each, fmt)
            values[name] = f"horner(x, {_numbers(coefficients, fmt)})"
            errors.append(f"2^{float(mp.log(error, 2)):.1f}")
        else:
            values[name] = _numbers(each.values, fmt)
    if len(set(values.values())) == 1:
        lines = [values["double"]]
    else:
        lines = [f"{name} = {value}" for name, value in values.items()]
        lines.append("double if is_double else single")
    body = "\n".join(
        textwrap.fill(line, 118, initial_indent=" " * 4, subsequent_indent=" " * 8)
        for line in lines
    )
    if isinstance(double, Constants):
        return f"  # {double.meaning}.\n  {double.name}: |\n{body}\n"
    return f"  # {double.formula}, within {' and '.join(errors)}.\n  {double.name}(x): |\n{body}\n"


def _numbers(values: Real | Sequence[Real], fmt: Format) -> str:
    if isinstance(values, Sequence):
        return f"({', '.join(_numbers(value, fmt) for value in values)})"
    number = float(fmt.round(mp.mpf(values)))
    return repr(float(f"{number:.9g}") if fmt is F32 else number)
