"""Resampling, as functions."""

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import Any

import opforge_ops as ops
from opforge.nn import _taps
from opforge.nn._taps import Resizing
from opforge.nn.functional._operands import as_pytorch_lays, narrowed, widened
from opforge_core import _C, Tensor
from opforge_core._catalogue import builtin_op
from opforge_core._devices.creation import asarray
from opforge_core._dtypes import kind_of, limits_of, result_type, working_dtype
from opforge_core._shapes.windows import per_axis
from opforge_core._tensor.rules import as_dtype

__all__ = ["affine_grid", "grid_sample", "interpolate"]

# Each mode that weighs its taps: its filter, and the input's number of axes.
_FILTERS = {
    "linear": ("linear", 3),
    "bilinear": ("linear", 4),
    "trilinear": ("linear", 5),
    "bicubic": ("cubic", 4),
    "lanczos": ("lanczos", 4),
}
_MODES = ("nearest", "nearest-exact", "area", *_FILTERS)
_PADDING_MODES = ("zeros", "border", "reflection")
_SMALL_IMAGE = 128  # height plus width, up to which PyTorch has another kernel for `nearest`


def _resizings(input: Tensor, size: Any, scale_factor: Any, recomputes: bool) -> list[Resizing]:
    lengths = input.shape[2:]
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate: exactly one of size and scale_factor should be defined")
    name, given = ("scale_factor", scale_factor) if size is None else ("size", size)
    if isinstance(given, Sequence) and len(given) != len(lengths):  # PyTorch refuses even one
        raise ValueError(
            f"interpolate: {name} is {given}, but an input of shape {input.shape} has "
            f"{len(lengths)} spatial dimension(s)"
        )
    values = per_axis(name, given, len(lengths))
    if size is None:
        factors = list(map(float, values))
        if not all(0 < factor < math.inf for factor in factors):
            raise ValueError(f"interpolate: scale_factor must be positive, not {scale_factor}")
        pairs = zip(lengths, factors, strict=True)
        axes = [Resizing(n, int(n * factor), None if recomputes else factor) for n, factor in pairs]
    elif recomputes:
        raise ValueError("interpolate: recompute_scale_factor is not meaningful with a size")
    else:
        try:
            counts = list(map(operator.index, values))
        except TypeError:
            raise TypeError(f"interpolate: size must be made of ints, not {size!r}") from None
        axes = [Resizing(n, count, None) for n, count in zip(lengths, counts, strict=True)]
    if any(min(axis.length, axis.count) < 1 for axis in axes):
        raise ValueError(
            f"interpolate: cannot resize {lengths} to {tuple(axis.count for axis in axes)}; every "
            "length must be at least 1"
        )
    return axes


def _rows(input: Tensor) -> Tensor:
    """With the spatial axes as one."""
    return input.reshape((*input.shape[:2], math.prod(input.shape[2:])))


def _blended(rows: Tensor, taps: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
    found: Tensor = reduce(operator.iadd, (builtin_op("_blend")(rows, *pair) for pair in taps))
    return found


def _has_routines(x: Tensor) -> bool:
    """Whether src/images/ can take it. Anything else goes to kernels that gather along rows."""
    return x.dtype.char in "fd" and x.device in ("cpu", "numpy")


def _blended_along(x: Tensor, axis: int, index: Tensor, weight: Tensor) -> Tensor:
    if _has_routines(x):
        found: Tensor = builtin_op("_resampled")(x, index, axis, weight)
        return found
    pairs = ((index[i : i + 2], weight[i : i + 2]) for i in range(0, len(index), 2))
    return ops.moveaxis(_blended(ops.moveaxis(x, axis, -1), pairs), -1, axis)


def _in_quickest_order(axes: list[Resizing]) -> list[tuple[int, Resizing]]:
    """With their places. An inner axis has the shortest runs, so it gets the smallest image."""
    placed = list(enumerate(axes, 2))
    shrinking = [each for each in placed if each[1].count < each[1].length]
    return shrinking + [each for each in placed[::-1] if each not in shrinking]


def _nearest(input: Tensor, axes: list[Resizing], is_exact: bool) -> Tensor:
    shape, is_double = [axis.count for axis in axes], input.dtype.char in "dD"
    is_small = len(axes) == 2 and sum(shape) <= _SMALL_IMAGE
    settings = is_exact, is_double, is_small, input.device
    if _has_routines(input):
        for place, axis in _in_quickest_order(axes):
            input = builtin_op("_resampled")(input, _taps.nearest(axis, *settings), place)
        return input
    index, *others = (_taps.nearest(axis, *settings)[0] for axis in axes)
    for axis, inner in zip(axes[1:], others, strict=True):
        index = (index[:, None] * axis.length + inner).reshape((-1,))
    pick = builtin_op("_pick") if kind_of(input.dtype) in "fc" else partial(ops.take, axis=2)
    found: Tensor = pick(_rows(input), index)
    return found.reshape((*input.shape[:2], *shape))


def _filtered(
    input: Tensor, axes: list[Resizing], name: str, align_corners: bool, antialias: bool
) -> Tensor:
    result = widened(input)
    form = limits_of(result.dtype).dtype, input.device
    for place, axis in _in_quickest_order(axes):
        is_cubic = name == "cubic" and not antialias  # which heeds a factor even so, in PyTorch
        if axis.count != axis.length or (is_cubic and axis.step(align_corners) != 1):
            taps = _taps.weighted(axis, name, align_corners, antialias, *form)
            result = _blended_along(result, place, *taps)
    if result is input or not (result._contiguous or _has_routines(result)):
        result = ops.reshape(result, (result.size,), copy=True).reshape(result.shape)
    return narrowed(result, input)


def interpolate(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the one to three axes after the batch and the channels."""
    if mode not in _MODES:
        raise NotImplementedError(f"interpolate: mode must be one of {_MODES}, not {mode!r}")
    if input.ndim not in (ranks := _FILTERS[mode][1:] if mode in _FILTERS else (3, 4, 5)):
        raise NotImplementedError(
            f"interpolate: got {input.ndim}D input, but {mode} mode needs "
            f"{' or '.join(f'{rank}D' for rank in ranks)} input"
        )
    if align_corners is not None and mode not in _FILTERS:
        raise ValueError(f"interpolate: align_corners can't be set with {mode} mode")
    if antialias and _FILTERS.get(mode, ())[1:] != (4,):
        raise ValueError("interpolate: antialias is for the bilinear, bicubic and lanczos modes")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError("interpolate: lanczos mode needs antialias=True, and no align_corners")
    axes = _resizings(input, size, scale_factor, bool(recompute_scale_factor))
    if mode.startswith("nearest"):
        result = _nearest(input, axes, mode == "nearest-exact")
    elif kind_of(input.dtype) not in "fc":
        raise TypeError(f"interpolate: {mode} mode needs a floating input, not {input.dtype}")
    elif mode == "area":
        result = ops.adaptive_avg_pool(input, tuple(axis.count for axis in axes))
    else:
        result = _filtered(input, axes, _FILTERS[mode][0], bool(align_corners), antialias)
    return as_pytorch_lays(result, len(axes))


def _check_grid(input: Tensor, grid: Tensor) -> None:
    rank = input.ndim - 2
    if rank not in (2, 3) or 0 in input.shape[2:]:
        raise ValueError(
            "grid_sample: the input must be 4D or 5D, with no empty spatial dimension, but has "
            f"shape {input.shape}"
        )
    if grid.ndim != input.ndim or (grid.shape[0], grid.shape[-1]) != (input.shape[0], rank):
        raise ValueError(
            f"grid_sample: an input of shape {input.shape} needs a grid of shape "
            f"({input.shape[0]}, {', '.join('DHW'[-rank:])}, {rank}), not {grid.shape}"
        )
    if kind_of(input.dtype) not in "fc" or kind_of(grid.dtype) != "f":
        raise TypeError(
            "grid_sample: needs a floating or complex input and a floating grid, not "
            f"{input.dtype} and {grid.dtype}"
        )


def _corners(
    axes: list[tuple[Tensor, int]], line: Tensor | int = 0, share: Tensor | None = None
) -> Iterator[tuple[Tensor, Tensor]]:
    """The flat indices and the weights of the pixels around each point, two at a time.

    Each axis has the points' positions and its length. `line` and `share` come of earlier axes.
    """
    (position, length), *later = axes
    position, sides = position[:, :, None], asarray([[False], [True]], device=position.device)
    index = builtin_op("_pixel_index")(ops.floor(position.detach()) + sides, line, length)
    weight = builtin_op("_pixel_share")(position, sides)
    weight = weight if share is None else weight * share
    if not later:
        yield index, weight
    for side in (0, 1) if later else ():
        yield from _corners(later, index[:, :, side, None], weight[:, :, side, None])


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """The input's values at the grid's points, whose (x, y) or (x, y, z) run from -1 to 1."""
    if mode not in ("bilinear", "nearest"):
        error = NotImplementedError if mode == "bicubic" else ValueError
        raise error(f"grid_sample: mode must be 'bilinear' or 'nearest', not {mode!r}")
    if padding_mode not in _PADDING_MODES:
        raise ValueError(
            f"grid_sample: padding_mode must be one of {_PADDING_MODES}, not {padding_mode!r}"
        )
    found: Tensor = _grid_sample(input, grid, mode, padding_mode, bool(align_corners))
    return found


@_C.Replayed
def _grid_sample(input: Tensor, grid: Tensor, mode: str, padding_mode: str, aligns: bool) -> Tensor:
    _check_grid(input, grid)
    shape, rank, dtype = grid.shape[1:-1], input.ndim - 2, working_dtype(grid.dtype)
    lengths = ops.stack([ops.full((), n, dtype, grid.device) for n in input.shape[:1:-1]])
    settings = aligns, padding_mode == "reflection", padding_mode != "zeros"
    if mode == "bilinear" and _has_routines(image := widened(input)):
        positions = builtin_op("_pixel_position")(grid, lengths, *settings)
        samples: Tensor = builtin_op("_sampled")(image, positions, 0, 0, 0)
        return narrowed(samples.contiguous(), input, grid)
    points = grid.reshape((grid.shape[0], 1, math.prod(shape), rank)).mT
    positions = builtin_op("_pixel_position")(points, lengths[:, None], *settings)
    if mode == "bilinear":  # the weights get the image's precision too
        positions = as_dtype(positions, result_type(dtype, limits_of(image.dtype).dtype))
    axes = list(zip(ops.unstack(positions, 2)[::-1], input.shape[2:], strict=True))
    if mode == "nearest":
        index = 0
        for position, length in axes:
            index = builtin_op("_pixel_index")(position, index, length)
        found: Tensor = builtin_op("_pick")(_rows(input), index)
    else:
        found = narrowed(_blended(_rows(input), _corners(axes)), input, grid)
    return found.reshape((*input.shape[:2], *shape))


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid for `grid_sample` that each matrix maps the pixels of a result of this size to."""
    size, rank = tuple(size), len(size) - 2
    if rank not in (2, 3):
        raise NotImplementedError(f"affine_grid: size must be 4D or 5D, not {size}")
    if kind_of(theta.dtype) != "f":
        raise ValueError(f"affine_grid: theta must be floating, not {theta.dtype}")
    if theta.shape != (wanted := (size[0], rank, rank + 1)):
        raise ValueError(
            f"affine_grid: size {size} needs theta of shape {wanted}, not {theta.shape}"
        )
    if min(size) < 1:
        raise ValueError(f"affine_grid: size must be positive, not {size}")
    grid: Tensor = builtin_op("_affine_grid")(theta, size[2:], bool(align_corners))
    return grid
