"""The doubled and widened numbers of generated Python kernels."""

from typing import Any, TypeVar

from opforge_core._numerics.doubled import Doubled
from opforge_core._numerics.primitives import Array
from opforge_core._numerics.wide import Wide

__all__ = ["Doubled", "Wide"]

Number = TypeVar("Number", Doubled, Wide)

widened = Wide.widened


def rounded(x: Doubled | Wide, dtype: Any) -> Array:
    return x.rounded().astype(dtype)


def select(condition: Array, a: Number, b: Number) -> Number:
    return a.where(condition, b)


def scale(x: Number, power: Number) -> Number:
    return x.scale(power.rounded())


def scaled_exp(x: Number, power: Number) -> Number:
    return x.scaled_exp(power.rounded())


def exp(x: Number) -> Number:
    return x.scaled_exp(0.0)


def expm1(x: Number) -> Number:
    return x.expm1()


def sin(x: Number) -> Number:
    return x.sin()


def cos(x: Number) -> Number:
    return x.cos()
