"""The exact root of an equation, from a number near it."""

from collections.abc import Callable

import mpmath

from opforge_testing.findings import Reason
from opforge_testing.oracles.numbers import COMPLEX, Number, UndefinedError, is_finite, rank

_MOST_STEPS = 40


def polished(residual: Callable[[Number], Number], start: Number) -> Number:
    """By Newton's method, to the precision in use. A complex residual needn't be holomorphic."""
    root, last = start, mpmath.inf
    for _ in range(_MOST_STEPS):
        if not (value := residual(root)):
            return root
        shift = mpmath.ldexp(max(abs(root), abs(start)) or 1, -mpmath.mp.prec // 2)
        slopes = [(residual(root + shift * unit) - value) / shift for unit in _units(root)]
        step = _solved(value, *slopes)
        # Past half the digits, a step that doesn't shrink is made of rounding.
        if abs(step) < shift and (abs(step) > last / 4 or root - step == root):
            return root
        root, last = root - step, abs(step)
    raise UndefinedError(Reason.NO_ROOT)


def _units(number: Number) -> tuple[complex, ...]:
    return (1, 1j) if rank(number) == COMPLEX else (1,)


def _solved(value: Number, along_real: Number, along_imag: Number | None = None) -> Number:
    def cross(a: Number, b: Number) -> Number:
        return a.real * b.imag - a.imag * b.real

    divisor = along_real
    if along_imag is not None:
        divisor = cross(along_real, along_imag)
        value = mpmath.mpc(cross(value, along_imag), cross(along_real, value))
    if not (divisor and is_finite(divisor) and is_finite(value)):
        raise UndefinedError(Reason.NO_ROOT)
    return value / divisor
