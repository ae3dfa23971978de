"""Normalisation, as layers."""

from collections.abc import Sequence

import numpy.typing as npt

import opforge_ops as ops
from opforge.nn import functional, init
from opforge.nn._module import Module
from opforge.nn._parameter import Parameter
from opforge_core import Tensor

__all__ = ["LayerNorm"]


class LayerNorm(Module):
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
        self.register_parameter("weight", Parameter(ones) if elementwise_affine else None)
        has_bias = elementwise_affine and bias
        self.register_parameter("bias", Parameter(ops.zeros_like(ones)) if has_bias else None)

    def reset_parameters(self) -> None:
        for name, parameter in self.named_parameters(recurse=False):
            init.constant_(parameter, name == "weight")

    def forward(self, input: Tensor) -> Tensor:
        return functional.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return (
            f"{self.normalized_shape}, eps={self.eps}, elementwise_affine={self.elementwise_affine}"
        )
