"""Activations, as functions."""

import opforge_ops as ops
from opforge_core import Tensor
from opforge_core._catalogue import builtin_op

__all__ = ["gelu", "relu"]


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return ops.relu(input, out=input if inplace else None)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    if approximate not in ("none", "tanh"):
        raise ValueError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}")
    result: Tensor = (ops.gelu if approximate == "none" else builtin_op("_tanh_gelu"))(input)
    return result
