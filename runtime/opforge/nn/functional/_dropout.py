"""Dropout, as functions."""

import opforge_ops as ops
from opforge_core import Tensor
from opforge_core._dtypes import limits_of

__all__ = ["dropout", "dropout1d", "dropout2d", "dropout3d"]


def check_probability(function: str, p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"{function}: the probability p must be from 0 to 1, not {p}")


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`opforge.dropout`. If not training, or if p is 0, it returns the input and draws nothing."""
    check_probability("dropout", p)
    if not training or p == 0:
        return input
    return ops.dropout(input, p, out=input if inplace else None)


def _drop_channels(input: Tensor, p: float, training: bool, inplace: bool, rank: int) -> Tensor:
    function = f"dropout{rank}d"
    check_probability(function, p)
    if input.ndim - rank not in (1, 2):
        raise ValueError(
            f"{function}: the input has {rank + 2} axes, or {rank + 1} without a batch, but its "
            f"shape is {input.shape}"
        )
    if not training or p == 0:
        return input
    # PyTorch reads three axes as a batch of sequences in dropout2d too.
    kept = 2 if rank == 2 else input.ndim - rank
    shape = input.shape[:kept] + (1,) * (input.ndim - kept)
    real = limits_of(input.dtype).dtype if input.dtype.kind == "c" else input.dtype
    factors = ops.dropout(ops.ones(shape, real, input.device), p)
    return ops.multiply(input, factors, out=input if inplace else None)


def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels, of an input (N, C, L) or (C, L)."""
    return _drop_channels(input, p, training, inplace, 1)


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels, of an input (N, C, H, W) or (N, C, L)."""
    return _drop_channels(input, p, training, inplace, 2)


def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels, of an input (N, C, D, H, W) or (C, D, H, W)."""
    return _drop_channels(input, p, training, inplace, 3)
