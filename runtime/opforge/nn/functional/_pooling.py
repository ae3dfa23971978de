"""Pooling, as functions. The input has channels and the pooled axes, and may have a batch."""

from collections.abc import Sequence
from typing import Any

import opforge_ops as ops
from opforge.nn.functional._operands import as_pytorch_lays
from opforge.nn.functional._windows import Sizes, check_axes
from opforge_core import _C, Tensor
from opforge_core._shapes.windows import per_axis

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
]

OutputSize = int | Sequence[int | None] | None


def _peaks(values: Tensor, indices: Tensor, rank: int, return_indices: bool) -> Any:
    values = as_pytorch_lays(values, rank)
    return (values, as_pytorch_lays(indices, rank)) if return_indices else values


@_C.Replayed
def _max_pool(
    rank: int, input: Tensor, kernel_size: Sizes, settings: tuple[Any, ...], return_indices: bool
) -> Any:
    check_axes(name := f"max_pool{rank}d", input, rank)
    found = ops.max_pool(input, per_axis(f"{name}: kernel_size", kernel_size, rank), *settings)
    return _peaks(*found, rank, return_indices)


@_C.Replayed
def _avg_pool(rank: int, input: Tensor, kernel_size: Sizes, *settings: Any) -> Tensor:
    check_axes(name := f"avg_pool{rank}d", input, rank)
    means = ops.avg_pool(input, per_axis(f"{name}: kernel_size", kernel_size, rank), *settings)
    return as_pytorch_lays(means, rank)


@_C.Replayed
def _adaptive_max_pool(rank: int, input: Tensor, size: OutputSize, return_indices: bool) -> Any:
    check_axes(name := f"adaptive_max_pool{rank}d", input, rank)
    found = ops.adaptive_max_pool(input, per_axis(f"{name}: output_size", size, rank))
    return _peaks(*found, rank, return_indices)


@_C.Replayed
def _adaptive_avg_pool(rank: int, input: Tensor, size: OutputSize) -> Tensor:
    check_axes(name := f"adaptive_avg_pool{rank}d", input, rank)
    means = ops.adaptive_avg_pool(input, per_axis(f"{name}: output_size", size, rank))
    return as_pytorch_lays(means, rank)


def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """`opforge.max_pool` along the last axis."""
    return _max_pool(1, input, kernel_size, (stride, padding, dilation, ceil_mode), return_indices)


def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """`opforge.max_pool` along the last two axes."""
    return _max_pool(2, input, kernel_size, (stride, padding, dilation, ceil_mode), return_indices)


def max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """`opforge.max_pool` along the last three axes."""
    return _max_pool(3, input, kernel_size, (stride, padding, dilation, ceil_mode), return_indices)


def avg_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """`opforge.avg_pool` along the last axis."""
    return _avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad)


def avg_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """`opforge.avg_pool` along the last two axes."""
    return _avg_pool(
        2, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


def avg_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """`opforge.avg_pool` along the last three axes."""
    return _avg_pool(
        3, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


def adaptive_max_pool1d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """`opforge.adaptive_max_pool` along the last axis."""
    return _adaptive_max_pool(1, input, output_size, return_indices)


def adaptive_max_pool2d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """`opforge.adaptive_max_pool` along the last two axes."""
    return _adaptive_max_pool(2, input, output_size, return_indices)


def adaptive_max_pool3d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """`opforge.adaptive_max_pool` along the last three axes."""
    return _adaptive_max_pool(3, input, output_size, return_indices)


def adaptive_avg_pool1d(input: Tensor, output_size: OutputSize) -> Tensor:
    """`opforge.adaptive_avg_pool` along the last axis."""
    return _adaptive_avg_pool(1, input, output_size)


def adaptive_avg_pool2d(input: Tensor, output_size: OutputSize) -> Tensor:
    """`opforge.adaptive_avg_pool` along the last two axes."""
    return _adaptive_avg_pool(2, input, output_size)


def adaptive_avg_pool3d(input: Tensor, output_size: OutputSize) -> Tensor:
    """`opforge.adaptive_avg_pool` along the last three axes."""
    return _adaptive_avg_pool(3, input, output_size)
