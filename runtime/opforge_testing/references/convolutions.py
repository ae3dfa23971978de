"""References for convolutions: their defining sums, a term at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opforge_testing.description import Array
from opforge_testing.oracles.balls import takes_balls

Index = tuple[Any, ...]


def _axes(kernel: Index, stride: Any, padding: Any, dilation: Any) -> list[tuple[int, ...]]:
    """For each spatial axis: the stride, the dilation, the kernel's reach and the two paddings."""
    found = []
    for axis, taps in enumerate(kernel):
        step, pad, gap = (
            each[axis % len(each)] if isinstance(each, tuple | list) else each
            for each in (stride, padding, dilation)
        )
        reach = gap * (taps - 1)
        if isinstance(pad, str):
            pad = (reach // 2, reach - reach // 2) if pad == "same" else 0
        found.append((step, gap, reach, *(pad if isinstance(pad, tuple | list) else (pad, pad))))
    return found


def _terms(
    x: Index, weight: Index, y: Index, axes: list[tuple[int, ...]], groups: int
) -> Iterator[tuple[Index | None, Index, Index]]:
    """The indices that meet in y += x * weight, given those shapes. None stands for padding."""
    rank = len(axes)
    for at_y in np.ndindex(y):
        image, output, position = at_y[: -rank - 1], at_y[-rank - 1], at_y[-rank:]
        for channel, *tap in np.ndindex(weight[1:]):
            each = zip(position, tap, axes, strict=True)
            place = [p * step + t * gap - before for p, t, (step, gap, _, before, _) in each]
            at_x = (*image, output // (weight[0] // groups) * weight[1] + channel, *place)
            is_inside = all(0 <= i < n for i, n in zip(at_x, x, strict=True))
            yield at_x if is_inside else None, (output, channel, *tap), at_y


def _biases(shape: Index, bias: Array | None, rank: int) -> Array:
    result = np.zeros(shape, object)
    return result if bias is None else result + bias.reshape(len(bias), *[1] * rank)


@takes_balls
def convolution(
    x: Array,
    weight: Array,
    bias: Array | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
) -> Array:
    axes, rank = _axes(weight.shape[2:], stride, padding, dilation), weight.ndim - 2
    lengths = [
        len(range(-before, n + after - reach, step))
        for n, (step, _, reach, before, after) in zip(x.shape[-rank:], axes, strict=True)
    ]
    y = _biases((*x.shape[: -rank - 1], len(weight), *lengths), bias, rank)
    for at_x, at_weight, at_y in _terms(x.shape, weight.shape, y.shape, axes, groups):
        y[at_y] += (0 if at_x is None else x[at_x]) * weight[at_weight]
    return y


@takes_balls
def transposed_convolution(
    y: Array,
    weight: Array,
    bias: Array | None,
    stride: Any,
    padding: Any,
    output_padding: Any,
    dilation: Any,
    groups: int,
) -> Array:
    axes, rank = _axes(weight.shape[2:], stride, padding, dilation), weight.ndim - 2
    each = zip(y.shape[-rank:], np.broadcast_to(output_padding, rank).tolist(), axes, strict=True)
    lengths = [
        (n - 1) * step + reach + 1 - before - after + extra
        for n, extra, (step, _, reach, before, after) in each
    ]
    x = _biases((*y.shape[: -rank - 1], weight.shape[1] * groups, *lengths), bias, rank)
    for at_x, at_weight, at_y in _terms(x.shape, weight.shape, y.shape, axes, groups):
        if at_x is not None:
            x[at_x] += y[at_y] * weight[at_weight]
    return x


@takes_balls
def weight_gradient(
    x: Array, y: Array, shape: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> Array:
    weight, axes = np.zeros(shape, object), _axes(shape[2:], stride, padding, dilation)
    for at_x, at_weight, at_y in _terms(x.shape, weight.shape, y.shape, axes, groups):
        weight[at_weight] += (0 if at_x is None else x[at_x]) * y[at_y]
    return weight
