"""What the generator works out about number literals itself."""

import math
import operator
import struct
from collections.abc import Sequence

from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.scalar import Value

_COMPARISONS = {
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
}


def nearest(number: float, dtype: DType) -> float:
    if not dtype.is_inexact or dtype.bits == 64:
        return number
    try:
        return float(struct.unpack("f", struct.pack("f", number))[0])
    except OverflowError:
        return math.copysign(math.inf, number)


def as_sum(number: float, dtype: DType) -> list[float]:
    """Terms of the dtype that add up to the number, largest first."""
    terms = [nearest(float(number), dtype)]
    while math.isfinite(terms[0]) and (term := nearest(number - math.fsum(terms), dtype)):
        terms.append(term)
    return terms


def compare(primitive: str, operands: Sequence[Value]) -> bool | None:
    """The outcome, if this is a comparison of two literals, as in `eps < 1e-10`."""
    if primitive not in _COMPARISONS or any(each.form != "literal" for each in operands):
        return None
    return bool(_COMPARISONS[primitive](*(nearest(each.number, each.dtype) for each in operands)))


def exact_result(primitive: str, operands: Sequence[Value]) -> float | None:
    """Of a step on literals that needs no rounding, such as conditions are made of."""
    if (holds := compare(primitive, operands)) is not None:
        return int(holds)
    if operands[0].form != "literal":
        return None
    dtype = operands[0].dtype
    number = nearest(operands[0].number, dtype)
    if primitive == "bit_not" and dtype.category == "bool":
        return int(not number)
    if primitive == "negate" and dtype.is_inexact:
        return -number
    if primitive == "rint":
        return math.copysign(round(number), number) if math.isfinite(number) else number
    return abs(number) if primitive == "abs" else None
