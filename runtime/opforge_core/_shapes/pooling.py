"""The windows of pooling; and for a plug-in, the rounds of kernels that work on planes.

The first round pools the last two axes. Each later one pools the axis before those that are
done, which it sees as one. So the first of equal elements, in C order, is the one that remains.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from opforge_core._dtypes import kind_of
from opforge_core._shapes.axes import Dims
from opforge_core._shapes.windows import one_for_each


class Round(NamedTuple):
    planes: Dims  # the shape in which it takes its input
    flat_planes: Dims  # that with the last two axes as one
    flat_results: Dims
    pooled_before: int  # the elements of x that one row of a plane stands for; 0 in the first round
    kernel: str  # sliding, adaptive; or whole, where one window is the plane
    settings: Dims


Plan = tuple[Dims, tuple[Round, ...], int]  # the result's shape, the rounds, the first pooled axis


class _Axis(NamedTuple):
    length: int
    windows: int
    size: int = 1
    step: int = 1
    before: int = 0
    after: int = 0
    dilation: int = 1
    is_even: bool = True  # or else its windows differ in size

    @property
    def is_whole(self) -> bool:
        return (
            self.size == self.length
            and self.windows == 1
            and self.before == 0
            and self.dilation == 1
        )


def is_floating(dtype: Any) -> bool:
    return kind_of(dtype) == "f"


def _spatial(shape: Dims, name: str, sizes: tuple[Any, ...]) -> Dims:
    if not 1 <= len(sizes) <= len(shape):
        raise ValueError(f"{name} {sizes} must have a length for one or more axes of shape {shape}")
    if any(length == 0 for length in shape[-len(sizes) :]):
        raise ValueError(f"shape {shape} is empty along an axis that is pooled")
    return shape[-len(sizes) :]


def _kernel(down: _Axis, across: _Axis) -> tuple[str, Dims]:
    if down.is_whole and across.is_whole:
        return "whole", ()
    if not (down.is_even and across.is_even):
        return "adaptive", (down.windows, across.windows)
    sizes, steps = (down.size, across.size), (down.step, across.step)
    widths = down.before, down.after, across.before, across.after
    return "sliding", (*sizes, *steps, *widths, down.dilation, across.dilation)


def _rounds(shape: Dims, axes: Sequence[_Axis]) -> Plan:
    batch, (*waiting, across) = shape[: -len(axes)], axes
    waiting = waiting or [_Axis(1, 1)]
    rounds, pooled_before = [], 0
    while waiting:
        down = waiting.pop()
        outer = (*batch, *(axis.length for axis in waiting))
        size, count = down.length * across.length, down.windows * across.windows
        shapes = (*outer, down.length, across.length), (*outer, size), (*outer, count)
        rounds.append(Round(*shapes, pooled_before, *_kernel(down, across)))
        across, pooled_before = _Axis(count, count), down.length * (pooled_before or across.length)
    return (*batch, *(axis.windows for axis in axes)), tuple(rounds), len(batch)


def _sliding(length: int, size: int, step: int, padding: int, gap: int, ceil_mode: bool) -> _Axis:
    if padding > size // 2:
        raise ValueError(f"padding must be at most half the kernel's size {size}, not {padding}")
    span = (size - 1) * gap + 1
    windows = (length + 2 * padding - span + (step - 1 if ceil_mode else 0)) // step + 1
    if ceil_mode and (windows - 1) * step >= length + padding:  # the last must start in x
        windows -= 1
    if windows < 1:
        raise ValueError(
            f"a window spans {span} elements, but a padded axis has {length + 2 * padding}"
        )
    if length < gap:
        for start in range(-padding, min(0, windows * step - padding), step):
            if start % gap >= length:
                raise ValueError(f"with a dilation of {gap}, a window holds nothing but padding")
    after = max(0, (windows - 1) * step + span - length - padding)
    return _Axis(length, windows, size, step, padding, after, gap)


def _slid(
    shape: Dims,
    kernel_size: Dims,
    stride: Dims | None,
    padding: Dims,
    dilation: Dims | int,
    ceil_mode: bool,
) -> list[_Axis]:
    lengths, rank = _spatial(shape, "kernel_size", kernel_size), len(kernel_size)
    settings = zip(
        lengths,
        one_for_each("kernel_size", kernel_size, rank, 1),
        one_for_each("stride", stride or kernel_size, rank, 1),
        one_for_each("padding", padding, rank, 0),
        one_for_each("dilation", dilation, rank, 1),
        strict=True,
    )
    return [_sliding(*each, ceil_mode) for each in settings]


def pooled(
    shape: Dims,
    kernel_size: Dims,
    stride: Dims | None,
    padding: Dims,
    dilation: Dims | int,
    ceil_mode: bool,
) -> Plan:
    return _rounds(shape, _slid(shape, kernel_size, stride, padding, dilation, ceil_mode))


def _shared_out(length: int, windows: int) -> _Axis:
    size = length // windows
    return _Axis(length, windows, size, size, is_even=length % windows == 0)


def _covering(shape: Dims, output_size: Any) -> list[_Axis]:
    sizes = output_size if isinstance(output_size, tuple) else (output_size,)
    if not all(n is None or (hasattr(n, "__index__") and type(n) is not bool) for n in sizes):
        raise TypeError(f"output_size must hold ints or None, not {output_size!r}")
    lengths = _spatial(shape, "output_size", sizes)
    counts = tuple(length if n is None else n for length, n in zip(lengths, sizes, strict=True))
    one_for_each("output_size", counts, len(counts), 1)
    return list(map(_shared_out, lengths, counts))


def adapted(shape: Dims, output_size: Any) -> Plan:
    """As `pooled`, for so many windows that cover each axis."""
    return _rounds(shape, _covering(shape, output_size))


@lru_cache(256)
def axes_for_routines(shape: Dims, windows: Any, counts_padding: bool) -> tuple[Dims, ...]:
    """The Axis of src/images/pooling.c. `windows` are the settings of `pooled` or `adapted`."""
    return tuple(
        (
            axis.length,
            axis.windows,
            axis.size if axis.is_even else 0,
            axis.step if axis.is_even and axis.windows > 1 else 1,
            axis.before,
            axis.dilation if axis.size > 1 else 1,
            axis.before if counts_padding else 0,
        )
        for axis in (_slid if windows[1:] else _covering)(shape, *windows)
    )
