"""References for sliding windows, padding and patches. They move one element at a time."""

import math
from typing import Any

import numpy as np

from opforge_testing.description import Array
from opforge_testing.oracles.balls import takes_balls
from opforge_testing.oracles.numbers import objects

Dims = tuple[int, ...]


def window_places(shape: Dims, window_shape: Any, axis: Any, step: Any, dilation: Any) -> Array:
    """For each element of the windows, its flat index in the tensor."""
    places = np.arange(math.prod(shape)).reshape(shape)
    axes = range(len(shape)) if axis is None else axis
    settings = map(np.ravel, np.broadcast_arrays(window_shape, axes, step, dilation))
    for size, along, stride, gap in zip(*settings, strict=True):
        along %= len(shape)
        starts = range(0, places.shape[along] - (size - 1) * gap, stride)
        taken = places.take([[start + j * gap for j in range(size)] for start in starts], along)
        places = np.moveaxis(taken, along + 1, -1)
    return places


def sliding_window_view(x: Array, window_shape: Any, axis: Any, step: Any, dilation: Any) -> Any:
    return x.ravel()[window_places(x.shape, window_shape, axis, step, dilation)]


@takes_balls
def overlap_add(
    x: Array, shape: Dims, window_shape: Any, axis: Any, step: Any, dilation: Any
) -> Array:
    return _added(x, window_places(tuple(shape), window_shape, axis, step, dilation), shape)


def _added(x: Array, targets: Array, shape: Dims) -> Array:
    """A target of -1 drops its element."""
    totals = [0] * (math.prod(shape) + 1)
    for target, value in zip(targets.flat, x.flat, strict=True):
        totals[target] += value
    return objects(totals[:-1], shape)


@takes_balls
def added_windows(x: Array, row_step: int, column_step: int, row_gap: int, column_gap: int) -> Any:
    a, b, p, q = np.indices(x.shape)
    rows, columns = p * row_step + a * row_gap, q * column_step + b * column_gap
    last = np.array(x.shape) - 1
    shape = tuple(
        (last[2:] * (row_step, column_step) + last[:2] * (row_gap, column_gap) + 1).tolist()
    )
    return _added(x, rows * shape[1] + columns, shape)


def pad(x: Array, pad_width: Any, mode: Any, constant_values: Any) -> Any:
    options = {"constant_values": constant_values} if mode == "constant" else {}
    return np.pad(x, pad_width, mode, **options)


def patch_places(image: Dims, kernel_size: Any, dilation: Any, padding: Any, stride: Any) -> Array:
    """For each element of the columns, its flat index in the image; -1 in the padding."""
    sizes, gaps, widths, steps = np.broadcast_arrays(
        np.ravel(kernel_size), dilation, padding, stride
    )
    *batch, channels = image[: -len(sizes)]
    core = np.array(image[-len(sizes) :])
    counts = (core + 2 * widths - (sizes - 1) * gaps - 1) // steps + 1
    places = np.full((*batch, channels, *sizes, *counts), -1)
    for index in np.ndindex(*places.shape):
        outer, (within, position) = (
            index[: -2 * len(core)],
            np.reshape(index[-2 * len(core) :], (2, -1)),
        )
        at = position * steps + within * gaps - widths
        if (at >= 0).all() and (at < core).all():
            places[index] = np.ravel_multi_index((*outer, *at), image)
    return places.reshape(*batch, channels * sizes.prod(), counts.prod())


def unfold(x: Array, kernel_size: Any, dilation: Any, padding: Any, stride: Any) -> Any:
    return np.append(x, np.zeros(1, x.dtype))[
        patch_places(x.shape, kernel_size, dilation, padding, stride)
    ]


@takes_balls
def fold(
    x: Array, output_size: Any, kernel_size: Any, dilation: Any, padding: Any, stride: Any
) -> Array:
    image = (*x.shape[:-2], x.shape[-2] // np.prod(kernel_size), *np.ravel(output_size))
    return _added(x, patch_places(image, kernel_size, dilation, padding, stride), image)
