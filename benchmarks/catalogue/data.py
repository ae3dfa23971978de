"""Data as it comes: what becomes of an op's usual values in each awkward kind."""

from collections.abc import Callable
from typing import Any, NamedTuple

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


class Hard(NamedTuple):
    """Inputs that only some ops find hard. `operands` takes usual values for the first."""

    ops: tuple[str, ...]
    is_complex: bool
    operands: Callable[[Any], tuple[Any, ...]]


def _summing_to(total: float) -> Hard:
    return Hard(("logaddexp",), False, lambda p: (np.log(p), np.log(total - p)))


HARD = {
    "log-probabilities that sum to 0.95": _summing_to(0.95),
    "log-probabilities that sum to 1": _summing_to(1),
    "a quotient of 1e9": Hard(("remainder", "fmod"), False, lambda x: (1e9 * x, x[::-1])),
    "a phase of 1e4": Hard(("exp", "exp2", "expm1"), True, lambda z: (z + 1e4j,)),
    "a base of 0": Hard(("pow",), True, lambda z: (0 * z, z)),
    "an exponent of 1e6": Hard(("pow",), True, lambda z: (z / abs(z), 1e6 + 0 * z)),
    "near 1000": Hard(("erf", "erfc"), True, lambda z: (z + 1000,)),
    "all NaN": Hard(("divide", "multiply"), True, lambda z: (np.nan * z, z)),
}


def changed(usual: Any, kind: str, random: Random) -> Any:
    if kind == "usual":
        return usual
    return KINDS[kind](usual, random).reshape(usual.shape).astype(usual.dtype)
