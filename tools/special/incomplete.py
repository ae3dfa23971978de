"""The quadrature rule of the incomplete gamma and beta functions."""

from collections.abc import Iterator

from fitting import F64, Constants, Format, Real
from mpmath import mp

NODES = 32


def needs(fmt: Format) -> Iterator[Constants]:
    if fmt is F64:
        nodes, weights = zip(*map(_gauss_legendre, range(NODES // 2)), strict=True)
        meaning = f"The lower half of the {NODES} nodes of Gauss and Legendre, from 0 to 1"
        yield Constants("incomplete_nodes", meaning, nodes)
        yield Constants("incomplete_weights", "Their weights", weights)


def _gauss_legendre(index: int) -> tuple[Real, Real]:
    """By Newton's method on the Legendre polynomial."""
    x = mp.cospi((index + mp.mpf(0.75)) / (NODES + 0.5))
    for _ in range(7):
        slope = NODES * (x * mp.legendre(NODES, x) - mp.legendre(NODES - 1, x)) / (x * x - 1)
        x -= mp.legendre(NODES, x) / slope
    return (1 - x) / 2, 1 / ((1 - x * x) * slope**2)
