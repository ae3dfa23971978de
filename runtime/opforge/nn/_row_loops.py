"""When the layers and losses run fused loops over rows, and how layer_norm does."""

import math
from functools import lru_cache

import opforge_ops as ops
from opforge_core import _C, Tensor
from opforge_core._catalogue import builtin_op
from opforge_core._dtypes import DType, kind_of

_LONGEST_LONE_ROW = 2**16  # threads would share a longer one


def suits_row_loops(x: Tensor, length: int) -> bool:
    """Whether fused loops can take rows of this length, and beat passes over the whole tensor.

    Threads share only the rows. Their number has no say here, since it must not change a result.
    """
    if not length or not isinstance(x, Tensor) or x.device != "cpu" or kind_of(x.dtype) != "f":
        return False
    return length <= _LONGEST_LONE_ROW or x.size >= 16 * length


@lru_cache(maxsize=16)
def constant(value: float, shape: tuple[int, ...], dtype: DType) -> Tensor:
    return ops.broadcast_to(ops.full((), value, dtype, "cpu"), shape)


def normalised_by_row(
    input: Tensor, shape: tuple[int, ...], weight: Tensor, bias: Tensor | None, eps: float
) -> Tensor:
    operands = [input, weight, constant(-0.0, shape, input.dtype) if bias is None else bias]
    if _C.grad_mode.get() and any(x.requires_grad for x in operands):
        operands[0] = +input  # backward reads it, and a residual connection may write to it first
    if len(shape) > 1:
        operands = [x.reshape((*x.shape[: -len(shape)], math.prod(shape))) for x in operands]
    result: Tensor = builtin_op("_row_norm")(*operands, eps)
    return result.reshape(input.shape) if len(shape) > 1 else result
