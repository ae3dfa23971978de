"""Padding and patches, as functions."""

import operator
from collections.abc import Sequence
from typing import Any

import opforge_ops as ops
from opforge_core import _C, Tensor
from opforge_core._shapes.windows import per_axis

__all__ = ["fold", "pad", "unfold"]

Sizes = int | Sequence[int]

_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def check_axes(function: str, input: Tensor, rank: int) -> None:
    """Channels come before the `rank` axes, and a batch may come before those."""
    if input.ndim not in (rank + 1, rank + 2):
        raise ValueError(
            f"{function}: the input needs {rank + 2} axes, or {rank + 1} with no batch, but has "
            f"shape {input.shape}"
        )


def _check_width(mode: str, width: int, length: int) -> None:
    if width > length - (mode == "reflect") and mode in ("reflect", "circular") and width > 0:
        raise ValueError(
            f"pad: a width of {width} is too wide for the mode {mode!r} on an axis of length "
            f"{length}; opforge.pad takes any width"
        )


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: complex | None = None
) -> Tensor:
    """`pad` has the widths before and after the last axis, then those of the axis before it, and
    so on. A negative width crops. The modes are constant, reflect, replicate and circular."""
    if mode not in _MODES:
        raise ValueError(f"pad: 'mode' must be one of {', '.join(map(repr, _MODES))}, not {mode!r}")
    if mode != "constant" and value:
        raise ValueError(f"pad: a value is for the mode 'constant', not {mode!r}")
    if len(pad) % 2 or len(pad) > 2 * input.ndim:
        raise ValueError(f"pad: needs pairs of widths for at most {input.ndim} axes, not {pad}")
    given = [*map(operator.index, pad), *[0] * (2 * input.ndim - len(pad))]
    pairs = list(zip(given[::2], given[1::2], strict=True))[::-1]
    # As in PyTorch, a mirror or an edge is of the whole input, and a circle of what is kept.
    crops_first = mode in ("constant", "circular")
    widths, crops = [], []
    for (before, after), length in zip(pairs, input.shape, strict=True):
        start, cut = max(-before, 0), max(-after, 0)
        widths.append((max(before, 0), max(after, 0)))
        stop = length - cut + (0 if crops_first else sum(widths[-1]))
        if stop < start:
            raise ValueError(
                f"pad: the widths {pad} crop more than there is of shape {input.shape}"
            )
        _check_width(mode, max(before, after), stop - start if crops_first else length)
        crops.append(slice(start, stop))
    options: tuple[Any, complex] = _MODES[mode], 0 if value is None else value
    if min(given, default=0) >= 0:
        return ops.pad(input, tuple(widths), *options)
    if crops_first:
        return ops.pad(input[tuple(crops)], tuple(widths), *options)
    return ops.pad(input, tuple(widths), *options)[tuple(crops)].clone()


def unfold(
    input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """The patches of images, as the columns of matrices."""
    columns: Tensor = _unfold(input, kernel_size, dilation, padding, stride)
    return columns


@_C.Replayed
def _unfold(input: Tensor, kernel_size: Sizes, *settings: Any) -> Tensor:
    check_axes("unfold", input, 2)
    sizes = per_axis("unfold: kernel_size", kernel_size, 2)
    return ops.unfold(input, sizes, *settings)


def fold(
    input: Tensor,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:
    """Images that are the sums of the patches in the columns."""
    images: Tensor = _fold(input, output_size, kernel_size, dilation, padding, stride)
    return images


@_C.Replayed
def _fold(input: Tensor, output_size: Sizes, kernel_size: Sizes, *settings: Any) -> Tensor:
    check_axes("fold", input, 1)
    image = per_axis("fold: output_size", output_size, 2)
    sizes = per_axis("fold: kernel_size", kernel_size, 2)
    return ops.fold(input, image, sizes, *settings)
