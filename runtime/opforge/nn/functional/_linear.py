"""Linear maps, as functions."""

from opforge_core import Tensor
from opforge_core._catalogue import builtin_op

__all__ = ["linear"]


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`."""
    is_fused = isinstance(bias, Tensor) and _fits(bias, weight)
    product: Tensor = builtin_op("_linear")(input, weight, bias if is_fused else None)
    return product if is_fused or bias is None else product + bias


def _fits(bias: Tensor, weight: object) -> bool:
    """Any other bias may broadcast or promote the product."""
    if not isinstance(weight, Tensor):
        return False
    return bias.dtype == weight.dtype and bias.shape == weight.shape[:1]
