"""References for the built-in ops that mpmath, operator and NumPy have no function for.

All are high-precision: an elementwise one takes Python bools and ints or mpmath numbers, and the
others take object arrays of them.
"""

import builtins
import itertools
import math
from fractions import Fraction
from typing import Any

import mpmath
import numpy as np

from opforge._parity.balls import Number, objects
from opforge._parity.description import Array, DType


def identity(x: Number) -> Number:
    return x


def zero() -> int:
    return 0


def one() -> int:
    return 1


def invert(x: int) -> int:
    return not x if isinstance(x, bool) else ~x


def where(condition: bool, x1: Number, x2: Number) -> Number:
    return x1 if condition else x2


def maximum(x1: Number, x2: Number) -> Number:
    return builtins.max(x1, x2)


def minimum(x1: Number, x2: Number) -> Number:
    return min(x1, x2)


def modf(x: Number) -> tuple[Number, Number]:
    whole = mpmath.sign(x) * mpmath.floor(abs(x))
    return x - whole, whole


def log2(x: Number) -> Number:
    return mpmath.log(x) / mpmath.ln2


def power(x1: Number, x2: Number) -> Number:
    if isinstance(x1, int):
        return pow(x1, abs(x2), 1 << 64) if x2 >= 0 or abs(x1) == 1 else 0
    if x1 == 0 or abs(x2) < 1024:
        return mpmath.power(x1, x2)
    # mpmath would take a huge whole exponent by repeated squaring.
    if isinstance(x1, mpmath.mpf) and mpmath.isint(x2):
        return mpmath.sign(x1) ** (int(x2) % 2) * mpmath.exp(x2 * mpmath.log(abs(x1)))
    return mpmath.exp(x2 * mpmath.log(x1))


def arange(start: float, stop: float | None, step: float, dtype: DType) -> Array:
    first, last = (0, start) if stop is None else (start, stop)
    count = math.ceil((Fraction(last) - Fraction(first)) / Fraction(step))
    items = [mpmath.mpf(first) + i * mpmath.mpf(step) for i in range(count)]
    return objects(items, (len(items),))


def sum(x: Array, axis: Any, keepdims: bool) -> Any:
    return np.sum(x, axis, keepdims=keepdims, initial=0)


def max(x: Array, axis: Any, keepdims: bool) -> Any:
    return np.max(x, axis, keepdims=keepdims)


def mean(x: Array, axis: Any, keepdims: bool) -> Any:
    return sum(x, axis, keepdims) / sum(np.ones(x.shape, object), axis, keepdims)


def cumulative_sum(x: Array, axis: int | None, include_initial: bool) -> Array:
    lanes = np.moveaxis(x, axis or 0, -1)
    sums = np.empty((*lanes.shape[:-1], lanes.shape[-1] + 1), object)
    for position in np.ndindex(lanes.shape[:-1]):
        sums[position] = list(itertools.accumulate(lanes[position], initial=0))
    return np.moveaxis(sums if include_initial else sums[..., 1:], -1, axis or 0)


def reshape(x: Array, shape: tuple[int, ...], copy: bool | None) -> Array:
    return x.reshape(shape)


def embed(x: Array, shape: tuple[int, ...], key: Any) -> Array:
    positions = np.arange(math.prod(shape)).reshape(shape)[key]
    placed = dict(zip(positions.ravel().tolist(), x.flat, strict=True))
    return objects([placed.get(i, 0) for i in range(math.prod(shape))], shape)


def matmul(x1: Array, x2: Array) -> Any:
    rows = x1[None] if x1.ndim == 1 else x1
    columns = x2[:, None] if x2.ndim == 1 else x2
    product = sum(rows[..., None] * columns[..., None, :, :], -2, keepdims=False)
    added = [axis for axis, x in ((-2, x1), (-1, x2)) if x.ndim == 1]
    return product.squeeze(tuple(added))
