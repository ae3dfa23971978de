"""Random numbers, on Python's integers and mpmath's numbers."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import mpmath
import numpy as np

_WORD, _ALL = 2**32, 2**64
_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)


def _signed(number: int, size: int = _ALL) -> int:
    return (number + size // 2) % size - size // 2


@lru_cache(maxsize=4096)  # differences ask again for each argument that they move
def random_bits(key: int, position: int) -> int:
    schedule = [*divmod(int(key) % _ALL, _WORD)]
    schedule.append(0x1BD11BDA ^ schedule[0] ^ schedule[1])
    a, b = divmod(int(position) % _ALL, _WORD)
    for step in range(21):
        if step % 4 == 0:
            turn = step // 4
            a = (a + schedule[turn % 3]) % _WORD
            b = (b + schedule[(turn + 1) % 3] + turn) % _WORD
        if step < 20:
            a = (a + b) % _WORD
            b = a ^ sum(divmod(b << _ROTATIONS[step % 8], _WORD))
    return _signed(a * _WORD + b)


def uniform(bits: int, step: Any) -> Any:
    digits = 1 - mpmath.frexp(step)[1]
    return mpmath.ldexp(int(bits) % _ALL * 2 ** max(digits, 0) // _ALL, -digits)


def normal(bits: int, more: int, scale: Any) -> Any:
    size, turn = divmod(int(bits) % _ALL, 2**24)
    less, further = (_signed(word, _WORD) for word in divmod(int(more), _WORD))
    chance = mpmath.ldexp(size * _WORD + _WORD // 2 - less, -72)
    turns = mpmath.ldexp(_signed(turn, 2**24) * _WORD + _WORD // 2 + further, -56)
    return scale * mpmath.sqrt(-2 * mpmath.log(chance)) * mpmath.sinpi(turns)


def scaled_bits(first: int, second: int, span: int) -> int:
    fraction = int(first) % _ALL * _ALL + int(second) % _ALL
    return _signed(fraction * (int(span) % _ALL or _ALL) // _ALL**2)


def _row(element: Callable[[int, int], Any], key: int, n: int, start: int) -> Any:
    """`element` gets the bits at a position, and those at its complement."""
    key, positions = int(key), range(int(start), int(start) + int(n))
    return np.array([element(random_bits(key, i), random_bits(key, ~i)) for i in positions], object)


def random_row(key: int, n: int, start: int = 0) -> Any:
    return _row(lambda bits, _: bits, key, n, start)


def rand(key: int, step: Any, n: int, start: int = 0) -> Any:
    return _row(lambda bits, _: uniform(bits, np.asarray(step).item()), key, n, start)


def randn(key: int, scale: Any, n: int, start: int = 0) -> Any:
    return _row(lambda bits, more: normal(bits, more, scale), key, n, start)


def narrow_randn(key: int, scale: Any, n: int, start: int = 0) -> Any:
    return _row(lambda bits, _: normal(bits, 0, scale), key, n, start)


def randint(key: int, low: int, span: int, n: int, start: int = 0) -> Any:
    return _row(lambda bits, more: _signed(int(low) + scaled_bits(bits, more, span)), key, n, start)


def narrow_randint(key: int, low: int, span: int, n: int, start: int = 0) -> Any:
    return _row(lambda bits, _: _signed(int(low) + scaled_bits(bits, 0, span)), key, n, start)


def masked(x: Any, noise: Any, p: Any, scale: Any) -> Any:
    return x * (scale if noise >= p else 0)


def dropout(x: Any, key: Any, p: Any = 0.5) -> Any:
    is_kept = [random_bits(int(key), i) % _ALL >= p * _ALL for i in range(x.size)]
    factors = [1 / (1 - mpmath.mpf(p)) if each else 0 for each in is_kept]
    return x * np.array(factors, object).reshape(x.shape)


def ranking(bits: Any) -> Any:
    return np.array(sorted(range(len(bits)), key=bits.__getitem__), object)
