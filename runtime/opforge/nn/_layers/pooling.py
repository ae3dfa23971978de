"""Pooling, as layers."""

from collections.abc import Callable, Sequence
from typing import Any

from opforge.nn import functional
from opforge.nn._module import Module
from opforge.nn.functional._pooling import OutputSize
from opforge.nn.functional._windows import Sizes
from opforge_core import Tensor

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
]


class _MaxPool(Module):
    _pool: Callable[..., Any]

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation = padding, dilation
        self.return_indices, self.ceil_mode = return_indices, ceil_mode

    def forward(self, input: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return self._pool(input, *window, self.ceil_mode, self.return_indices)

    def extra_repr(self) -> str:
        return (
            f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}, "
            f"dilation={self.dilation}, ceil_mode={self.ceil_mode}"
        )


class _AvgPool(Module):
    _pool: Callable[..., Tensor]

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        divisor = () if self.divisor_override is None else (self.divisor_override,)
        return self._pool(input, *window, self.count_include_pad, *divisor)

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"


class _AdaptiveAvgPool(Module):
    _pool: Callable[..., Tensor]

    def __init__(self, output_size: OutputSize) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        return self._pool(input, self.output_size)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"


class _AdaptiveMaxPool(Module):
    _pool: Callable[..., Any]

    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        super().__init__()
        self.output_size, self.return_indices = output_size, return_indices

    def forward(self, input: Tensor) -> Any:
        return self._pool(input, self.output_size, self.return_indices)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"


class MaxPool1d(_MaxPool):
    """The largest element of each window along the last axis."""

    _pool = staticmethod(functional.max_pool1d)


class MaxPool2d(_MaxPool):
    """The largest element of each window along the last two axes."""

    _pool = staticmethod(functional.max_pool2d)


class MaxPool3d(_MaxPool):
    """The largest element of each window along the last three axes."""

    _pool = staticmethod(functional.max_pool3d)


class AvgPool1d(_AvgPool):
    """The mean of each window along the last axis."""

    _pool = staticmethod(functional.avg_pool1d)

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        given = kernel_size, kernel_size if stride is None else stride, padding
        size, step, width = (tuple(n) if isinstance(n, Sequence) else (n,) for n in given)
        super().__init__(size, step, width, ceil_mode, count_include_pad)


class AvgPool2d(_AvgPool):
    """The mean of each window along the last two axes."""

    _pool = staticmethod(functional.avg_pool2d)


class AvgPool3d(_AvgPool):
    """The mean of each window along the last three axes."""

    _pool = staticmethod(functional.avg_pool3d)


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """Brings the last axis to a size, by the largest element of each part."""

    _pool = staticmethod(functional.adaptive_max_pool1d)


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """Brings the last two axes to a size, by the largest element of each part."""

    _pool = staticmethod(functional.adaptive_max_pool2d)


class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    """Brings the last three axes to a size, by the largest element of each part."""

    _pool = staticmethod(functional.adaptive_max_pool3d)


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    """Brings the last axis to a size, by the mean of each part."""

    _pool = staticmethod(functional.adaptive_avg_pool1d)


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    """Brings the last two axes to a size, by the mean of each part."""

    _pool = staticmethod(functional.adaptive_avg_pool2d)


class AdaptiveAvgPool3d(_AdaptiveAvgPool):
    """Brings the last three axes to a size, by the mean of each part."""

    _pool = staticmethod(functional.adaptive_avg_pool3d)
