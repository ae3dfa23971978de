"""Numbers in high precision, each with a bound on how far a correct kernel may be from it."""

import math
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, TypeAlias

import mpmath
import numpy as np

from opforge._parity.description import CATEGORIES, Array, DType, category, is_inexact

Number: TypeAlias = Any  # bool, int, mpmath.mpf or mpmath.mpc
# Far below any subnormal. The cost of mpmath's complex log grows with the exponent.
_VANISHING = -20_000
_RANKS = {bool: 0, int: 1, complex: 3, mpmath.mpc: 3}
_KIND_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
_NUMBERS = (bool, int, mpmath.mpf, mpmath.mpc)


class UninformativeError(Exception):
    """A correct kernel could give almost anything here: a pole, an overflow, a doubtful branch."""


@dataclass(frozen=True, slots=True)
class Ball:
    value: Number
    radius: Number = 0
    is_int64: bool = False  # a count or position, whatever the op computes in


def rank(number: Number) -> int:
    """The index of the number's category."""
    return _RANKS.get(type(number), 2)


def to_number(value: Any) -> Number:
    if type(value) in _NUMBERS:
        return value
    if isinstance(value, np.generic | np.ndarray):
        value = value.item()
    return value if isinstance(value, int) else mpmath.mpmathify(value)


def to_category(number: Number, name: str) -> Number:
    if rank(number) == CATEGORIES.index(name):
        return number
    if name == "bool":
        return bool(number != 0)
    if name == "complex":
        return mpmath.mpc(int(number) if rank(number) == 0 else number)
    if rank(number) == 3:
        # mpmath leaves the real line where a real function has no value.
        number = mpmath.nan if number.imag else number.real
    if name == "real":
        return mpmath.mpf(int(number) if rank(number) == 0 else number)
    if not mpmath.isfinite(number):
        raise UninformativeError
    return int(number)


def wrap(integer: int, dtype: DType) -> int:
    span = 1 << 8 * dtype.itemsize
    low = -span // 2 if dtype.kind == "i" else 0
    return (integer - low) % span + low


def to_dtype(number: Number, dtype: DType) -> Number:
    """The number in the dtype's category; an integer wraps, but a float isn't rounded."""
    if rank(number) != _KIND_RANKS[dtype.kind]:
        number = to_category(number, category(dtype))
    if dtype.kind == "c" and -math.inf < mpmath.mag(number) < _VANISHING:
        return mpmath.mpc(0)
    return wrap(number, dtype) if dtype.kind in "iu" else number


@cache
def _limits(dtype: DType) -> tuple[int, int, int]:
    info = np.finfo(dtype)
    return int(info.nmant), int(info.minexp), int(info.maxexp)


def exponent(real: Number) -> int:
    """floor(log2(|real|)), for a finite number other than zero."""
    return int(mpmath.mag(real)) - 1


def ulp(real: Number, dtype: DType) -> Number:
    fraction_bits, lowest, _ = _limits(dtype)
    power = max(exponent(real), lowest) if real else lowest
    return _power_of_two(power - fraction_bits)


@lru_cache(maxsize=4096)
def _power_of_two(power: int) -> Number:
    return mpmath.ldexp(1, power)


def is_well_in_range(number: Number, dtype: DType) -> bool:
    return bool(mpmath.mag(number) < _limits(dtype)[2] - 1)


def overflows(size: Number, dtype: DType) -> bool:
    fraction_bits, _, highest = _limits(dtype)
    return bool(abs(size) >= mpmath.ldexp(1 - mpmath.ldexp(1, -fraction_bits - 2), highest))


def size(number: Number) -> Number:
    """The larger part's magnitude."""
    return max(abs(number.real), abs(number.imag)) if rank(number) == 3 else abs(number)


def nearest(number: Number, dtype: DType) -> Any:
    if not is_inexact(dtype):
        return dtype.type(number)
    with np.errstate(over="ignore"):
        return dtype.type(complex(number) if dtype.kind == "c" else float(number))


def to_balls(values: Any) -> Array:
    array = np.asarray(values)
    return objects([Ball(to_number(value)) for value in array.ravel().tolist()], array.shape)


def objects(items: list[Any], shape: tuple[int, ...]) -> Array:
    return np.fromiter(items, object, len(items)).reshape(shape)
