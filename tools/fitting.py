"""Fitting a polynomial whose coefficients a floating-point type holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from mpmath import mp

Real: TypeAlias = Any  # mpmath's mpf, which has no stubs

NODES = 64  # Even, so that no node falls on the removable singularity at 0.


@dataclass(frozen=True)
class Format:
    """A floating-point type."""

    suffix: str
    c_type: str
    literal_suffix: str
    precision: int
    exponent_bits: int
    table_bits: int  # Two AVX-512 registers hold 2**table_bits values.

    def round(self, value: Real, spare_bits: int = 0) -> Real:
        with mp.workprec(self.precision - spare_bits):
            return +value

    def literal(self, value: Real) -> str:
        digits, exponent = float(value).hex().split("p")
        return f"{digits.rstrip('0').rstrip('.')}p{exponent}{self.literal_suffix}"


F32 = Format("f32", "float", "f", precision=24, exponent_bits=8, table_bits=5)
F64 = Format("f64", "double", "", precision=53, exponent_bits=11, table_bits=4)


@dataclass(frozen=True)
class Polynomial:
    """P(x) ~ target(x), where an error d in P is a relative error weight(x) * d in `formula`."""

    name: str
    formula: str
    target: Callable[[Real], Real]
    weight: Callable[[Real], Real]
    interval: tuple[Real, Real]
    terms: int


@dataclass(frozen=True)
class Constants:
    """A number, or a tuple of them, that a spec reads by name."""

    name: str
    meaning: str
    values: Real | Sequence[Real]


def fit(polynomial: Polynomial, fmt: Format) -> tuple[list[Real], Real]:
    """Return the rounded coefficients, constant term first, and their worst error at the nodes.

    Least squares at Chebyshev nodes comes within about a bit of minimax. Coefficients are rounded
    one at a time and the rest refitted, so that later ones absorb the rounding of earlier ones.
    """
    low, high = polynomial.interval
    cosines = [mp.cospi(mp.mpf(2 * i + 1) / (2 * NODES)) for i in range(NODES)]
    nodes = [(low + high) / 2 + (high - low) / 2 * cosine for cosine in cosines]
    weights = [polynomial.weight(x) for x in nodes]
    residual = [w * polynomial.target(x) for x, w in zip(nodes, weights, strict=True)]
    basis = [
        [w * x**power for x, w in zip(nodes, weights, strict=True)]
        for power in range(polynomial.terms)
    ]
    # The part of each power that the higher ones can't imitate decides its coefficient.
    distinct: list[list[Real]] = []
    for column in reversed(basis):
        for higher in distinct:
            share = mp.fdot(column, higher) / mp.fdot(higher, higher)
            column = [c - share * h for c, h in zip(column, higher, strict=True)]
        distinct.append(column)
    coefficients = []
    for column, own in zip(basis, reversed(distinct), strict=True):
        coefficient = fmt.round(mp.fdot(residual, own) / mp.fdot(own, own))
        residual = [r - coefficient * b for r, b in zip(residual, column, strict=True)]
        coefficients.append(coefficient)
    return coefficients, max(abs(r) for r in residual)
