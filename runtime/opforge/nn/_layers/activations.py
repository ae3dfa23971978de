"""Activations, as layers."""

from opforge.nn import functional
from opforge.nn._module import Module
from opforge_core import Tensor

__all__ = ["GELU", "ReLU"]


class ReLU(Module):
    """`opforge.relu`."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        return functional.relu(input, self.inplace)


class GELU(Module):
    """`opforge.gelu`, or with `approximate="tanh"` its usual approximation."""

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, input: Tensor) -> Tensor:
        return functional.gelu(input, self.approximate)
