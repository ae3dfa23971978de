"""Linear maps, as functions."""

from opforge_core import Tensor
from opforge_core._catalogue import builtin_op

__all__ = ["linear"]


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`."""
    product: Tensor = builtin_op("_linear")(input, weight)
    return product if bias is None else product + bias
