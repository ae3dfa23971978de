"""The thresholds that the checks of values and of gradients share."""

import math
from functools import cache

import numpy as np

from opforge_testing.calls import Call, parts
from opforge_testing.description import Array, DType, is_inexact, working_dtype

LARGEST_USUAL = 1000
# An error above this share of the truth leaves nothing to check.
UNINFORMATIVE = 1 / 4
# Rounding that explains more ulps than this has lost digits.
LOST_ULPS = 256


@cache
def negligible(dtype: DType) -> float:
    """An error this small comes of an underflow in any formula, as in x / (1 + exp(-x))."""
    info = np.finfo(working_dtype(dtype))
    return float(info.tiny / info.eps)


def is_ill_conditioned(size: float, sensitivity: float, error: float) -> bool:
    """Where the sensitivity rivals the truth, a few neighbours may have missed much of it."""
    return bool(sensitivity > UNINFORMATIVE * size and error <= 16 * sensitivity)


def is_extreme(call: Call, order: int) -> Array:
    """Where an infinity or NaN in a derivative of this order is only a warning.

    For each point of a pointwise call, and else for the whole of it.
    """
    tiny = float(np.finfo(working_dtype(call.compute)).tiny)
    return _is_outside(
        call, tiny ** (1 / (order + 2)) if order else negligible(call.compute), LARGEST_USUAL
    )


def may_leave_range(call: Call) -> Array:
    """Where an overflow or underflow that ends in a finite, wrong value is only a warning.

    On whole tensors that takes in where a plain sum of squares does so.
    """
    smallest = negligible(call.compute)
    return _is_outside(call, smallest, 1 / smallest) if call.is_pointwise else is_extreme(call, 1)


def _is_outside(call: Call, smallest: float, largest: float) -> Array:
    """A stated end of a domain comes before these, unless it takes in 0."""
    found = []
    for name, array in call.arrays.items():
        low, high = call.op.domain.get(name, (-math.inf, math.inf))
        for part in parts(array):
            wide = part.astype(np.float64)
            is_far = (wide > largest) & (high == math.inf) | (wide < -largest) & (low == -math.inf)
            if is_inexact(array.dtype) and low <= 0 <= high:
                is_far |= (wide != 0) & (abs(wide) < smallest)
            found.append(is_far if call.is_pointwise else is_far.any())
    return np.asarray(np.any(found, axis=0))


def excess(error: float, limit: float, unit: float, cause: str) -> str:
    return f"error:    {error / unit:.3g} ulp, where {cause} explains {limit / unit:.3g}"
