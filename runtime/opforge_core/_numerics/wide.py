"""Arrays of numbers of any precision, on mpmath. Each element has a precision of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from opforge_core._numerics.primitives import Array

# As in include/opforge/wide.h.
_MOST_BITS = 2304
_SPARE_BITS = 64
_LARGEST_EXPONENT = 2**20


def _mp() -> Any:
    """Imported when first needed, which is seldom. Its global precision is never relied on."""
    import mpmath

    return mpmath


@dataclass(frozen=True)
class Wide:
    values: Array  # of objects
    bits: Array

    @staticmethod
    def of(x: Array) -> "Wide":
        finite = np.where(np.isfinite(x), np.float64(x), np.nan)
        exact, make = _mp().libmp.from_float, _mp().mp.make_mpf
        return Wide(np.frompyfunc(lambda each: make(exact(float(each))), 1, 1)(finite), 32)

    def widened(self, bits: "Wide") -> "Wide":
        wanted = bits.rounded()
        fits = wanted <= _MOST_BITS
        larger = np.maximum(self.bits, np.where(fits, wanted, 0).astype(int))
        return Wide(np.where(fits, self.values, _mp().nan), larger)

    def rounded(self) -> Array:
        return np.asarray(self.values).astype(np.float64)

    def where(self, condition: Array, other: "Wide") -> "Wide":
        values = np.where(condition, self.values, other.values)
        return Wide(values, np.maximum(self.bits, other.bits))

    def _apply(self, function: Callable[..., Any]) -> "Wide":
        def call(bits: int, number: Any) -> Any:
            return function(number, prec=int(bits) + _SPARE_BITS)

        return Wide(np.frompyfunc(call, 2, 1)(self.bits, self.values), self.bits)

    def _combined(self, name: str, other: "Wide") -> "Wide":
        bits = np.maximum(self.bits, other.bits)
        return Wide(_arithmetic(name)(self.values, other.values, bits + _SPARE_BITS), bits)

    def __neg__(self) -> "Wide":
        return self._apply(_mp().fneg)

    def __add__(self, other: "Wide") -> "Wide":
        return self._combined("mpf_add", other)

    def __sub__(self, other: "Wide") -> "Wide":
        return self._combined("mpf_sub", other)

    def __mul__(self, other: "Wide") -> "Wide":
        return self._combined("mpf_mul", other)

    def __truediv__(self, other: "Wide") -> "Wide":
        nonzero = np.where(np.asarray(other.values, object).astype(bool), other.values, _mp().nan)
        return self._combined("mpf_div", Wide(nonzero, other.bits))

    def scale(self, power: Array) -> "Wide":
        whole = np.clip(np.nan_to_num(power), -(2**24), 2**24).astype(int).astype(object)
        values = np.frompyfunc(_mp().ldexp, 2, 1)(self.values, whole)
        return Wide(np.where(np.isnan(power), _mp().nan, values), self.bits)

    def scaled_exp(self, power: Array) -> "Wide":
        return self._apply(_exp).scale(power)

    def expm1(self) -> "Wide":
        mp = _mp()

        def expm1(x: Any, prec: int) -> Any:
            cancelled = max(0, -mp.mag(x)) if x and mp.isfinite(x) else 0
            return x if cancelled > prec else mp.fsub(_exp(x, prec + cancelled), 1, prec=prec)

        return self._apply(expm1)

    def sin(self) -> "Wide":
        return Wide(self._direction[1], self.bits)

    def cos(self) -> "Wide":
        return Wide(self._direction[0], self.bits)

    @cached_property
    def _direction(self) -> tuple[Array, Array]:
        found: tuple[Array, Array] = np.frompyfunc(_cos_sin, 2, 2)(self.values, self.bits)
        return found


@cache
def _arithmetic(name: str) -> Any:
    """mpmath's fadd and its like take three times as long, over their arguments."""
    function, make = getattr(_mp().libmp, name), _mp().mp.make_mpf
    return np.frompyfunc(lambda a, b, bits: make(function(a._mpf_, b._mpf_, int(bits), "n")), 3, 1)


def _exp(x: Any, prec: int) -> Any:
    limit = _LARGEST_EXPONENT
    return _mp().exp(limit if x > limit else -limit if x < -limit else x, prec=prec)


def _cos_sin(x: Any, bits: int) -> Any:
    """NaN for an angle whose precision leaves its direction open."""
    mp = _mp()
    return mp.cos_sin(x, prec=int(bits) + _SPARE_BITS) if mp.mag(x) < bits else (mp.nan, mp.nan)
