"""Branch cuts. On one, the sign of a zero picks the side, and mpmath's zero has none."""

from collections.abc import Callable, Iterator, Sequence

import mpmath

from opforge_testing.oracles.numbers import COMPLEX, REAL, Number, rank, size

Function = Callable[..., list[Number]]

_BEYOND_SUBNORMALS = 2400  # bits; a shift this small changes no result, even through a square root


def is_on_cut(function: Function, numbers: Sequence[Number]) -> bool:
    return any(_jumps(function, numbers, *axis) for axis in _zero_parts(numbers))


def from_positive_side(function: Function, numbers: Sequence[Number]) -> list[Number]:
    """The function's value, where each zero part counts as +0."""
    values = function(*numbers)
    for index, step in _zero_parts(numbers):
        beside = _moved(function, numbers, index, step)
        is_far = any(_gap(a, b) > 2.0**-80 * abs(a) for a, b in zip(values, beside, strict=True))
        if is_far and _jumps(function, numbers, index, step):
            with mpmath.extraprec(2 * _BEYOND_SUBNORMALS):
                shift = abs(step) / 2**_BEYOND_SUBNORMALS
                shifts = {i: shift * mpmath.sign(across) for i, across in _zero_parts(numbers)}
                return function(
                    *(n + shifts[i] if i in shifts else n for i, n in enumerate(numbers))
                )
    return values


def _zero_parts(numbers: Sequence[Number]) -> Iterator[tuple[int, Number]]:
    """Each complex operand on an axis, and a small step across that axis."""
    for index, number in enumerate(numbers):
        if rank(number) == COMPLEX and bool(number.real) != bool(number.imag):
            yield index, mpmath.ldexp(min(size(number), 1), -100) * (1j if number.real else 1)


def _moved(function: Function, numbers: Sequence[Number], index: int, step: Number) -> list[Number]:
    return function(*(n + step if i == index else n for i, n in enumerate(numbers)))


def _jumps(function: Function, numbers: Sequence[Number], index: int, step: Number) -> bool:
    sides = (_moved(function, numbers, index, count * step) for count in (-1, 1, 2))
    return any(
        _gap(below, above) > 1000 * _gap(above, further) + 2.0**-120 * abs(above)
        for below, above, further in zip(*sides, strict=True)
    )


def _gap(a: Number, b: Number) -> Number:
    return abs(a - b) if rank(a) >= REAL else 0
