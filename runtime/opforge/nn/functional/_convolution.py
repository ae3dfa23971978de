"""Convolution, as functions."""

from collections.abc import Sequence

import opforge_ops as ops
from opforge_core import Tensor

__all__ = ["conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"]

Ints = int | Sequence[int]


def _of_rank(name: str, weight: Tensor, rank: int) -> Tensor:
    """The ops take their rank from the weight, and would read a batch as a spatial axis."""
    if weight.ndim != rank + 2:
        raise ValueError(f"{name}: the weight must have {rank + 2} axes, not shape {weight.shape}")
    return weight


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """`opforge.convolution` of (batch, channels, length)."""
    weight = _of_rank("conv1d", weight, 1)
    return ops.convolution(input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """`opforge.convolution` of (batch, channels, height, width)."""
    weight = _of_rank("conv2d", weight, 2)
    return ops.convolution(input, weight, bias, stride, padding, dilation, groups)


def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """`opforge.convolution` of (batch, channels, depth, height, width)."""
    weight = _of_rank("conv3d", weight, 3)
    return ops.convolution(input, weight, bias, stride, padding, dilation, groups)


def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Tensor:
    """`opforge.transposed_convolution` of (batch, channels, length)."""
    weight = _of_rank("conv_transpose1d", weight, 1)
    return ops.transposed_convolution(
        input, weight, bias, stride, padding, output_padding, dilation, groups
    )


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Tensor:
    """`opforge.transposed_convolution` of (batch, channels, height, width)."""
    weight = _of_rank("conv_transpose2d", weight, 2)
    return ops.transposed_convolution(
        input, weight, bias, stride, padding, output_padding, dilation, groups
    )


def conv_transpose3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Tensor:
    """`opforge.transposed_convolution` of (batch, channels, depth, height, width)."""
    weight = _of_rank("conv_transpose3d", weight, 3)
    return ops.transposed_convolution(
        input, weight, bias, stride, padding, output_padding, dilation, groups
    )
