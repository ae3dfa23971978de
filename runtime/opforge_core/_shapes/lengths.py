"""The shapes of results."""

import builtins
import math
import sys
from collections.abc import Sequence
from functools import reduce
from operator import gt, itemgetter
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from opforge_core import _C
from opforge_core._shapes.axes import Dims
from opforge_core._shapes.axes import axis as checked_axis


def unknown() -> None:
    """A length that depends on the values, so that the op can't run on `meta`."""


def broadcast(first: Dims, second: Dims) -> Dims:
    """The shape that both broadcast to."""
    if first == second:
        return first
    ndim = max(len(first), len(second))
    pairs = list(
        zip(*((1,) * (ndim - len(shape)) + shape for shape in (first, second)), strict=True)
    )
    if any(a != b and 1 not in (a, b) for a, b in pairs):
        raise ValueError(f"shapes {first} and {second} do not broadcast together")
    return tuple(b if a == 1 else a for a, b in pairs)


def broadcast_all(shapes: Sequence[Dims]) -> Dims:
    return reduce(broadcast, shapes, ())


def count(shape: Dims, axes: Dims | None) -> int:
    """The number of elements along these axes, or in all."""
    return math.prod(shape if axes is None else (shape[axis] for axis in axes))


def merged_last(shape: Dims, axes: Dims | None) -> Dims:
    """The shape with these axes, or all, merged into one that comes last."""
    kept = () if axes is None else (n for axis, n in enumerate(shape) if axis not in axes)
    return (*kept, count(shape, axes))


def non_negative(name: str, number: int) -> int:
    if number < 0:
        raise ValueError(f"{name} must not be negative, but is {number}")
    return number


def with_length(shape: Dims, axis: int, length: int) -> Dims:
    return (*shape[:axis], length, *shape[axis + 1 :])


def line(shape: Dims, axis: int | Dims | None) -> Dims:
    """The shape in which the positions along some axes, or all, broadcast against this one."""
    if isinstance(axis, tuple):
        return tuple(length if each in axis else 1 for each, length in enumerate(shape))
    return shape if axis is None else with_length((1,) * len(shape), axis, shape[axis])


def range(start: float, stop: float | None, step: float) -> Dims:
    """The shape of an evenly spaced sequence; without `stop`, from 0 up to `start`."""
    span = start if stop is None else stop - start
    if isinstance(span, complex) or isinstance(step, complex):
        raise TypeError("start, stop and step must be real")
    exact = hasattr(span, "__index__") and hasattr(step, "__index__")  # symbolic ones too
    if step == 0 or not (exact or math.isfinite(span / step)):
        raise ValueError("step must not be zero, and the range must be finite")
    length: Any = -(-span // step) if exact else math.ceil(span / step)
    return (max(0, length),)


def progression(
    start: float, stop: float | None, step: float, dtype: DTypeLike
) -> tuple[int, float, float, bool]:
    """A range's length, first term and step; and whether those are integers, which may wrap."""
    (length,), first = range(start, stop, step), 0 if stop is None else start
    if (first, step) == (0, 1) and dtype == np.int64:  # they fit, so a symbolic length stays so
        return length, 0, 1, True
    if np.dtype(dtype).kind in "iu":
        ends = [int(first), int(first + (length - 1) * step)] if length else []
        np.array(ends, dtype)  # raises OverflowError if they don't fit
        if isinstance(first, int) and isinstance(step, int):
            return length, (first + 2**63) % 2**64 - 2**63, (step + 2**63) % 2**64 - 2**63, True
    return length, float(first), float(step), False


def parts(number: complex) -> tuple[float, float]:
    """The real and imaginary parts of a Python number."""
    return float(number.real), float(number.imag)


def unpacked(values: Any, count: int) -> tuple[Any, ...]:
    """A tuple of so many items. `rows, columns = x.shape` calls this."""
    if not isinstance(values, tuple) or len(values) != count:
        raise ValueError(f"cannot unpack {values!r} into {count} names")
    return values


def concatenated(shapes: Sequence[Dims], axis: int | None) -> Dims:
    if axis is None:
        return (sum(map(math.prod, shapes)),)
    first, axis = shapes[0], checked_axis(axis, len(shapes[0]))
    for shape in shapes:
        if len(shape) != len(first) or with_length(shape, axis, first[axis]) != first:
            raise ValueError(f"shapes {first} and {shape} differ other than on axis {axis}")
    return with_length(first, axis, sum(map(itemgetter(axis), shapes)))


def same(shapes: Sequence[Dims]) -> Dims:
    """The shape that they all have."""
    if others := [shape for shape in shapes if shape != shapes[0]]:
        raise ValueError(f"shapes {shapes[0]} and {min(others)} differ")
    return shapes[0]


def tiling(shape: Dims, repetitions: Dims) -> tuple[Dims, Dims, Dims]:
    """The shape with a new axis before each; with those repeated; and with each pair merged."""
    ndim = max(len(shape), len(repetitions))
    padded = ((1,) * (ndim - len(each)) + each for each in (repetitions, shape))
    pairs = [(non_negative("a repetition", times), n) for times, n in zip(*padded, strict=True)]
    spaced = tuple(length for _, n in pairs for length in (1, n))
    return spaced, sum(pairs, ()), tuple(map(math.prod, pairs))


def repeated(shape: Dims, axis: int | None, repeats: Dims) -> Dims:
    length = count(shape, None) if axis is None else shape[axis]
    if len(repeats) not in (1, length):
        raise ValueError(f"got {len(repeats)} repeats for {length} elements")
    if (total := _C.total_count(repeats)) < 0:  # one is negative, huge or symbolic
        non_negative("a repeat", min(repeats))
        total = sum(repeats)
    total *= 1 if len(repeats) == length else length
    result = (total,) if axis is None else with_length(shape, axis, total)
    if math.prod(filter(None, result)) > sys.maxsize:
        raise ValueError(f"a result of shape {result} is too large")
    return result


def grid(shapes: Sequence[Dims], swaps: bool, position: int) -> tuple[Dims, Dims]:
    """The shape of one vector within a coordinate grid, and the grid's."""
    if any(len(shape) != 1 for shape in shapes):
        raise ValueError(f"needs tensors with 1 axis, not the shapes {tuple(shapes)}")
    order = list(builtins.range(len(shapes)))
    order[:2] = order[1::-1] if swaps else order[:2]
    whole = tuple(shapes[each][0] for each in order)
    return line(whole, order[position]), whole


def gathered(shape: Dims, indices: Dims, axis: int) -> Dims:
    """Of indices along an axis, which broadcast against the tensor on the others."""
    if len(shape) != len(indices):
        raise ValueError(f"indices of shape {indices} need the {len(shape)} axes of shape {shape}")
    return broadcast(with_length(shape, axis, 1), indices)


def scattered(shape: Dims, indices: Dims, values: Dims, axis: int) -> Dims:
    """`shape`, once the indices are seen to fit within it and within the values."""
    limits = with_length(shape, axis, indices[axis] if indices[axis:] else 0), values
    for limit in limits:
        if len(limit) != len(indices) or any(map(gt, indices, limit)):
            raise ValueError(
                f"indices of shape {indices} must lie within the values' shape {values}, and on "
                f"the axes other than {axis} within the target's shape {shape}"
            )
    return shape


def searched(ordered: Dims, sorter: Dims, queries: Dims) -> Dims:
    if len(ordered) != 1 or sorter != ordered:
        raise ValueError(f"needs a 1-d tensor, and a sorter of its shape; got {ordered}, {sorter}")
    return queries
