"""Convolution and its two adjoints, each a contraction with a view of the windows.

The input's windows, the weight and the result are all seen with the axes (image, group, output
channel, input channel, *tap, *position), each with a length of 1 for those that it lacks. Any two
of them then contract to the third.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import lru_cache, wraps
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from opforge_core import _C, _instruction_sets
from opforge_core._dtypes import converted
from opforge_core._externals.arrays import Array
from opforge_core._shapes.axes import Dims
from opforge_core._shapes.convolutions import (
    Geometry,
    convolved,
    convolved_back,
    geometry,
    overlaps,
)

_CHUNK_BYTES = 2 << 20  # of the images that are padded at a time
_LANES = 16  # of float32, in the widest vector
_FEW = 8192  # elements, which NumPy copies before a contraction is set up
_FEW_CHANNELS = 4
_SMALL = 1024  # elements
_MOST_PHASES = 16  # each is a contraction to set up, so beyond these a scatter is quicker
_ALL = slice(None)


class _Frame(NamedTuple):
    """Windows on an input, which is padded with zeros or cropped as they need."""

    lengths: Dims  # of the padded input
    inside: tuple[Any, ...]  # where that has the input
    kept: tuple[Any, ...]  # the part of the input that it has
    is_padded: bool
    shape: Dims  # the taps, and then the positions
    steps: Dims  # along those


@lru_cache(1024)
def _frame(lengths: Dims, positions: Dims, along: Geometry) -> _Frame:
    covered = along.covered(positions)
    inside, kept = overlaps(lengths, covered, along.padding)
    is_padded = inside != tuple(slice(0, total) for total in covered)
    shape = along.kernel + positions
    steps = tuple(s * (n > 1) for s, n in zip(along.dilation + along.stride, shape, strict=True))
    return _Frame(covered, (..., *inside), (..., *kept), is_padded, shape, steps)


def _windows(padded: Array, frame: _Frame) -> Array:
    """Of an array with the axes (image, group, channel, *spatial)."""
    (images, groups, channels), strides = padded.shape[:3], padded.strides
    spatial = (a * b for a, b in zip(strides[3:] * 2, frame.steps, strict=True))
    shape = (images, groups, 1, channels, *frame.shape)
    return as_strided(padded, shape, (*strides[:2], 0, strides[2], *spatial))


def _grouped(x: Array, rank: int, groups: int) -> Array:
    """With the axes (image, group, channel, *spatial)."""
    return x.reshape(-1, groups, x.shape[-rank - 1] // groups, *x.shape[-rank:])


def _as_result(grouped: Array) -> Array:
    return grouped[(_ALL,) * 3 + (None,) * (grouped.ndim - 2)]


def _as_weight(weight: Array, groups: int) -> Array:
    return weight.reshape(1, groups, -1, *weight.shape[1:], *(1,) * (weight.ndim - 2))


def _contract(
    a: Array, b: Array, out: Array, bias: Array | None = None, adds: bool = False
) -> None:
    start = None if bias is None else bias.reshape(1, *out.shape[1:3], *(1,) * (out.ndim - 3))
    _C.contract(a, b, out, start, adds, _instruction_sets.BEST)


def _copy(target: Array, source: Array) -> None:
    """Of arrays with the axes (image, group, channel, *spatial)."""
    is_thin = max(target.shape[1:3]) <= _FEW_CHANNELS
    if is_thin or target.strides[-1] == source.strides[-1] or target.size < _FEW:
        target[...] = source
        return
    # Adding the source to an outer product of zeros transposes it several times as fast as NumPy.
    axis = 1 if target.shape[1] > target.shape[2] or target.strides[1] == target.itemsize else 2
    zeros, first = np.broadcast_to(target.dtype.type(0), target.shape), [slice(1)] * target.ndim
    rows = zeros[(_ALL,) * axis + (slice(1),)]
    columns = zeros[(*first[:axis], _ALL, *first[axis + 1 :])]
    _C.contract(rows, columns, target, source, False, _instruction_sets.BEST)


def _chunks(x: Array, lengths: Dims, in_lanes: bool) -> Iterator[tuple[slice, Array]]:
    """A few images at a time, with room for them at these lengths. The room starts as zeros.

    With `in_lanes`, its groups lie side by side, which has the contraction run along them.
    """
    images, groups, channels = x.shape[:3]
    most = max(_CHUNK_BYTES // (groups * channels * math.prod(lengths) * x.itemsize), 1)
    count = math.ceil(images / math.ceil(images / most))
    if in_lanes:
        size = count * channels * math.prod(lengths) * groups
        room = np.zeros(size + _LANES, x.dtype)
        room = room[-room.ctypes.data % 64 // x.itemsize :][:size]  # no vector spans two lines
        room = room.reshape(count, channels, *lengths, groups).transpose(
            0, -1, *range(1, x.ndim - 1)
        )
    else:
        room = np.zeros((count, groups, channels, *lengths), x.dtype)
    for first in range(0, images, count):
        yield slice(first, first + count), room[: images - first]


def _padded(x: Array, frame: _Frame, outputs: int) -> Iterator[tuple[slice, Array]]:
    """Some of the images, and a padded copy of them. `outputs` are a group's channels."""
    # Long rows fill vectors as they lie, which spares two transposes.
    has_rows = x.strides[-1] == x.itemsize and frame.steps[-1] == 1 and outputs <= _FEW_CHANNELS
    has_rows = has_rows and x.ndim > 4 and min(frame.shape[-2:]) >= 3 * _LANES
    in_lanes = outputs < _LANES <= x.shape[1] and not has_rows
    if not (frame.is_padded or in_lanes):
        yield _ALL, x[frame.kept]
        return
    for images, room in _chunks(x, frame.lengths, in_lanes):
        _copy(room[frame.inside], x[images][frame.kept])
        yield images, room


def _in_any_dtype(function: Callable[..., Array]) -> Callable[..., Array]:
    """Extends a function that is linear in each of two aligned arrays of float32 or float64."""

    def usable(x: Array | None) -> Array | None:
        if x is None or (x.itemsize > 2 and x.flags.aligned):
            return x
        return converted(x, np.promote_types(x.dtype, np.float32))

    @wraps(function)
    def extended(a: Array, b: Array, bias: Array | None = None, **settings: Any) -> Array:
        is_aligned = a.flags.aligned and b.flags.aligned and (bias is None or bias.flags.aligned)
        if is_aligned and a.dtype.char in "fd":
            return function(a, b, bias, **settings)

        def on(*arrays: Array | None) -> Array:
            return function(*map(usable, arrays), **settings)

        if a.dtype.kind != "c":
            result = on(a, b, bias)
            return result if result.dtype == a.dtype else converted(result, a.dtype)
        result = on(a.real, b.real, None if bias is None else bias.real).astype(a.dtype)
        result.real -= on(a.imag, b.imag, None)
        result.imag = on(a.real, b.imag, None if bias is None else bias.imag)
        result.imag += on(a.imag, b.real, None)
        return result

    return extended


def _only_bias(result: Array, bias: Array | None, rank: int) -> Array:
    result[...] = 0 if bias is None else bias.reshape(-1, *(1,) * rank)
    return result


class _Small(NamedTuple):
    """A call of one contraction, whose views are worked out once. It takes longer to make them."""

    room: Dims  # the shape of the whole input, padded
    windows: Dims
    strides: dict[int, Dims]  # of the windows on the room, for each item size
    filters: Dims
    result: Dims

    def padded(self, x: Array, frame: _Frame) -> Array:
        room = np.zeros(self.room, x.dtype)
        room[frame.inside] = x[frame.kept]
        return room

    def windows_on(self, room: Array) -> Array:
        return np.ndarray(self.windows, room.dtype, room, 0, self.strides[room.itemsize])


def _small(x: Dims, weight: Dims, y: Dims, frame: _Frame, groups: int) -> _Small | None:
    rank = len(weight) - 2
    room = x[:-rank] + frame.lengths
    if not all(0 < math.prod(shape) <= _SMALL for shape in (x, room, weight, y)):
        return None
    windows = _windows(_grouped(np.empty(room, np.int8), rank, groups), frame)
    strides = {size: tuple(size * step for step in windows.strides) for size in (4, 8)}
    filters, result = _as_weight(np.empty(weight), groups), _grouped(np.empty(y), rank, groups)
    return _Small(room, windows.shape, strides, filters.shape, _as_result(result).shape)


@lru_cache(1024)
def _plan(x: Dims, weight: Dims, stride: Dims, padding: Any, dilation: Dims, groups: int) -> Any:
    shape, rank = convolved(x, weight, None, stride, padding, dilation, groups), len(weight) - 2
    frame = _frame(x[-rank:], shape[-rank:], geometry(weight, stride, padding, dilation))
    return shape, frame, _small(x, weight, shape, frame, groups)


@_in_any_dtype
def convolution(x: Array, weight: Array, bias: Array | None, groups: int, **along: Any) -> Array:
    shape, frame, small = _plan(x.shape, weight.shape, groups=groups, **along)
    result, rank = np.empty(shape, x.dtype), weight.ndim - 2
    if small:
        windows = small.windows_on(small.padded(x, frame))
        _contract(windows, weight.reshape(small.filters), result.reshape(small.result), bias)
        return result
    if not (x.size and weight.size):
        return _only_bias(result, bias, rank)
    out, filters = _as_result(_grouped(result, rank, groups)), _as_weight(weight, groups)
    for images, padded in _padded(_grouped(x, rank, groups), frame, out.shape[2]):
        _contract(_windows(padded, frame), filters, out[images], bias)
    return result


@_in_any_dtype
def weight_gradient(x: Array, y: Array, _: None, shape: Dims, groups: int, **along: Any) -> Array:
    if not (x.size and y.size):
        return np.zeros(shape, x.dtype)
    frame, small = _plan(x.shape, shape, groups=groups, **along)[1:]
    result, rank = np.empty(shape, x.dtype), len(shape) - 2
    if small:
        windows = small.windows_on(small.padded(x, frame))
        _contract(windows, y.reshape(small.result), result.reshape(small.filters))
        return result
    factor, out = _as_result(_grouped(y, rank, groups)), _as_weight(result, groups)
    for images, padded in _padded(_grouped(x, rank, groups), frame, out.shape[2]):
        windows, own = _windows(padded, frame), factor[images]
        if not _is_summed_in_lanes(windows, own):
            _contract(windows, own, out, adds=bool(images.start))
            continue
        sums = np.empty((*out.shape[:-1], own.shape[-1]), x.dtype)
        _contract(windows, own, sums)
        total = sums.sum(-1, keepdims=True)
        out[...] = out + total if images.start else total
    return result


def _is_summed_in_lanes(windows: Array, y: Array) -> bool:
    """Too few channels fill no vector. So each place along a row gets a sum of its own first."""
    width = y.shape[-1]
    has_runs = (
        windows.strides[-1] == y.itemsize and 2 * _LANES <= width <= y[:, 0, 0].size // _LANES
    )
    return has_runs and y.shape[2] <= _FEW_CHANNELS


class _Phase(NamedTuple):
    """Every stride-th element of a transposed convolution along an axis: a plain convolution."""

    elements: slice
    length: int  # their number
    taps: slice  # that reach them
    kernel: int  # their number
    dilation: int
    before: int  # the input's padding


def _phases(length: int, kernel: int, stride: int, dilation: int, before: int) -> list[_Phase]:
    """Those that a tap reaches. Tap t takes position p to p * stride + t * dilation - before."""
    period, phases = stride // math.gcd(stride, dilation), []
    for tap in range(min(period, kernel)):
        taps = range(tap, kernel, period)
        shift, first = divmod(taps[-1] * dilation - before, stride)
        if count := len(range(first, length, stride)):
            elements, step = slice(first, None, stride), period * dilation // stride
            phases.append(_Phase(elements, count, slice(tap, None, period), len(taps), step, shift))
    return phases


class _Gathering(NamedTuple):
    frame: _Frame  # of the padding that all the phases need
    parts: list[tuple[Any, _Frame, Any, Any]]  # each one's input, windows, taps and elements
    products: int  # for one pair of channels
    is_whole: bool  # whether they reach every element


@lru_cache(1024)
def _gathering(positions: Dims, lengths: Dims, along: Geometry) -> _Gathering:
    ones, befores = (1,) * len(lengths), [before for before, _ in along.padding]
    axes = list(map(_phases, lengths, along.kernel, along.stride, along.dilation, befores))
    most = [max((each.before for each in axis), default=0) for axis in axes]
    ends = [
        max((p.length + (p.kernel - 1) * p.dilation - p.before for p in axis), default=0)
        for axis in axes
    ]
    padded = tuple(before + end for before, end in zip(most, ends, strict=True))
    frame = _frame(positions, padded, Geometry(ones, ones, ones, tuple((n, 0) for n in most)))
    parts = []
    for phases in itertools.product(*axes):
        elements, counts, taps, kernel, dilation, shifts = zip(*phases, strict=True)
        padding = tuple((shift - n, 0) for shift, n in zip(shifts, most, strict=True))
        own = _frame(padded, counts, Geometry(kernel, ones, dilation, padding))
        parts.append((own.kept, own, (_ALL,) * 4 + taps, (..., *elements)))
    products = sum(math.prod(own.shape) for _, own, _, _ in parts)
    is_whole = tuple(sum(each.length for each in axis) for axis in axes) == lengths
    return _Gathering(frame, parts, products, is_whole)


def _gather(x: Array, filters: Array, bias: Array | None, out: Array, plan: _Gathering) -> None:
    flipped = (_ALL,) * 4 + (slice(None, None, -1),) * (x.ndim - 3)
    filters, out = filters.swapaxes(2, 3), _as_result(out)
    for images, padded in _padded(x, plan.frame, out.shape[2]):
        for kept, frame, taps, elements in plan.parts:
            windows = _windows(padded[kept], frame)[flipped]
            _contract(windows, filters[taps], out[images][elements], bias)


def _scatter(x: Array, filters: Array, out: Array, frame: _Frame) -> None:
    """Adds each product to its place."""
    factor = _as_result(x)
    if not frame.is_padded:
        _contract(factor, filters, _windows(out[frame.kept], frame), adds=True)
        return
    for images, room in _chunks(out, frame.lengths, False):
        room[frame.inside] = out[images][frame.kept]
        _contract(factor[images], filters, _windows(room, frame), adds=True)
        out[images][frame.kept] = room[frame.inside]


@lru_cache(1024)
def _plan_back(x: Dims, weight: Dims, output_padding: Dims, groups: int, **settings: Any) -> Any:
    shape = convolved_back(
        x, weight, None, output_padding=output_padding, groups=groups, **settings
    )
    along, rank = geometry(weight, **settings), len(weight) - 2
    positions, lengths = x[-rank:], shape[-rank:]
    frame = _frame(lengths, positions, along)
    if small := _small(shape, weight, x, frame, groups):
        return shape, frame, small
    # A scatter adds each sum over the input channels to memory, which enough channels repay: fewer
    # where gathering would store with a stride, or have too few output channels to fill a vector.
    enough = 512 if max(along.stride) == 1 else 32
    if weight[1] < _LANES // 2 and groups < _LANES:
        enough = _LANES // 2
    if weight[0] // groups >= enough or math.prod(along.stride) > _MOST_PHASES:
        return shape, frame, None
    # Gathering multiplies the padding too, which is most of the work if the input is small.
    plan = _gathering(positions, lengths, along)
    return shape, frame, plan if 0 < plan.products <= 2 * math.prod(frame.shape) else None


@_in_any_dtype
def transposed_convolution(
    x: Array, weight: Array, bias: Array | None, groups: int, **along: Any
) -> Array:
    shape, frame, plan = _plan_back(x.shape, weight.shape, groups=groups, **along)
    result, rank = np.empty(shape, x.dtype), weight.ndim - 2
    if isinstance(plan, _Small):
        room = plan.padded(_only_bias(result, bias, rank), frame)
        filters = weight.reshape(plan.filters)
        _contract(x.reshape(plan.result), filters, plan.windows_on(room), adds=True)
        result[frame.kept] = room[frame.inside]
        return result
    if not (x.size and result.size):
        return _only_bias(result, bias, rank)
    x, out = _grouped(x, rank, groups), _grouped(result, rank, groups)
    filters = _as_weight(weight, groups)
    if plan is not None:
        if not plan.is_whole:
            _only_bias(result, bias, rank)
        _gather(x, filters, bias, out, plan)
        # These zeros are no part of the definition, so an infinite weight must not meet them.
        if not plan.frame.is_padded or np.isfinite(min(weight, result, key=np.size)).all():
            return result
    _only_bias(result, bias, rank)
    _scatter(x, filters, out, frame)
    return result
