"""Numbers in high precision, each with a bound on how far a correct kernel may be from it."""

from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import mpmath
import numpy as np

from opforge._parity.description import CATEGORIES, Array, DType, category, is_inexact

Number: TypeAlias = Any  # bool, int, mpmath.mpf or mpmath.mpc


class UninformativeError(Exception):
    """A correct kernel could give almost anything here: a pole, an overflow, a doubtful branch."""


@dataclass(frozen=True, slots=True)
class Ball:
    value: Number
    radius: Number = 0


def rank(number: Number) -> int:
    """The index of the number's category."""
    if isinstance(number, int):
        return 0 if isinstance(number, bool) else 1
    return 3 if isinstance(number, mpmath.mpc | complex) else 2


def to_number(value: Any) -> Number:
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
    number = to_category(number, category(dtype))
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
    return mpmath.ldexp(1, power - fraction_bits)


def overflows(size: Number, dtype: DType) -> bool:
    fraction_bits, _, highest = _limits(dtype)
    if not size or exponent(size) < highest - 1:
        return False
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
