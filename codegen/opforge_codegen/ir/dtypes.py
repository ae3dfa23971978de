"""The table of dtypes, and NumPy 2's promotion between them. The runtime's are made from these."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache, cached_property
from typing import Literal, TypeAlias

Category: TypeAlias = Literal["bool", "int", "real", "complex"]
CATEGORIES: tuple[Category, ...] = ("bool", "int", "real", "complex")


class Rank(IntEnum):
    """A category's place in that order. A value converts to a higher one, never to a lower."""

    BOOL = 0
    INT = 1
    REAL = 2
    COMPLEX = 3


@dataclass(frozen=True, eq=False)
class DType:
    """The bits of a complex dtype are those of one part."""

    name: str
    suffix: str
    category: Category
    signed: bool
    exponent_bits: int
    mantissa_bits: int  # as stored: without the sign, or a float's leading one
    computes_in: str = ""  # a wider dtype, from which a result is rounded once at the end
    package: str = ""  # that adds it to NumPy, if it is foreign
    is_extended: bool = False  # more precise than any tensor, and only within a kernel

    def __str__(self) -> str:
        return self.name

    @cached_property
    def rank(self) -> int:
        return CATEGORIES.index(self.category)

    @cached_property
    def bits(self) -> int:
        return max(8, self.signed + self.exponent_bits + self.mantissa_bits)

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
        return BY_NAME[self.computes_in] if self.computes_in else self

    @cached_property
    def limits(self) -> dict[str, float]:
        """Of an inexact dtype."""
        eps, top = 2.0**-self.mantissa_bits, (1 << self.exponent_bits - 1) - 1
        return {"eps": eps, "tiny": 2.0 ** (1 - top), "huge": (2 - eps) * 2.0**top}

    def holds(self, integer: int) -> bool:
        low = -(1 << self.bits - 1) if self.signed else 0
        return low <= integer < low + (1 << self.bits)


# By category, and within one no dtype comes before a narrower one that it holds.
ALL = (
    DType("bool", "b", "bool", False, 0, 1),
    DType("int8", "i8", "int", True, 0, 7),
    DType("int16", "i16", "int", True, 0, 15),
    DType("int32", "i32", "int", True, 0, 31),
    DType("int64", "i64", "int", True, 0, 63),
    DType("uint8", "u8", "int", False, 0, 8),
    DType("uint16", "u16", "int", False, 0, 16),
    DType("uint32", "u32", "int", False, 0, 32),
    DType("uint64", "u64", "int", False, 0, 64),
    DType("float16", "f16", "real", True, 5, 10, computes_in="float32"),
    DType("bfloat16", "bf16", "real", True, 8, 7, computes_in="float32", package="ml_dtypes"),
    DType("float32", "f32", "real", True, 8, 23),
    DType("float64", "f64", "real", True, 11, 52),
    DType("complex64", "c64", "complex", True, 8, 23),
    DType("complex128", "c128", "complex", True, 11, 52),
)
BY_NAME = {dtype.name: dtype for dtype in ALL}

SIGNED = tuple(dtype for dtype in ALL if dtype.category == "int" and dtype.signed)
UNSIGNED = tuple(dtype for dtype in ALL if dtype.category == "int" and not dtype.signed)
FLOATS = tuple(dtype for dtype in ALL if dtype.category == "real")
COMPLEXES = tuple(dtype for dtype in ALL if dtype.category == "complex")
HALVES = tuple(dtype for dtype in ALL if dtype.computes_in)
GROUPS = {"floats": FLOATS, "ints": SIGNED + UNSIGNED}

BOOL, INT64, UINT64 = BY_NAME["bool"], BY_NAME["int64"], BY_NAME["uint64"]
FLOAT16, FLOAT32, FLOAT64 = BY_NAME["float16"], BY_NAME["float32"], BY_NAME["float64"]
COMPLEX64, COMPLEX128 = BY_NAME["complex64"], BY_NAME["complex128"]
PYTHON_SCALARS = (BOOL, INT64, FLOAT64, COMPLEX128)  # the dtype that each has alone, by rank

DOUBLED = {
    dtype: replace(dtype, name=f"doubled {dtype}", suffix=f"{dtype.suffix}x2", is_extended=True)
    for dtype in (FLOAT32, FLOAT64)
}
WIDE = replace(FLOAT64, name="widened", suffix="wide", is_extended=True)


def named(name: str) -> tuple[DType, ...]:
    """A group's members, or one dtype."""
    return GROUPS.get(name) or (BY_NAME[name],)


def in_order(dtypes: Iterable[DType]) -> tuple[DType, ...]:
    chosen = set(dtypes)
    return tuple(dtype for dtype in ALL if dtype in chosen)


def promote(dtypes: Iterable[DType]) -> DType:
    return _promote_set(frozenset(dtypes))


@cache
def _promote_set(dtypes: frozenset[DType]) -> DType:
    """The narrowest dtype that holds all their values, or failing that the most precise."""
    widest = COMPLEX128 if any(dtype.category == "complex" for dtype in dtypes) else FLOAT64
    holders = (wide for wide in ALL if all(_fits(dtype, wide) for dtype in in_order(dtypes)))
    return min(holders, key=lambda dtype: (dtype.rank, dtype.bits), default=widest)


def _fits(narrow: DType, wide: DType) -> bool:
    return (
        narrow.rank <= wide.rank
        and narrow.signed <= wide.signed
        and narrow.exponent_bits <= wide.exponent_bits
        and narrow.mantissa_bits <= wide.mantissa_bits + wide.is_inexact
    )


def promote_with_scalar(dtype: DType, scalar: DType) -> DType:
    """A Python scalar can raise the category, but not a float's precision."""
    if scalar.rank <= dtype.rank:
        return dtype
    return dtype.complex if dtype.is_inexact else scalar


def casts_same_kind(source: DType, target: DType) -> bool:
    """Whether a result may be stored in the target, as under NumPy's rule of that name."""
    return source.rank <= target.rank and source.signed <= target.signed
