"""Normalisation, as layers."""

from collections.abc import Sequence
from typing import Any

import numpy.typing as npt

import opforge_ops as ops
from opforge.nn import functional, init
from opforge.nn._module import Module
from opforge.nn._parameter import Parameter
from opforge_core import Tensor

__all__ = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "GroupNorm", "LayerNorm", "RMSNorm"]


class _Norm(Module):
    """A weight that starts at 1 and a bias that starts at 0, either of which may be None."""

    def _register_affine(self, ones: Tensor, has_weight: bool, has_bias: bool) -> None:
        self.register_parameter("weight", Parameter(ones) if has_weight else None)
        zeros = ops.zeros(ones.shape, ones.dtype, ones.device)  # a plug-in may lack zeros_like
        self.register_parameter("bias", Parameter(zeros) if has_weight and has_bias else None)

    def reset_parameters(self) -> None:
        for name, parameter in self.named_parameters(recurse=False):
            init.constant_(parameter, name == "weight")


class _RowNorm(_Norm):
    def extra_repr(self) -> str:
        return (
            f"{self.normalized_shape}, eps={self.eps}, elementwise_affine={self.elementwise_affine}"
        )


class LayerNorm(_RowNorm):
    """Gives the last axes mean 0 and variance 1, then scales and shifts each element."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: str | None = None,
        dtype: npt.DTypeLike | None = None,
    ) -> None:
        super().__init__()
        ones = ops.ones(normalized_shape, dtype, device)
        self.normalized_shape, self.eps, self.elementwise_affine = (
            ones.shape,
            eps,
            elementwise_affine,
        )
        self._register_affine(ones, elementwise_affine, bias)

    def forward(self, input: Tensor) -> Tensor:
        return functional.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, bias={self.bias is not None}"


class RMSNorm(_RowNorm):
    """Gives the last axes a root mean square of 1, then scales each element."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: str | None = None,
        dtype: npt.DTypeLike | None = None,
    ) -> None:
        super().__init__()
        ones = ops.ones(normalized_shape, dtype, device)
        self.normalized_shape, self.eps = ones.shape, eps
        self.elementwise_affine = elementwise_affine
        self.register_parameter("weight", Parameter(ones) if elementwise_affine else None)

    def forward(self, x: Tensor) -> Tensor:
        return functional.rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(_Norm):
    """Gives each sample's groups of channels mean 0 and variance 1, then scales and shifts."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: str | None = None,
        dtype: npt.DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(
                f"num_channels ({num_channels}) must be divisible by num_groups ({num_groups})"
            )
        self.num_groups, self.num_channels = num_groups, num_channels
        self.eps, self.affine = eps, affine
        self._register_affine(ops.ones(num_channels, dtype, device), affine, bias)

    def forward(self, input: Tensor) -> Tensor:
        return functional.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return (
            f"{self.num_groups}, {self.num_channels}, eps={self.eps}, affine={self.affine}, "
            f"bias={self.bias is not None}"
        )


class _BatchNorm(_Norm):
    _version = 2  # as in PyTorch, whose version 1 had no num_batches_tracked
    _ranks: tuple[int, ...]  # that the input may have

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: str | None = None,
        dtype: npt.DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self._register_affine(ops.ones(num_features, dtype, device), affine, bias)
        starts = {
            "running_mean": ops.zeros(num_features, dtype, device),
            "running_var": ops.ones(num_features, dtype, device),
            "num_batches_tracked": ops.zeros((), "int64", device),
        }
        for name, start in starts.items():
            self.register_buffer(name, start if track_running_stats else None)

    def reset_running_stats(self) -> None:
        if self.track_running_stats:
            self.running_mean[...], self.running_var[...] = 0, 1
            self.num_batches_tracked[...] = 0

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in self._ranks:
            ranks = " or ".join(f"{rank}D" for rank in self._ranks)
            raise ValueError(
                f"{type(self).__name__}: expected {ranks} input (got {input.ndim}D input)"
            )
        tracks = self.training and self.track_running_stats
        batches = self.num_batches_tracked if tracks else None
        rate = self.momentum
        if rate is None:  # a plain mean of the batches so far
            rate = 0.0 if batches is None else 1 / (int(batches) + 1)
        mean, var = self.running_mean, self.running_var
        if self.training and not tracks:
            mean = var = None
        uses_batch = self.training or (mean is None and var is None)
        result = functional.batch_norm(
            input, mean, var, self.weight, self.bias, uses_batch, rate, self.eps
        )
        if batches is not None:
            batches += 1
        return result

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any], *rest: Any
    ) -> None:
        count = self.num_batches_tracked
        if count is not None and (local_metadata.get("version") or 1) < 2:
            kept = ops.zeros((), "int64", "cpu") if count.device == "meta" else count
            state_dict.setdefault(f"{prefix}num_batches_tracked", kept)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *rest)

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, affine={self.affine}, "
            f"bias={self.bias is not None}, track_running_stats={self.track_running_stats}"
        )


class BatchNorm1d(_BatchNorm):
    """Batch norm of an (N, C) or (N, C, L) input."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Batch norm of an (N, C, H, W) input."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Batch norm of an (N, C, D, H, W) input."""

    _ranks = (5,)
