"""Activations, as functions."""

import warnings

import numpy.typing as npt

import opforge_ops as ops
from opforge.nn.functional._operands import narrowed, widened
from opforge_core import Tensor
from opforge_core._catalogue import builtin_op
from opforge_core._dtypes import kind_of

__all__ = [
    "elu",
    "gelu",
    "hardtanh",
    "leaky_relu",
    "log_softmax",
    "relu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "tanh",
]


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return ops.relu(input, out=input if inplace else None)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    if approximate not in ("none", "tanh"):
        raise ValueError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}")
    result: Tensor = (ops.gelu if approximate == "none" else builtin_op("_tanh_gelu"))(input)
    return result


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    return ops.silu(input, out=input if inplace else None)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    return ops.elu(input, alpha, out=input if inplace else None)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    return ops.leaky_relu(input, negative_slope, out=input if inplace else None)


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """`clip`, but with the gradient 0 at a bound."""
    if not min_val <= max_val:
        raise ValueError(f"hardtanh: min_val {min_val} must not be above max_val {max_val}")
    out = input if inplace else None
    if kind_of(input.dtype) in "iu":
        return ops.clip(input, int(min_val), int(max_val), out=out)
    result: Tensor = builtin_op("_hardtanh")(input, min_val, max_val, out=out)
    return result


def sigmoid(input: Tensor) -> Tensor:
    return ops.sigmoid(input)


def tanh(input: Tensor) -> Tensor:
    return ops.tanh(input)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`opforge.softplus(beta * input) / beta`, or the input where that product is large."""
    return narrowed(builtin_op("_scaled_softplus")(widened(input), beta, threshold), input)


def _axes(function: str, input: Tensor, dim: int | None, stacklevel: int) -> int | tuple[()]:
    if dim is None:
        dim = 0 if input.ndim in (0, 1, 3) else 1
        problem = f"{function}: leaving out dim is deprecated; pass dim={dim}"
        warnings.warn(problem, stacklevel=stacklevel)
    return () if not input.ndim and dim in (0, -1) else dim


def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: npt.DTypeLike | None = None
) -> Tensor:
    """`opforge.softmax` along `dim`, of the input as `dtype`."""
    input = input if dtype is None else ops.astype(input, dtype, copy=False)
    return ops.softmax(input, _axes("softmax", input, dim, _stacklevel))


def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: npt.DTypeLike | None = None
) -> Tensor:
    """`opforge.log_softmax` along `dim`, of the input as `dtype`."""
    input = input if dtype is None else ops.astype(input, dtype, copy=False)
    return ops.log_softmax(input, _axes("log_softmax", input, dim, _stacklevel))
