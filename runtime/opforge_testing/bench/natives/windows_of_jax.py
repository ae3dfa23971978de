"""Windows, padding, pooling and convolution in JAX. It has no views, so windows are gathered."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from opforge_core._shapes.convolutions import Geometry
from opforge_testing.bench.natives.base import Native
from opforge_testing.bench.natives.convolutions import convolutions
from opforge_testing.references import pooling, windows


def _pad(x: Any, pad_width: Any, mode: str, constant_values: Any) -> Any:
    options = {"constant_values": constant_values} if mode == "constant" else {}
    return jnp.pad(x, pad_width, mode, **options)


def _fold(x: Any, output_size: Any, kernel_size: Any, *settings: Any) -> Any:
    image = (*x.shape[:-2], x.shape[-2] // np.prod(kernel_size), *np.ravel(output_size))
    places = windows.patch_places(image, kernel_size, *settings)
    return jnp.zeros(math.prod(image) + 1, x.dtype).at[places].add(x)[:-1].reshape(image)


def _gathered(x: Any, ranges: pooling.Windows, filler: Any) -> tuple[Any, Any]:
    """The elements of each window along a last axis, and their flat indices; -1 for a filler."""
    rank, places, is_inside = len(ranges), np.zeros((), int), np.ones((), bool)
    for axis, (length, each) in enumerate(zip(x.shape[-rank:], ranges, strict=True)):
        longest, others = max(map(len, each)), [a for a in range(2 * rank) if a % rank != axis]
        table = np.expand_dims([[*one, *[-1] * (longest - len(one))] for one in each], others)
        places, is_inside = places * length + table, is_inside & (table >= 0) & (table < length)
    places = np.where(is_inside, places, -1).reshape(*places.shape[:rank], -1)
    rows = x.reshape(*x.shape[:-rank], math.prod(x.shape[-rank:]))
    return jnp.where(places < 0, filler, rows[..., places]), places


def _peaks(x: Any, ranges: pooling.Windows) -> tuple[Any, Any]:
    values, places = _gathered(x, ranges, -jnp.inf)
    best = jnp.argmax(values, -1, keepdims=True)
    chosen = (
        jnp.take_along_axis(jnp.broadcast_to(each, values.shape), best, -1)
        for each in (values, places)
    )
    return tuple(each[..., 0] for each in chosen)


def _means(x: Any, ranges: pooling.Windows, padding: Any = 0, divisor: int | None = None) -> Any:
    counts = np.ones((), int)
    widths = np.broadcast_to(padding, len(ranges))
    for length, each, width in zip(x.shape[-len(ranges) :], ranges, widths, strict=True):
        own = [min(one.stop, length + width) - max(one.start, -width) for one in each]
        counts = np.multiply.outer(counts, own)
    return _gathered(x, ranges, 0)[0].sum(-1) / jnp.asarray(divisor or counts, x.dtype)


def _avg_pool(
    x: Any, size: Any, stride: Any, padding: Any, ceil_mode: bool, counts: bool, divisor: Any
) -> Any:
    ranges = pooling.even_windows(x.shape, size, stride, padding, 1, ceil_mode)
    return _means(x, ranges, padding if counts else 0, divisor)


def _padded(x: Any, widths: Any) -> Any:
    every_axis = [(0, 0)] * (x.ndim - len(widths)) + widths
    return lax.pad(x, jnp.zeros((), x.dtype), [(*pair, 0) for pair in every_axis])


def _convolved(x: Any, weight: Any, found: Geometry, groups: int) -> Any:
    return lax.conv_general_dilated(
        x, weight, found.stride, found.padding, None, found.dilation, None, groups
    )


def _convolved_back(x: Any, weight: Any, found: Geometry, groups: int) -> Any:
    """A convolution of the spread input, by each group's filters transposed and flipped."""
    inputs, outputs, *kernel = weight.shape
    filters = weight.reshape(groups, inputs // groups, outputs, *kernel).swapaxes(1, 2)
    filters = jnp.flip(filters.reshape(groups * outputs, -1, *kernel), range(2, weight.ndim))
    full = [(span - 1, span - 1) for span in found.spans]
    return lax.conv_general_dilated(
        x, filters, [1] * len(kernel), full, found.stride, found.dilation, None, groups
    )


WINDOWS: dict[str, Native] = {
    **convolutions(_convolved, _convolved_back, _padded),
    "sliding_window_view": lambda x, *given: x.ravel()[windows.window_places(x.shape, *given)],
    "pad": _pad,
    "unfold": lambda x, *given: jnp.append(x, 0)[windows.patch_places(x.shape, *given)],
    "fold": _fold,
    "max_pool": lambda x, *given: _peaks(x, pooling.even_windows(x.shape, *given)),
    "avg_pool": _avg_pool,
    "adaptive_max_pool": lambda x, *size: _peaks(x, pooling.adaptive_windows(x.shape, *size)),
    "adaptive_avg_pool": lambda x, *size: _means(x, pooling.adaptive_windows(x.shape, *size)),
}
