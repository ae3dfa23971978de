"""The shapes that the layout primitives give, in arithmetic that symbolic lengths support."""

import math
from typing import Any

import numpy as np

from opforge_core import _shapes
from opforge_core._faces.steps.lengths import Dims, Lengths


def view_shape(primitive: str, shape: Dims, arguments: tuple[Any, ...], lengths: Lengths) -> Dims:
    """A mistake raises, but it is for the runtime to explain."""
    first = arguments[0]
    if primitive == "reshape":
        return _reshaped(shape, first)
    if primitive == "index":
        return _indexed(shape, first)
    if primitive == "permute":
        _require(sorted(first) == list(range(len(shape))))
        return tuple(shape[axis] for axis in first)
    if primitive == "broadcast":
        _require(all(n >= 0 for n in first) and lengths.broadcast(first, shape) == tuple(first))
        return tuple(first)
    if primitive == "windows":
        return _shapes.windowed(shape, *arguments)
    *batch, rows, columns = shape
    return (*batch, max(0, min(rows + min(first, 0), columns - max(first, 0))))


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError


def _reshaped(old: Dims, new: Dims) -> Dims:
    size, stated = math.prod(old), [n for n in new if n >= 0]
    if len(stated) == len(new) - 1 and -1 in new:
        _require(math.prod(stated) > 0)
        new = tuple(n if n >= 0 else size // math.prod(stated) for n in new)
    _require(all(n >= 0 for n in new) and math.prod(new) == size)
    return tuple(new)


def whole_key(key: tuple[Any, ...], ndim: int) -> list[Any]:
    """A key without arrays, with an item for each axis in place of `...`."""
    places = [i for i, item in enumerate(key) if item is ...]
    rest = ndim - sum(item is not None and item is not ... for item in key)
    _require(rest >= 0 and len(places) <= 1)
    place = places[0] if places else len(key)
    return [*key[:place], *[slice(None)] * rest, *key[place + 1 :]]


def _indexed(shape: Dims, key: tuple[Any, ...]) -> Dims:
    if any(isinstance(item, np.ndarray) for item in key):
        return _shapes.indexed(shape, key)
    axes, kept = iter(shape), []
    for item in whole_key(key, len(shape)):
        if item is None:
            kept.append(1)
        elif isinstance(item, slice):
            kept.append(sliced(next(axes), item)[1])
        else:
            length = next(axes)
            _require(-length <= item < length)
    return tuple(kept)


def sliced(length: int, part: slice) -> tuple[int, int]:
    """The first position that a slice takes, and how many."""
    step = 1 if part.step is None else part.step
    _require(step != 0)
    low, high = (0, length) if step > 0 else (-1, length - 1)

    def clamped(end: int | None, default: int) -> int:
        if end is None:
            return default
        return max(end + length, low) if end < 0 else min(end, high)

    start = clamped(part.start, low if step > 0 else high)
    stop = clamped(part.stop, high if step > 0 else low)
    span, stride = (stop - start, step) if step > 0 else (start - stop, -step)
    return start, max(0, span if stride == 1 else (span + stride - 1) // stride)
