"""Linear maps, as layers."""

import numpy.typing as npt

import opforge_ops as ops
from opforge.nn import functional, init
from opforge.nn._module import Module
from opforge.nn._parameter import Parameter
from opforge_core import Tensor

__all__ = ["Linear"]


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
        init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}"
