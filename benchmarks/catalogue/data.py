"""Data as it comes: what becomes of an op's usual values in each awkward kind."""

from collections.abc import Callable
from typing import Any

import numpy as np

Random = np.random.Generator
Change = Callable[[Any, Random], Any]


def _some(value: float, share: float) -> Change:
    return lambda usual, random: np.where(random.random(usual.shape) < share, value, usual)


def _scaled(power: float) -> Change:
    """By a power of the largest number. Past a half, squares overflow or underflow."""
    return lambda usual, _: usual * float(np.finfo(usual.dtype).max) ** power


KINDS: dict[str, Change] = {
    "signed": lambda usual, random: usual * random.normal(0, 4, usual.shape),
    "half zeros": _some(0, 0.5),
    "ties": lambda usual, _: np.round(4 * usual) / 4,
    "a tenth NaN": _some(np.nan, 0.1),
    "a tenth -inf": _some(-np.inf, 0.1),
    "tiny values": _scaled(-0.52),
    "huge values": _scaled(0.52),
    "near 1e9": lambda usual, _: usual * 1e9,
    "log-probabilities": lambda usual, random: np.log(
        random.dirichlet([0.3] * 8, usual.size)[:, 0]
    ),
}


def changed(usual: Any, kind: str, random: Random) -> Any:
    if kind == "usual":
        return usual
    return KINDS[kind](usual, random).reshape(usual.shape).astype(usual.dtype)
