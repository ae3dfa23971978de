"""The order in which threads take elements, as a kernel's table states it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from opforge_core._devices.interface import View

WARP = 32


class Axis(NamedTuple):
    length: int
    strides: tuple[int, ...]  # one for each cursor


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def block_size(work: int, most: int) -> int:
    """Whole warps, but no more than there is work for."""
    return min(most, max(WARP, power_of_two(work)))


def axes_of(views: Sequence[View], chosen: Iterable[int]) -> list[Axis]:
    return [Axis(views[0].shape[a], tuple([view.strides[a] for view in views])) for a in chosen]


def nearness(axis: Axis) -> int:
    """Less for an axis along which the first cursor that moves takes a shorter step."""
    return next((abs(stride) for stride in axis.strides if stride), 0)


def merged(axes: Iterable[Axis], cursors: int) -> list[Axis]:
    """At least one. Both lists have the innermost first."""
    found: list[Axis] = []
    for axis in axes:
        if found and axis.strides == tuple([s * found[-1].length for s in found[-1].strides]):
            found[-1] = Axis(found[-1].length * axis.length, found[-1].strides)
        elif axis.length != 1:
            found.append(axis)
    return found or [Axis(1, (0,) * cursors)]


def in_groups(axes: Sequence[Axis], width: int) -> list[Axis]:
    """The innermost axis taken `width` at a time, with a new last cursor for the place along it."""
    (length, strides), *outer = axes
    inner = Axis(ceil_div(length, width), (*(stride * width for stride in strides), width))
    return [inner, *(Axis(axis.length, (*axis.strides, 0)) for axis in outer)]


def wide_mask(views: Sequence[View], inner: Axis, outer: Sequence[Axis], width: int) -> int:
    """A bit for each view whose groups are all contiguous and aligned. Buffers are aligned."""
    mask = 0
    for i, view in enumerate(views):
        starts = [view.offset, *(axis.strides[i] for axis in outer)]
        is_aligned = not any(start % (width * view.dtype.itemsize) for start in starts)
        mask |= (is_aligned and inner.strides[i] == view.dtype.itemsize) << i
    return mask


def words_of(axes: Sequence[Axis]) -> list[int]:
    return [len(axes), *(word for axis in axes for word in (axis.length, *axis.strides))]
