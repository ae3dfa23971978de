"""Normalisation, as functions."""

import math
from collections.abc import Sequence

from opforge.nn.functional._operands import narrowed, widened
from opforge_core import Tensor
from opforge_core._catalogue import builtin_op
from opforge_core._dtypes import is_half, kind_of

__all__ = ["layer_norm"]


def _standardised(x: Tensor, shape: tuple[int, ...], eps: float, *affine: Tensor | None) -> Tensor:
    """`affine` is a weight and a bias, each of the shape or None."""
    operands = [x, *affine]
    if len(shape) > 1:
        length = math.prod(shape)
        operands = [
            None if each is None else each.reshape((*each.shape[: -len(shape)], length))
            for each in operands
        ]
    result: Tensor = builtin_op("_row_norm")(*operands, eps)
    return result.reshape(x.shape) if len(shape) > 1 else result


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises over the last axes, which must have `normalized_shape`."""
    shape = tuple(normalized_shape)
    if not shape or input.shape[-len(shape) :] != shape:
        raise ValueError(f"layer_norm: shape {input.shape} does not end in {shape}")
    given = [x for x in (input, weight, bias) if x is not None]
    if kind_of(input.dtype) not in "fc":
        raise TypeError(f"layer_norm: the input must be floating, not {input.dtype}")
    if all(isinstance(x, Tensor) and x.shape == shape for x in given[1:]):
        return _standardised(input, shape, eps, weight, bias)
    widens = is_half(input.dtype) and all(isinstance(x, Tensor) for x in given)
    result = _standardised(widened(input) if widens else input, shape, eps, None, None)
    result = result if weight is None else result * weight
    result = result if bias is None else result + bias
    return narrowed(result, *given) if widens else result
