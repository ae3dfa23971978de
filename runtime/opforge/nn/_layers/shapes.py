"""Layers that change no value."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

from numpy.lib.array_utils import normalize_axis_index

from opforge._pytorch_members import PyTorchMembers
from opforge.nn._module import Module
from opforge_core import Tensor

__all__ = ["Flatten", "Identity", "Unflatten"]

T = TypeVar("T")


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: T) -> T:
        return input


class Flatten(Module):
    """Merges these two axes, and those between them, into one."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Tensor) -> Tensor:
        return PyTorchMembers.flatten(input, self.start_dim, self.end_dim)

    def extra_repr(self) -> str:
        return f"start_dim={self.start_dim}, end_dim={self.end_dim}"


class Unflatten(Module):
    """Splits an axis into several. One of their lengths may be -1, for what is left."""

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        super().__init__()
        self.dim, self.unflattened_size = dim, unflattened_size

    def forward(self, input: Tensor) -> Tensor:
        axis = normalize_axis_index(self.dim, input.ndim, "Unflatten")
        length, sizes = input.shape[axis], list(self.unflattened_size)
        # Not left to reshape, which can't tell the length in an empty batch.
        if sizes.count(-1) == 1 and (known := -math.prod(sizes)):
            sizes[sizes.index(-1)] = length // known
        if not sizes or min(sizes) < 0 or math.prod(sizes) != length:
            raise ValueError(
                f"Unflatten: an axis of length {length} can't be split as {self.unflattened_size}"
            )
        return input.reshape((*input.shape[:axis], *sizes, *input.shape[axis + 1 :]))

    def extra_repr(self) -> str:
        return f"dim={self.dim}, unflattened_size={self.unflattened_size}"
