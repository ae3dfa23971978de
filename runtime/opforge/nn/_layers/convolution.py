"""Convolution, as layers."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy.typing as npt

import opforge_ops as ops
from opforge.nn import functional, init
from opforge.nn._module import Module
from opforge.nn._parameter import Parameter
from opforge.nn.functional._convolution import Ints
from opforge_core import Tensor
from opforge_core._shapes.convolutions import Geometry, geometry

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]


class _Filters(Module):
    """What a convolution and a transposed one both hold."""

    _rank: ClassVar[int]
    _padding_modes: ClassVar[tuple[str, ...]]
    transposed: ClassVar[bool]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints,
        padding: Ints | str,
        output_padding: Ints,
        dilation: Ints,
        groups: int,
        bias: bool,
        padding_mode: str,
        device: str | None,
        dtype: npt.DTypeLike | None,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride = self._per_axis(kernel_size), self._per_axis(stride)
        self.padding = padding if isinstance(padding, str) else self._per_axis(padding)
        self.dilation, self.output_padding = map(self._per_axis, (dilation, output_padding))
        self.padding_mode = padding_mode
        try:
            self._check_settings()
        except ValueError as error:
            raise ValueError(f"{type(self).__name__}: {error}") from None
        channels = (out_channels, in_channels)[:: -1 if self.transposed else 1]
        shape = (channels[0], channels[1] // groups, *self.kernel_size)
        self.weight = Parameter(ops.zeros(shape, dtype, device))
        self.register_parameter(
            "bias", Parameter(ops.zeros(out_channels, dtype, device)) if bias else None
        )
        self.reset_parameters()

    def _per_axis(self, value: Ints) -> tuple[int, ...]:
        values = value if isinstance(value, Iterable) else [value] * self._rank
        return tuple(map(operator.index, values))

    def _geometry(self) -> Geometry:
        return geometry((1, 1, *self.kernel_size), self.stride, self.padding, self.dilation)

    def _check_settings(self) -> None:
        if self.groups < 1 or self.in_channels % self.groups or self.out_channels % self.groups:
            raise ValueError(
                f"groups must be a positive divisor of in_channels={self.in_channels} and "
                f"out_channels={self.out_channels}, not {self.groups}"
            )
        if self.padding_mode not in self._padding_modes:
            modes = " or ".join(map(repr, self._padding_modes))
            raise ValueError(f"padding_mode must be {modes}, not {self.padding_mode!r}")
        if len(self.kernel_size) != self._rank:
            raise ValueError(f"kernel_size must be one int or {self._rank}, not {self.kernel_size}")
        self._geometry()

    def reset_parameters(self) -> None:
        fan_in = math.prod(self.weight.shape[1:])
        bound = fan_in**-0.5 if fan_in else 0
        init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)

    def extra_repr(self) -> str:
        zeros, ones = (0,) * self._rank, (1,) * self._rank
        defaults = {"padding": zeros, "dilation": ones, "output_padding": zeros, "groups": 1}
        parts = [
            f"{self.in_channels}, {self.out_channels}",
            f"kernel_size={self.kernel_size}, stride={self.stride}",
        ]
        for name, default in defaults.items():
            if getattr(self, name) != default:
                parts.append(f"{name}={getattr(self, name)}")
        if self.bias is None:
            parts.append("bias=False")
        if self.padding_mode != "zeros":
            parts.append(f"padding_mode={self.padding_mode}")
        return ", ".join(parts)


class _Convolution(_Filters):
    _padding_modes = ("zeros", "reflect", "replicate", "circular")
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints | str = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: str | None = None,
        dtype: npt.DTypeLike | None = None,
    ) -> None:
        sizes = (in_channels, out_channels, kernel_size, stride, padding, 0, dilation, groups)
        super().__init__(*sizes, bias, padding_mode, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        padding: Any = self.padding
        if self.padding_mode != "zeros":
            ends = [end for pair in reversed(self._geometry().padding) for end in pair]
            input, padding = functional.pad(input, ends, self.padding_mode), 0
        return ops.convolution(
            input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups
        )


class _TransposedConvolution(_Filters):
    _padding_modes = ("zeros",)
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Ints = 1,
        padding_mode: str = "zeros",
        device: str | None = None,
        dtype: npt.DTypeLike | None = None,
    ) -> None:
        sizes = (in_channels, out_channels, kernel_size, stride, padding, output_padding, dilation)
        super().__init__(*sizes, groups, bias, padding_mode, device, dtype)

    def _output_padding_for(self, input: Tensor, output_size: Sequence[int]) -> tuple[int, ...]:
        name, along, rank = type(self).__name__, self._geometry(), self._rank
        if len(output_size) not in (rank, input.ndim) or input.ndim <= rank:
            raise ValueError(
                f"{name}: output_size must have {rank} lengths, or one for each axis of the "
                f"input {input.shape}, not {tuple(output_size)}"
            )
        wanted, covered = tuple(output_size)[-rank:], along.covered(input.shape[-rank:])
        least = tuple(n - sum(pair) for n, pair in zip(covered, along.padding, strict=True))
        most = tuple(n + step - 1 for n, step in zip(least, along.stride, strict=True))
        if not all(low <= n <= high for low, n, high in zip(least, wanted, most, strict=True)):
            raise ValueError(
                f"{name}: for an input of shape {input.shape}, output_size must be from {least} "
                f"to {most}, not {wanted}"
            )
        return tuple(map(operator.sub, wanted, least))

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra = self.output_padding
        if output_size is not None:
            extra = self._output_padding_for(input, output_size)
        settings = (self.stride, self.padding, extra, self.dilation, self.groups)
        return ops.transposed_convolution(input, self.weight, self.bias, *settings)


class Conv1d(_Convolution):
    """A convolution of (batch, channels, length)."""

    _rank = 1


class Conv2d(_Convolution):
    """A convolution of (batch, channels, height, width)."""

    _rank = 2


class Conv3d(_Convolution):
    """A convolution of (batch, channels, depth, height, width)."""

    _rank = 3


class ConvTranspose1d(_TransposedConvolution):
    """A transposed convolution of (batch, channels, length)."""

    _rank = 1


class ConvTranspose2d(_TransposedConvolution):
    """A transposed convolution of (batch, channels, height, width)."""

    _rank = 2


class ConvTranspose3d(_TransposedConvolution):
    """A transposed convolution of (batch, channels, depth, height, width)."""

    _rank = 3
