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
