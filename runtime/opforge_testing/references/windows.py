"""References for sliding windows, padding and patches. They move one element at a time."""

import math
from typing import Any

import numpy as np

from opforge_testing.description import Array
from opforge_testing.oracles.balls import takes_balls
from opforge_testing.oracles.numbers import objects

Dims = tuple[int, ...]


def _sources(shape: Dims, window_shape: Any, axis: Any, step: Any, dilation: Any) -> Array:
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
    return x.ravel()[_sources(x.shape, window_shape, axis, step, dilation)]


@takes_balls
def overlap_add(
    x: Array, shape: Dims, window_shape: Any, axis: Any, step: Any, dilation: Any
) -> Array:
    totals = [0] * math.prod(shape)
    targets = _sources(tuple(shape), window_shape, axis, step, dilation)
    for target, value in zip(targets.flat, x.flat, strict=True):
        totals[target] += value
    return objects(totals, shape)


def pad(x: Array, pad_width: Any, mode: Any, constant_values: Any) -> Any:
    options = {"constant_values": constant_values} if mode == "constant" else {}
    return np.pad(x, pad_width, mode, **options)
