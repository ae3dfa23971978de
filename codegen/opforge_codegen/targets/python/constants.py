"""Doubled and widened constants as single numbers.

Lowering writes one as a sum of float32 terms, for C. The Python numbers are built on float64, so
they hold that sum exactly, and a float32 function then has the same steps as its float64 twin.
"""

import math
from fractions import Fraction

from opforge_codegen.ir.scalar import Function, Value
from opforge_codegen.passes.literals import nearest


def with_whole_constants(function: Function) -> Function:
    """The same function, with literals of extended dtypes."""
    if not any(step.dtype.is_extended for step in function.steps):
        return function
    copies: dict[Value, Value] = {}
    for step in function.steps:
        operands = tuple([copies[operand] for operand in step.operands])
        if (number := _exact_value(step, operands)) is not None:
            copies[step] = Value("literal", step.dtype, number=number)
        elif operands == step.operands:
            copies[step] = step
        else:
            copies[step] = step.on(operands)
    results = tuple([copies[result] for result in function.results])
    labels = {copies[step]: label for step, label in function.labels.items() if step in copies}
    return Function(function.name, function.parameters, results, labels, function.is_fallback)


def _exact_value(step: Value, operands: tuple[Value, ...]) -> float | None:
    if not step.dtype.is_extended or any(operand.form != "literal" for operand in operands):
        return None
    if step.form == "convert":
        return nearest(operands[0].number, operands[0].dtype)
    if step.name != "add":
        return None
    left, right = (operand.number for operand in operands)
    total = left + right
    # A zero is left alone, since widened numbers have no sign for it.
    is_exact = total and math.isfinite(total) and total == Fraction(left) + Fraction(right)
    return total if is_exact else None
