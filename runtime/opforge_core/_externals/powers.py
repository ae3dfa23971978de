"""Powers of matrices and their derivative, by repeated squaring."""

from typing import Any

import numpy as np

from opforge_core._externals.arrays import Array
from opforge_core._externals.inverses import inv
from opforge_core._externals.matrices import matmul


def _later_bits(n: int) -> list[bool]:
    """After the leading one. Each squares the power so far, and a 1 then adds a factor."""
    return [bit == "1" for bit in bin(abs(n))[3:]]


def matrix_power(x: Array, n: int) -> Any:
    if n < 0 and x.dtype.kind in "iu":
        raise TypeError(f"a negative power needs a floating dtype, not {x.dtype}")
    if n == 0:
        return np.linalg.matrix_power(x, 0)
    power = base = inv(x) if n < 0 else x
    for adds_factor in _later_bits(n):
        power = matmul(power, power)
        if adds_factor:
            power = matmul(power, base)
    return power


def power_change(x: Array, step: Array, n: int) -> Any:
    if n == 0:
        return np.zeros_like(x)
    if n < 0:
        x = inv(x)
        step = -matmul(matmul(x, step), x)
    power, change, bits = x, np.ascontiguousarray(step), _later_bits(n)
    for count, adds_factor in enumerate(bits, 1):
        change = matmul(power, change) + matmul(change, power)
        if adds_factor or count < len(bits):
            power = matmul(power, power)
        if adds_factor:
            change = matmul(power, step) + matmul(change, x)
            if count < len(bits):
                power = matmul(power, x)
    return change
