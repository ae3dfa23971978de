"""Padding and patches, as layers."""

from collections.abc import Sequence

from opforge.nn import functional
from opforge.nn._module import Module
from opforge.nn.functional._windows import Sizes
from opforge_core import Tensor

__all__ = [
    "CircularPad1d",
    "CircularPad2d",
    "CircularPad3d",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "Fold",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "Unfold",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
]


class _Pad(Module):
    """`padding` is one width, or two for each axis from the last."""

    _rank: int
    _mode: str

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        self.padding = (
            tuple(padding) if isinstance(padding, Sequence) else (padding,) * 2 * self._rank
        )

    def forward(self, input: Tensor) -> Tensor:
        return functional.pad(input, self.padding, self._mode)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPad(_Pad):
    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def forward(self, input: Tensor) -> Tensor:
        return functional.pad(input, self.padding, "constant", self.value)

    def extra_repr(self) -> str:
        return f"padding={self.padding}, value={self.value}"


class _ZeroPad(_ConstantPad):
    def __init__(self, padding: Sizes) -> None:
        super().__init__(padding, 0.0)

    def extra_repr(self) -> str:
        return str(self.padding)


class ConstantPad1d(_ConstantPad):
    """Pads the last axis with a value."""

    _rank = 1


class ConstantPad2d(_ConstantPad):
    """Pads the last two axes with a value."""

    _rank = 2


class ConstantPad3d(_ConstantPad):
    """Pads the last three axes with a value."""

    _rank = 3


class ZeroPad1d(_ZeroPad, ConstantPad1d):
    """Pads the last axis with zeros."""


class ZeroPad2d(_ZeroPad, ConstantPad2d):
    """Pads the last two axes with zeros."""


class ZeroPad3d(_ZeroPad, ConstantPad3d):
    """Pads the last three axes with zeros."""


class ReflectionPad1d(_Pad):
    """Pads the last axis with the mirror image of the input."""

    _rank, _mode = 1, "reflect"


class ReflectionPad2d(_Pad):
    """Pads the last two axes with the mirror image of the input."""

    _rank, _mode = 2, "reflect"


class ReflectionPad3d(_Pad):
    """Pads the last three axes with the mirror image of the input."""

    _rank, _mode = 3, "reflect"


class ReplicationPad1d(_Pad):
    """Pads the last axis with the nearest element of the input."""

    _rank, _mode = 1, "replicate"


class ReplicationPad2d(_Pad):
    """Pads the last two axes with the nearest element of the input."""

    _rank, _mode = 2, "replicate"


class ReplicationPad3d(_Pad):
    """Pads the last three axes with the nearest element of the input."""

    _rank, _mode = 3, "replicate"


class CircularPad1d(_Pad):
    """Pads the last axis with the other end of the input."""

    _rank, _mode = 1, "circular"


class CircularPad2d(_Pad):
    """Pads the last two axes with the other end of the input."""

    _rank, _mode = 2, "circular"


class CircularPad3d(_Pad):
    """Pads the last three axes with the other end of the input."""

    _rank, _mode = 3, "circular"


class _Patches(Module):
    def __init__(
        self, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
    ) -> None:
        super().__init__()
        self.kernel_size, self.dilation = kernel_size, dilation
        self.padding, self.stride = padding, stride

    def extra_repr(self) -> str:
        return (
            f"kernel_size={self.kernel_size}, dilation={self.dilation}, padding={self.padding}, "
            f"stride={self.stride}"
        )


class Unfold(_Patches):
    """The patches of images, as the columns of matrices."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)


class Fold(_Patches):
    """Images that are the sums of the patches in the columns."""

    def __init__(
        self,
        output_size: Sizes,
        kernel_size: Sizes,
        dilation: Sizes = 1,
        padding: Sizes = 0,
        stride: Sizes = 1,
    ) -> None:
        super().__init__(kernel_size, dilation, padding, stride)
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.dilation, self.padding, self.stride
        return functional.fold(input, self.output_size, *window)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}, {super().extra_repr()}"
