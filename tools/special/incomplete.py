"""The incomplete gamma and beta functions' quadrature rule, and Temme's expansion."""

from collections.abc import Iterator

from fitting import F64, Constants, Format, Real
from mpmath import mp

NODES = 32
TERMS = 30


def needs(fmt: Format) -> Iterator[Constants]:
    if fmt is F64:
        nodes, weights = zip(*map(_gauss_legendre, range(NODES // 2)), strict=True)
        meaning = f"The lower half of the {NODES} nodes of Gauss and Legendre, from 0 to 1"
        yield Constants("incomplete_nodes", meaning, nodes)
        yield Constants("incomplete_weights", "Their weights", weights)
        meaning = "The Taylor series of eta / (lambda - 1), from the first power of eta"
        yield Constants("gammainc_temme", meaning, _temme_series()[1:])


def _temme_series() -> tuple[Real, ...]:
    """With mu = lambda - 1, DLMF 8.12.1 gives mu mu' = eta (1 + mu)."""
    mu = [mp.zero, mp.one]
    for m in range(2, TERMS + 2):
        mu.append((mu[m - 1] - sum(j * mu[j] * mu[m + 1 - j] for j in range(2, m))) / (m + 1))
    series = [mp.one]
    for m in range(1, TERMS + 1):
        series.append(-sum(mu[j + 1] * series[m - j] for j in range(1, m + 1)))
    return tuple(series)


def _gauss_legendre(index: int) -> tuple[Real, Real]:
    """By Newton's method on the Legendre polynomial."""
    x = mp.cospi((index + mp.mpf(0.75)) / (NODES + 0.5))
    for _ in range(7):
        slope = NODES * (x * mp.legendre(NODES, x) - mp.legendre(NODES - 1, x)) / (x * x - 1)
        x -= mp.legendre(NODES, x) / slope
    return (1 - x) / 2, 1 / ((1 - x * x) * slope**2)
