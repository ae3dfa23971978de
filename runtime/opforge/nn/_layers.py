"""Layers. Their weights are of the device's default float dtype, and start as in PyTorch."""

from collections.abc import Sequence

import numpy.typing as npt

import opforge_ops as ops
from opforge.nn import functional, init
from opforge.nn._module import Module
from opforge.nn._parameter import Parameter
from opforge_core import Tensor


class Linear(Module):
    """`input @ weight.T + bias` on the last axis."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: str | None = None,
        dtype: npt.DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.weight = Parameter(ops.zeros((out_features, in_features), dtype, device))
        self.register_parameter(
            "bias", Parameter(ops.zeros(out_features, dtype, device)) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = self.in_features**-0.5 if self.in_features else 0
        for parameter in self.parameters(recurse=False):
            init.uniform_(parameter, -bound, bound)

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}"


class Embedding(Module):
    """Vectors by index. The row `padding_idx` starts as zeros and isn't trained."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        device: str | None = None,
        dtype: npt.DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = padding_idx and functional._padding_row(padding_idx, num_embeddings)
        self.weight = Parameter(ops.zeros((num_embeddings, embedding_dim), dtype, device))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.data[self.padding_idx] = 0

    def forward(self, input: Tensor) -> Tensor:
        return functional.embedding(input, self.weight, self.padding_idx)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.num_embeddings}, {self.embedding_dim}{padding}"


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
