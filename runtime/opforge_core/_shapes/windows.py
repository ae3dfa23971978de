"""Sliding windows and padding."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from opforge_core._shapes.axes import Dims, inverse
from opforge_core._shapes.axes import axis as checked_axis
from opforge_core._shapes.keys import Key
from opforge_core._shapes.lengths import with_length


class Window(NamedTuple):
    """Element `j` of window `i` lies at `i * step + j * dilation` along the axis."""

    axis: int
    size: int
    step: int
    dilation: int
    positions: int  # the number of windows
    length: int  # of the axis that it slides along

    @property
    def overlaps(self) -> bool:
        unit = math.gcd(self.step, self.dilation)
        return self.dilation // unit < self.positions and self.step // unit < self.size


def per_axis(name: str, given: Any, count: int) -> tuple[Any, ...]:
    """A single value stands for all `count` axes."""
    values = tuple(given) if isinstance(given, Sequence) else (given,)
    if len(values) not in (1, count):
        raise ValueError(f"{name} must have one value or {count}, one for each axis: {values}")
    return values if len(values) == count else values * count


def one_for_each(name: str, given: Dims | int, count: int, least: int) -> Dims:
    values = per_axis(name, given, count)
    for value in values:
        if value < least:
            raise ValueError(f"{name} must be at least {least}, but is {value}")
    return values


def sliding(
    shape: Dims,
    sizes: Dims | int,
    axes: Dims | int | None,
    steps: Dims | int,
    dilations: Dims | int,
) -> list[Window]:
    """An axis that is repeated has windows over the earlier ones' positions."""
    sizes = sizes if isinstance(sizes, tuple) else (sizes,)
    if axes is None and len(sizes) != len(shape):
        raise ValueError(f"without an axis, the window {sizes} needs all {len(shape)} axes")
    if not isinstance(axes, tuple):
        axes = tuple(range(len(shape))) if axes is None else (axes,)
    if len(axes) != len(sizes):
        raise ValueError(f"the window {sizes} needs a length for each of the axes {axes}")
    lengths, found = list(shape), []
    for along, size, step, dilation in zip(
        (checked_axis(each, len(shape)) for each in axes),
        one_for_each("a window's length", sizes, len(axes), 0),
        one_for_each("step", steps, len(axes), 1),
        one_for_each("dilation", dilations, len(axes), 1),
        strict=True,
    ):
        span, length = (size - 1) * dilation + 1 if size else 0, lengths[along]
        if span > length:
            raise ValueError(f"a window spans {span} elements, but axis {along} has {length}")
        lengths[along] = (length - span) // step + 1
        found.append(Window(along, size, step, dilation, lengths[along], length))
    return found


def windowed(shape: Dims, sizes: Any, axes: Any, steps: Any, dilations: Any) -> Dims:
    """The shape of the sliding windows, whose own axes come last."""
    for window in sliding(shape, sizes, axes, steps, dilations):
        shape = (*with_length(shape, window.axis, window.positions), window.size)
    return shape


def is_zero(value: Any) -> bool:
    """Whether it is a number whose bits are all 0, which -0.0 is not."""
    return type(value) in (bool, int, float) and value == 0 and math.copysign(1, value) > 0


def _pairs(name: str, given: Any, ndim: int) -> list[tuple[Any, Any]]:
    """One for each axis, from whatever broadcasts to that."""
    rows = given if isinstance(given, tuple) else (given,)
    if not any(isinstance(row, tuple) for row in rows):
        rows = (rows,) if rows or ndim else ()
    fits = len(rows) in (1, ndim) and all(type(r) is tuple and len(r) in (1, 2) for r in rows)
    if not fits or any(isinstance(n, tuple | str | None) for row in rows for n in row):
        raise ValueError(
            f"{name} must be a number, a pair, or a pair for each of {ndim} axes; not {given!r}"
        )
    return [(row[0], row[-1]) for row in (rows if len(rows) == ndim else rows * ndim)]


def _widths(pad_width: Any, ndim: int) -> list[tuple[int, int]]:
    pairs = _pairs("pad_width", pad_width, ndim)
    for width in (each for pair in pairs for each in pair):
        if not hasattr(width, "__index__") or isinstance(width, bool):
            raise TypeError(f"pad_width must hold ints, not {width!r}")
        if width < 0:
            raise ValueError(f"pad_width must not be negative, but has {width}")
    return pairs


def bordered(shape: Dims, pad_width: Any) -> tuple[Dims, Key]:
    """The padded shape, and the index of the original elements in it."""
    widths = list(zip(shape, _widths(pad_width, len(shape)), strict=True))
    padded = tuple(before + n + after for n, (before, after) in widths)
    return padded, tuple(slice(before, before + n) for n, (before, _) in widths)


def constant_borders(shape: Dims, pad_width: Any, values: Any) -> tuple[tuple[Any, ...], ...]:
    """For each axis that grows: it, and the shape and the value of both borders."""
    found = []
    numbers = _pairs("constant_values", values, len(shape))
    for along, (before, after) in enumerate(_widths(pad_width, len(shape))):
        if before or after:
            first, last = with_length(shape, along, before), with_length(shape, along, after)
            found.append((along, first, numbers[along][0], last, numbers[along][1]))
            shape = with_length(shape, along, before + shape[along] + after)
    return tuple(found)


def copied_borders(
    shape: Dims, pad_width: Any, mode: str, values: Any
) -> tuple[tuple[Any, ...], ...]:
    """The joins that pad with a tensor's own elements. Each has an axis, and for both borders
    a shape and the index of what is broadcast to it. A wide border takes several."""
    if not is_zero(values):
        raise ValueError(f"constant_values is for the mode 'constant', not {mode!r}")
    found = []
    for along, (before, after) in enumerate(_widths(pad_width, len(shape))):
        own, whole = shape[along], [slice(None)] * along
        if not own and (before or after):
            raise ValueError(f"axis {along} is empty, so only the mode 'constant' can pad it")
        while before or after:
            first, last = _next_borders(shape[along], own, before, after, mode)
            ends = [(with_length(shape, along, n), (*whole, key)) for n, key in (first, last)]
            found.append((along, *ends[0], *ends[1]))
            shape = with_length(shape, along, first[0] + shape[along] + last[0])
            before, after = before - first[0], after - last[0]
    return tuple(found)


def _next_borders(
    length: int, own: int, before: int, after: int, mode: str
) -> tuple[tuple[int, slice], tuple[int, slice]]:
    """An axis of `own` elements has grown to `length`. It grows by whole repeats until the last
    step, so an end that isn't finished is always one about which the pattern continues."""
    if mode == "edge" or own == 1:
        return (before, slice(0, 1)), (after, slice(length - 1, length))
    skipped = int(mode == "reflect")  # the end isn't repeated
    most = (length - skipped) // (own - skipped) * (own - skipped)
    before, after = min(before, most), min(after, most)
    if mode == "wrap":
        start = length - most
        return (before, slice(most - before, most)), (after, slice(start, start + after))
    return (before, _reversed(skipped, before)), (after, _reversed(length - skipped - after, after))


def _reversed(start: int, count: int) -> slice:
    return slice(start + count - 1, start - 1 if start else None, -1) if count else slice(0)


def unfolded(
    shape: Dims, kernel_size: Dims, dilation: Dims, padding: Dims, stride: Dims
) -> tuple[tuple[Dims, ...], Dims, Dims, Dims]:
    """The widths to pad by, unless all are 0; the axes of the windows; the permutation that puts
    the windows' own axes before their positions; and the shape of the columns."""
    rank, first = len(kernel_size), len(shape) - len(kernel_size)
    if not rank or first < 1:
        raise ValueError(f"shape {shape} needs channels, and an axis for each of {kernel_size}")
    one_for_each("kernel_size", kernel_size, rank, 1)
    one_for_each("stride", stride, rank, 1)
    widths = ((0, 0),) * first + tuple((n, n) for n in one_for_each("padding", padding, rank, 0))
    axes = tuple(range(first, len(shape)))
    positions = windowed(bordered(shape, widths)[0], kernel_size, axes, stride, dilation)
    order = (*range(first), *(axis + rank for axis in axes), *axes)
    rows, columns = shape[first - 1] * math.prod(kernel_size), math.prod(positions[first:-rank])
    return widths if any(padding) else (), axes, order, (*shape[: first - 1], rows, columns)


def folded(
    shape: Dims, output_size: Dims, kernel_size: Dims, dilation: Dims, padding: Dims, stride: Dims
) -> tuple[Dims, Dims, Dims, Dims, Key]:
    """The columns' shape with an axis for each of a window's and of the positions'; the permutation
    that makes windows of that; the padded shape and its axes; and the index that crops it."""
    if len(output_size) != len(kernel_size):
        raise ValueError(
            f"output_size {output_size} and kernel_size {kernel_size} differ in length"
        )
    one_for_each("output_size", output_size, len(output_size), 0)
    size = math.prod(one_for_each("kernel_size", kernel_size, len(kernel_size), 1))
    if len(shape) < 2 or shape[-2] % size:
        raise ValueError(f"shape {shape} needs a multiple of the kernel's {size} elements as rows")
    image = (*shape[:-2], shape[-2] // size, *output_size)
    widths, axes, order, columns = unfolded(image, kernel_size, dilation, padding, stride)
    if columns != shape:
        raise ValueError(
            f"output_size {output_size} has {columns[-1]} patches, but shape {shape} has "
            f"{shape[-1]} columns"
        )
    padded, inside = bordered(image, widths) if widths else (image, ())
    windows = windowed(padded, kernel_size, axes, stride, dilation)
    return tuple(windows[axis] for axis in order), inverse(order), padded, axes, inside
