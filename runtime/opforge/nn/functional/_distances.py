"""Distances, as functions."""

import math
from collections.abc import Sequence

import opforge_ops as ops
from opforge._dtypes import broadcast_shapes
from opforge.linalg import vector_norm
from opforge.nn.functional._operands import narrowed, widened, with_axes
from opforge_core import Tensor
from opforge_core._catalogue import builtin_op
from opforge_core._dtypes import kind_of

__all__ = ["cosine_similarity", "normalize", "pairwise_distance", "pdist"]

_ROOM = 2.0**40


def _over_norm(x: Tensor, p: float, axes: int | tuple[int, ...] | None, eps: float) -> Tensor:
    if p == 2 and isinstance(axes, int) and x.dtype.kind == "f":
        result: Tensor = builtin_op("_direction")(x, eps, axes)
        return result
    # Large rows are scaled down, or their norm could overflow. A count of non-zeros doesn't scale.
    peaks = vector_norm(x.data, axes, True, math.inf)
    scale = ops.where(peaks > _ROOM, 1 / _ROOM if p > 0 else 1, ops.ones_like(peaks))
    x = x * scale
    return x / ops.clip(vector_norm(x, axes, True, p), eps * scale)


def normalize(
    input: Tensor,
    p: float = 2.0,
    dim: int | Sequence[int] | None = 1,
    eps: float = 1e-12,
    out: Tensor | None = None,
) -> Tensor:
    """The input over its `p`-norm along `dim`, or over `eps` if that is larger."""
    if kind_of(input.dtype) not in "fc":
        raise TypeError(f"normalize: the input must be floating, not {input.dtype}")
    axes = tuple(dim) or None if isinstance(dim, Sequence) else dim
    axes = None if not input.ndim and axes in (0, -1) else axes
    result = narrowed(_over_norm(widened(input), p, axes, eps), input)
    return result if out is None else ops.positive(result, out=out)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between rows along `dim`. A length below `eps` counts as `eps`."""
    if not eps >= 0:
        raise ValueError(f"cosine_similarity: eps must not be negative, but is {eps}")
    shape = broadcast_shapes(x1.shape, x2.shape) or (1,)
    if not -len(shape) <= dim < len(shape):
        raise IndexError(f"cosine_similarity: dim {dim} is out of range for the shape {shape}")
    rows = [ops.moveaxis(with_axes(widened(x), len(shape)), dim, -1) for x in (x1, x2)]
    rows = [ops.broadcast_to(x, (*x.shape[:-1], shape[dim])) for x in rows]
    return narrowed(builtin_op("_cosine")(*rows, eps), x1, x2)


def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The `p`-norm of `x1 - x2 + eps` along the last axis."""
    gaps = widened(x1) - widened(x2) + eps
    return narrowed(vector_norm(gaps, -1 if gaps.ndim else None, keepdim, p), x1, x2)


def pdist(input: Tensor, p: float = 2.0) -> Tensor:
    """`opforge.pdist`: the distance of each row from each later row."""
    return ops.pdist(input, p)
