"""The dtypes, and NumPy 2's promotion between them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal, TypeAlias

Category: TypeAlias = Literal["bool", "int", "real", "complex"]
CATEGORIES: tuple[Category, ...] = ("bool", "int", "real", "complex")


@dataclass(frozen=True, eq=False)
class DType:
    name: str
    suffix: str
    category: Category
    bits: int  # of one part, for a complex dtype
    signed: bool = True
    is_extended: bool = False  # more precise than any tensor, and only within a kernel

    def __str__(self) -> str:
        return self.name

    @cached_property
    def rank(self) -> int:
        return CATEGORIES.index(self.category)

    @property
    def itemsize(self) -> int:
        return self.bits // (4 if self.category == "complex" else 8)

    @cached_property
    def is_inexact(self) -> bool:
        return self.category in ("real", "complex")

    @cached_property
    def real(self) -> "DType":
        return BY_NAME[f"float{self.bits}"] if self.category == "complex" else self

    @cached_property
    def complex(self) -> "DType":
        return COMPLEX64 if self.is_inexact and self.bits <= 32 else COMPLEX128

    @cached_property
    def working(self) -> "DType":
        """What kernels compute in: float16 is widened, and rounded once at the end."""
        return FLOAT32 if self is FLOAT16 else self

    def holds(self, integer: int) -> bool:
        low = -(1 << self.bits - 1) if self.signed else 0
        return low <= integer < low + (1 << self.bits)


BOOL = DType("bool", "b", "bool", 8, signed=False)
SIGNED = tuple(DType(f"int{bits}", f"i{bits}", "int", bits) for bits in (8, 16, 32, 64))
UNSIGNED = tuple(DType(f"uint{bits}", f"u{bits}", "int", bits, False) for bits in (8, 16, 32, 64))
FLOATS = tuple(DType(f"float{bits}", f"f{bits}", "real", bits) for bits in (16, 32, 64))
COMPLEX64 = DType("complex64", "c64", "complex", 32)
COMPLEX128 = DType("complex128", "c128", "complex", 64)
FLOAT16, FLOAT32, FLOAT64 = FLOATS
INT64, UINT64 = SIGNED[-1], UNSIGNED[-1]
DOUBLED = {
    dtype: DType(f"doubled {dtype}", f"{dtype.suffix}x2", "real", dtype.bits, is_extended=True)
    for dtype in (FLOAT32, FLOAT64)
}
WIDE = DType("widened", "wide", "real", 64, is_extended=True)

ALL = (BOOL, *SIGNED, *UNSIGNED, *FLOATS, COMPLEX64, COMPLEX128)
BY_NAME = {dtype.name: dtype for dtype in ALL}
GROUPS = {"floats": FLOATS, "ints": SIGNED + UNSIGNED}


def in_order(dtypes: Iterable[DType]) -> tuple[DType, ...]:
    chosen = set(dtypes)
    return tuple(dtype for dtype in ALL if dtype in chosen)


def promote(dtypes: Iterable[DType]) -> DType:
    return _promote_set(frozenset(dtypes))


@cache
def _promote_set(dtypes: frozenset[DType]) -> DType:
    # Widest first: int8 and uint8 each fit float16, though their own promotion, int16, doesn't.
    result = BOOL
    for dtype in reversed(in_order(dtypes)):
        result = _promote_pair(result, dtype)
    return result


def _promote_pair(a: DType, b: DType) -> DType:
    low, high = sorted((a, b), key=lambda dtype: (dtype.rank, dtype.bits))
    if low is BOOL or low is high:
        return high
    if high.is_inexact:
        bits = max(high.bits, low.bits if low.is_inexact else min(64, 2 * low.bits))
        real = BY_NAME[f"float{bits}"]
        return real.complex if high.category == "complex" else real
    if low.signed == high.signed:
        return high
    signed, unsigned = (low, high) if low.signed else (high, low)
    bits = max(signed.bits, 2 * unsigned.bits)
    return BY_NAME[f"int{bits}"] if bits <= 64 else FLOAT64
