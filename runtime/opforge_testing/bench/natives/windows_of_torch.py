"""Windows, padding, pooling and convolution in PyTorch, whose functions take one to three axes."""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from opforge_core._shapes.convolutions import Geometry
from opforge_core._shapes.windows import per_axis, sliding
from opforge_testing.bench.natives.base import Native
from opforge_testing.bench.natives.convolutions import convolutions


def _windows(x: Any, *settings: Any) -> Any:
    for window in sliding(tuple(x.shape), *settings):
        span = (window.size - 1) * window.dilation + 1
        x = x.unfold(window.axis, span, window.step)[..., :: window.dilation]
    return x


def _pad(x: Any, pad_width: Any, mode: Any, constant_values: Any) -> Any:
    widths, values = (np.broadcast_to(each, (x.ndim, 2)) for each in (pad_width, constant_values))
    if mode == "constant" and len(np.unique(values)) == 1:
        return F.pad(x, widths[::-1].ravel().tolist(), value=values.item(0))
    for axis, (before, after) in enumerate(widths.tolist()):
        if mode == "constant":
            later = [0, 0] * (x.ndim - axis - 1)
            x = F.pad(x, [*later, before, 0], value=values.item(axis, 0))
            x = F.pad(x, [*later, 0, after], value=values.item(axis, 1))
        elif before or after:
            places = np.pad(np.arange(x.shape[axis]), (before, after), mode)
            x = x.index_select(axis, torch.tensor(places))
    return x


def _in_a_plane(sizes: Any, dilation: Any, padding: Any, stride: Any) -> list[tuple[int, ...]]:
    """The settings of one or two axes, as those of two."""
    rank, pairs = np.size(sizes), [(sizes, 1), (dilation, 1), (padding, 0), (stride, 1)]
    return [(neutral, *per_axis("a setting", value, rank))[-2:] for value, neutral in pairs]


def _unfold(x: Any, kernel_size: Any, *settings: Any) -> Any:
    image = x if np.size(kernel_size) == 2 else x.unsqueeze(-2)
    return F.unfold(image, *_in_a_plane(kernel_size, *settings))


def _fold(x: Any, output_size: Any, kernel_size: Any, *settings: Any) -> Any:
    rank = np.size(kernel_size)
    image = F.fold(
        x,
        (1, *per_axis("output_size", output_size, rank))[-2:],
        *_in_a_plane(kernel_size, *settings),
    )
    return image if rank == 2 else image.squeeze(-2)


def _pool(name: str, **options: Any) -> Native:
    def native(x: Any, sizes: Any, *settings: Any) -> Any:
        rank = np.size(sizes)
        batch, function = x.shape[:-rank], getattr(F, f"{name}{rank}d")
        planes = x.reshape(math.prod(batch), 1, *x.shape[-rank:])
        given = settings[:-1] if settings[-1:] == (None,) else settings  # 1d takes no divisor
        found = function(planes, per_axis("sizes", sizes, rank), *given, **options)
        results = tuple(y.reshape(*batch, *y.shape[2:]) for y in (found if options else [found]))
        return results if options else results[0]

    return native


def _padded(x: Any, widths: Any) -> Any:
    return F.pad(x, [width for pair in reversed(widths) for width in pair])


def _convolved(x: Any, weight: Any, found: Geometry, groups: int) -> Any:
    padding: Any = [before for before, _ in found.padding]
    if not all(0 <= before == after for before, after in found.padding):
        x, padding = _padded(x, found.padding), 0
    function = getattr(F, f"conv{len(found.kernel)}d")
    return function(x, weight, None, found.stride, padding, found.dilation, groups)


def _convolved_back(x: Any, weight: Any, found: Geometry, groups: int) -> Any:
    function = getattr(F, f"conv_transpose{len(found.kernel)}d")
    return function(x, weight, None, found.stride, 0, 0, groups, found.dilation)


WINDOWS: dict[str, Native] = {
    **convolutions(_convolved, _convolved_back, _padded),
    "sliding_window_view": _windows,
    "pad": _pad,
    "unfold": _unfold,
    "fold": _fold,
    **{name: _pool(name, return_indices=True) for name in ("max_pool", "adaptive_max_pool")},
    **{name: _pool(name) for name in ("avg_pool", "adaptive_avg_pool")},
}
