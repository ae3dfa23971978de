"""The length of a core axis: a polynomial in the op's dimensions, so that equal ones look equal."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

Monomial: TypeAlias = tuple[str, ...]  # sorted names; none for the constant term


@dataclass(frozen=True)
class Length:
    """Never constant: arithmetic gives an int where it can."""

    terms: tuple[tuple[Monomial, int], ...]

    @staticmethod
    def named(name: str) -> "Length":
        return Length((((name,), 1),))

    def __add__(self, other: "Size") -> "Size":
        return _collected([*self.terms, *terms_of(other)])

    def __mul__(self, other: "Size") -> "Size":
        pairs = ((a, b) for a in self.terms for b in terms_of(other))
        return _collected((tuple(sorted(a[0] + b[0])), a[1] * b[1]) for a, b in pairs)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Size":
        return self * -1

    def __sub__(self, other: "Size") -> "Size":
        return self + -other

    def __rsub__(self, other: "Size") -> "Size":
        return -self + other

    def __repr__(self) -> str:
        def spelt(names: Monomial, factor: int) -> str:
            factors = names if abs(factor) == 1 and names else (str(abs(factor)), *names)
            return f"{'-' if factor < 0 else '+'} {' * '.join(factors)}"

        return " ".join(spelt(*term) for term in self.terms).removeprefix("+ ")


Size: TypeAlias = Length | int
Shape: TypeAlias = tuple[Size, ...]


def terms_of(size: Size) -> tuple[tuple[Monomial, int], ...]:
    return size.terms if isinstance(size, Length) else (((), size),)


def _collected(terms: Iterable[tuple[Monomial, int]]) -> Size:
    totals: Counter[Monomial] = Counter()
    for names, factor in terms:
        totals[names] += factor
    kept = sorted(((n, f) for n, f in totals.items() if f), key=lambda t: (-len(t[0]), t[0]))
    return Length(tuple(kept)) if any(names for names, _ in kept) else totals[()]


def product(sizes: Iterable[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total = total * size
    return total


def substituted(size: Size, values: Mapping[str, Size]) -> Size:
    total: Size = 0
    for names, factor in terms_of(size):
        total = total + factor * product(values.get(name, Length.named(name)) for name in names)
    return total


def floor_divided(size: Size, divisor: int) -> Size | None:
    """None unless the quotient is a polynomial too."""
    if any(factor % divisor for names, factor in terms_of(size) if names):
        return None
    return _collected((names, factor // divisor) for names, factor in terms_of(size))


def solved(zero: Size, name: str) -> Size | None:
    """What the name must be for the polynomial to be 0, if that is a polynomial in the others."""
    holding = [term for term in terms_of(zero) if name in term[0]]
    if len(holding) != 1 or holding[0][0] != (name,) or abs(factor := holding[0][1]) != 1:
        return None
    return Length.named(name) - zero * factor


def broadcast(shapes: Iterable[Shape]) -> Shape | None:
    """None if they don't broadcast whatever the dimensions are."""
    found: Shape = ()
    for shape in shapes:
        rank = max(len(found), len(shape))
        pairs = list(zip(padded(found, rank), padded(shape, rank), strict=True))
        if any(a != b and 1 not in (a, b) for a, b in pairs):
            return None
        found = tuple(b if a == 1 else a for a, b in pairs)
    return found


def padded(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape
