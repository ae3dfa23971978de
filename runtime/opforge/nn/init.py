"""Filling tensors in place, without history. `opforge.manual_seed` makes the draws repeatable."""

from collections.abc import Callable
from typing import Any

from opforge import _random
from opforge_core import Tensor
from opforge_core._devices.creation import asarray
from opforge_core._dtypes import kind_of

__all__ = ["constant_", "normal_", "ones_", "uniform_", "zeros_"]


def constant_(tensor: Tensor, val: complex) -> Tensor:
    tensor.data[...] = val
    return tensor


def zeros_(tensor: Tensor) -> Tensor:
    return constant_(tensor, False)


def ones_(tensor: Tensor) -> Tensor:
    return constant_(tensor, True)


def _fill(tensor: Tensor, draw: Callable[[tuple[int, ...]], Any]) -> Tensor:
    if kind_of(tensor.dtype) not in "fc":
        raise TypeError(f"cannot draw random values for a tensor of dtype {tensor.dtype}")
    if tensor.device != "meta":
        values = draw(tensor.shape)
        values = values + 1j * draw(tensor.shape) if tensor.dtype.kind == "c" else values
        tensor.data[...] = asarray(values, tensor.dtype, device=tensor.device)
    return tensor


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    """Uniform from a to b, in each part of a complex number."""
    return _fill(tensor, lambda shape: _random.generator().uniform(a, b, shape))


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    """Normal. The parts of a complex number share the variance, and the real one has the mean."""
    spread = std * 0.5**0.5 if tensor.dtype.kind == "c" else std
    _fill(tensor, lambda shape: _random.generator().normal(0, spread, shape)).data += mean
    return tensor
