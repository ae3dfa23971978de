"""Telling `array + tensor`, which gives a tensor, from `np.add(array, tensor)`, which doesn't.

NumPy passes on both as the same call of `__array_ufunc__`. But an operator first looks that method
up to see whether it must give way, and then its ufunc looks it up again. So two look-ups from one
instruction mean an operator.
"""

import sys
import threading
from collections.abc import Callable
from typing import Any


class _LastLookup(threading.local):
    place: tuple[int, int] | None = None  # a frame, and the instruction in it
    is_repeated = False


_last = _LastLookup()


class NotingLookups:
    """A method whose look-ups `is_from_operator` can see."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        caller = sys._getframe().f_back
        place = (id(caller), caller.f_lasti if caller else -1)
        _last.is_repeated, _last.place = place == _last.place, place
        return self._method.__get__(instance, owner)


def is_from_operator() -> bool:
    """To be asked once, at the start of each call of the method."""
    _last.place = None
    return _last.is_repeated
