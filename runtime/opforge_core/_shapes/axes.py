"""Axes and their permutations. `None` for axes means all of them."""

import math
from functools import lru_cache
from operator import itemgetter

from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

Dims = tuple[int, ...]


def axis(value: int, ndim: int) -> int:
    """The axis, checked and made non-negative."""
    return normalize_axis_index(value, ndim)


def only_axis(value: int | None, ndim: int) -> int:
    """For an axis that may be left out where there is just one."""
    if value is None and ndim != 1:
        raise ValueError(f"needs an axis for a tensor with {ndim} axes")
    return value or 0


@lru_cache(maxsize=256)
def inverse(axes: Dims) -> Dims:
    """The permutation that undoes this one."""
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


def last_two_swapped(ndim: int) -> Dims:
    if ndim < 2:
        raise ValueError(f"needs a tensor with at least 2 axes, not {ndim}")
    return (*range(ndim - 2), ndim - 1, ndim - 2)


def moved_last(ndim: int, axes: Dims | None) -> Dims:
    """The permutation that puts these axes, or all, after the others."""
    return tuple(sorted(range(ndim), key=lambda axis: axes is None or axis in axes))


def moved(ndim: int, source: Dims, destination: Dims) -> Dims:
    """The permutation that takes each source axis to its destination."""
    if len(source) != len(destination):
        raise ValueError(f"source {source} and destination {destination} differ in length")
    placed = dict(zip(destination, source, strict=True))
    others = (each for each in range(ndim) if each not in source)
    return tuple(placed[each] if each in placed else next(others) for each in range(ndim))


def negated(numbers: Dims) -> Dims:
    return tuple(-number for number in numbers)


def inserted(shape: Dims, axes: Dims, length: int) -> Dims:
    """The shape with new axes of this length, at these places of the result."""
    ndim = len(shape) + len(axes)
    places, lengths = normalize_axis_tuple(axes, ndim), iter(shape)
    return tuple(length if each in places else next(lengths) for each in range(ndim))


def squeezed(shape: Dims, axes: Dims) -> Dims:
    """The shape without these axes, each of which has length 1."""
    if longer := [each for each in axes if shape[each] != 1]:
        raise ValueError(f"axis {longer[0]} of shape {shape} does not have length 1")
    return tuple(length for each, length in enumerate(shape) if each not in axes)


def rolled(shape: Dims, shift: Dims, axes: Dims | None) -> Dims:
    """The shape, once there is seen to be one shift, or one for each axis."""
    count = 1 if axes is None else len([axis(each, len(shape)) for each in axes])
    if len(shift) not in (1, count):
        raise ValueError(f"got {len(shift)} shifts for {count} axes")
    return shape


def cuts(shape: Dims, shift: Dims, axes: Dims | None) -> tuple[tuple[int, int], ...]:
    """Each axis that a roll changes, and where it is cut. Without axes, of the flattened shape."""
    rolled(shape, shift, axes)
    lengths = (math.prod(shape),) if axes is None else shape
    found: dict[int, int] = {}
    for number, each in enumerate((0,) if axes is None else axes):
        along = each % len(lengths)
        found[along] = (found.get(along, 0) - shift[number % len(shift)]) % (lengths[along] or 1)
    return tuple(filter(itemgetter(1), found.items()))
