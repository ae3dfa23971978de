"""`x[key]` on a block of numbers. An index out of range gives an element with no value, which a
branch that isn't taken drops."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from opforge_testing.description import Array
from opforge_testing.oracles import numbers


@dataclass
class _Outside:
    value: Any  # of an element beyond the end
    is_read: bool = False


_outside: ContextVar[_Outside | None] = ContextVar("outside", default=None)


def subscript(array: Array, key: Any) -> Array:
    items = list(key) if isinstance(key, tuple) else [key]
    if not any(item is Ellipsis for item in items):
        items.append(Ellipsis)  # so that one element is an array too
    skipped = array.ndim - sum(item is not None and item is not Ellipsis for item in items)
    axis = 0
    for place, item in enumerate(items):
        if isinstance(item, np.ndarray | int):
            array, items[place] = _padded(array, axis, np.asarray(item, object))
        axis += skipped if item is Ellipsis else item is not None
    return np.asarray(array[tuple(items)], object)


def _padded(array: Array, axis: int, index: Array) -> tuple[Array, Array]:
    """Two more places along the axis: for an index out of range, and for one with no value."""
    length, outside = array.shape[axis], _outside.get() or _Outside(None)
    places = [
        length + 1 if i is None else i % length if -length <= i < length else length
        for i in index.flat
    ]
    if max(places, default=-1) >= length:
        outside.is_read |= length in places
        shape = (*array.shape[:axis], 1, *array.shape[axis + 1 :])
        ends = [np.full(shape, value, object) for value in (outside.value, None)]
        array = np.concatenate([array, *ends], axis)
    return array, np.array(places, np.intp).reshape(index.shape)


def is_out_of_range(evaluate: Callable[[], list[Any]]) -> bool | None:
    """Whether an element beyond an end reaches the outputs. None if their other gaps hide that."""

    def gaps(outside: _Outside) -> int:
        token = _outside.set(outside)
        try:
            return sum(number is None for number in evaluate())
        finally:
            _outside.reset(token)

    count = gaps(outside := _Outside(None))
    if not (count and outside.is_read):
        return False
    return gaps(_Outside(numbers.to_number(0.625))) < count or None
