"""Numbers in high precision, and their relation to the dtypes."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, TypeAlias

import mpmath
import numpy as np
from mpmath.libmp import MPZ, fnan, from_float, fzero

from opforge_testing.description import CATEGORIES, Array, DType, category, is_inexact
from opforge_testing.dtypes import finfo, kind_of
from opforge_testing.findings import Reason

Number: TypeAlias = Any  # bool, int, mpmath.mpf or mpmath.mpc
Numbers: TypeAlias = Sequence[Number]

# In bits, far beyond any dtype. Some of mpmath's costs grow with the exponent.
VAST = 20_000


class UndefinedError(Exception):
    """There is nothing to hold the op to at this point."""

    def __init__(self, reason: Reason = Reason.NO_VALUE) -> None:
        self.reason = reason


class Index(int):
    """A count or position, which is an int64 whatever the op computes in."""


BOOL, INT, REAL, COMPLEX = range(4)  # what `rank` gives
_RANKS = {bool: BOOL, int: INT, Index: INT, complex: COMPLEX, mpmath.mpc: COMPLEX}
_KIND_RANKS = {"b": BOOL, "i": INT, "u": INT, "f": REAL, "c": COMPLEX}
_NUMBERS = frozenset((bool, int, Index, mpmath.mpf, mpmath.mpc))
_make_real, _make_complex = mpmath.mp.make_mpf, mpmath.mp.make_mpc


def rank(number: Number) -> int:
    """The index of the number's category."""
    return _RANKS.get(type(number), REAL)


def _raw(real: float) -> Any:
    """As mpmath holds it. Its own conversion takes twice as long."""
    if not real or not math.isfinite(real):
        return from_float(real)
    whole, divisor = abs(real).as_integer_ratio()
    zeros = (whole & -whole).bit_length() - 1
    whole >>= zeros
    return int(real < 0), MPZ(whole), zeros + 1 - divisor.bit_length(), whole.bit_length()


def to_number(value: Any) -> Number:
    if type(value) in _NUMBERS:
        return value
    if type(value) is float:
        return _make_real(_raw(value))
    if type(value) is complex:
        return _make_complex((_raw(value.real), _raw(value.imag)))
    if isinstance(value, np.generic | np.ndarray):
        value = value.item()
    return value if isinstance(value, int) else mpmath.mpmathify(value)


def to_category(number: Number, name: str) -> Number:
    if rank(number) == CATEGORIES.index(name):
        return number
    if name == "bool":
        return bool(number != 0)
    if name == "complex":
        if type(number) is mpmath.mpf:  # mpmath's own way takes ten times as long
            return _make_complex((number._mpf_, fzero))
        return mpmath.mpc(int(number) if rank(number) < REAL else number)
    if rank(number) == COMPLEX:
        # mpmath leaves the real line where a real function has no value.
        number = mpmath.nan if number.imag else number.real
    if name == "real":
        return mpmath.mpf(int(number) if rank(number) < REAL else number)
    if not mpmath.mag(number) < VAST:
        raise UndefinedError
    return int(number)


def wrap(integer: int, dtype: DType) -> int:
    span = 1 << 8 * dtype.itemsize
    low = -span // 2 if dtype.kind == "i" else 0
    return (integer - low) % span + low


def to_dtype(number: Number, dtype: DType) -> Number:
    """The number in the dtype's category; an integer wraps, but a float isn't rounded."""
    wanted = _KIND_RANKS[kind_of(dtype)]
    if _RANKS.get(type(number), REAL) != wanted:
        number = to_category(number, category(dtype))
    if wanted == COMPLEX and _may_be_tiny(number) and -math.inf < mpmath.mag(number) < -VAST:
        return mpmath.mpc(0)
    return wrap(number, dtype) if wanted == INT else number


def _may_be_tiny(number: Number) -> bool:
    real, imag = number._mpc_
    return bool(real[2] < -VAST or imag[2] < -VAST)


def is_nan(number: Number) -> bool:
    if type(number) is mpmath.mpf:
        return bool(number._mpf_ == fnan)
    if type(number) is mpmath.mpc:
        return fnan in number._mpc_
    return bool(number != number)


def is_finite(number: Number | None) -> bool:
    if number is None:
        return False
    if type(number) is mpmath.mpf and number._mpf_[1]:  # nothing else has a mantissa
        return True
    if type(number) is mpmath.mpc and number._mpc_[0][1] and number._mpc_[1][1]:
        return True
    return rank(number) < REAL or bool(mpmath.isfinite(number))


@cache
def _limits(dtype: DType) -> tuple[int, int]:
    info = finfo(dtype)
    return int(info.nmant), int(info.minexp)


def exponent(real: Number) -> int:
    """floor(log2(|real|)), for a finite number other than zero."""
    return int(mpmath.mag(real)) - 1


def ulp(real: Number, dtype: DType) -> Number:
    fraction_bits, lowest = _limits(dtype)
    power = max(exponent(real), lowest) if real else lowest
    return mpmath.ldexp(1, power - fraction_bits)


def size(number: Number) -> Number:
    """The larger part's magnitude."""
    return max(abs(number.real), abs(number.imag)) if rank(number) == COMPLEX else abs(number)


def nearest(number: Number, dtype: DType) -> Any:
    if not is_inexact(dtype):
        return dtype.type(number)
    with np.errstate(over="ignore"):
        return dtype.type(complex(number) if dtype.kind == "c" else float(number))


def all_to_dtype(array: Array, dtype: DType) -> Array:
    if kind_of(dtype) == "f" and set(map(type, array.flat)) == {mpmath.mpf}:
        return array
    return objects((to_dtype(to_number(x), dtype) for x in array.flat), array.shape)


def to_numbers(values: Any) -> Array:
    array = np.asarray(values)
    return objects(map(to_number, array.ravel().tolist()), array.shape)


def objects(items: Iterable[Any], shape: tuple[int, ...]) -> Array:
    return np.fromiter(items, object, math.prod(shape)).reshape(shape)
