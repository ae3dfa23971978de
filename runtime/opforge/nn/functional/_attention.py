"""Attention, as functions."""

import math

import opforge_ops as ops
from opforge._dtypes import broadcast_shapes
from opforge.nn._attention_blocks import Block, BlockedAttention, fits_one_block
from opforge.nn.functional import _dropout
from opforge.nn.functional._operands import beside, with_axes
from opforge_core import _C, Tensor
from opforge_core._dtypes import kind_of, result_type, working_dtype
from opforge_core._tensor.rules import as_dtype

__all__ = ["scaled_dot_product_attention"]

_NAME = "scaled_dot_product_attention"


def _common_shape(*shapes: tuple[int, ...]) -> tuple[int, ...] | None:
    try:
        return broadcast_shapes(*shapes)
    except ValueError:
        return None


def _scores_shape(query: Tensor, key: Tensor, value: Tensor, enable_gqa: bool) -> tuple[int, ...]:
    """Raises unless the operands fit each other."""
    if kind_of(query.dtype) != "f" or not query.dtype == key.dtype == value.dtype:
        raise TypeError(
            f"{_NAME}: query, key and value must have one real floating dtype, not "
            f"{query.dtype}, {key.dtype} and {value.dtype}"
        )
    q, k, v = shapes = query.shape, key.shape, value.shape
    got = f"got {q}, {k} and {v}"
    if min(map(len, shapes)) < 2 + enable_gqa or q[-1] != k[-1] or k[-2] != v[-2]:
        lead = "..., heads" if enable_gqa else "..."
        raise ValueError(
            f"{_NAME}: query, key and value need the shapes ({lead}, L, E), ({lead}, S, E) and "
            f"({lead}, S, Ev); {got}"
        )
    if enable_gqa and any(x[-3] != q[-3] and (not x[-3] or q[-3] % x[-3]) for x in (k, v)):
        raise ValueError(f"{_NAME}: the heads of key and value must divide the query's; {got}")
    batch = _common_shape(q[:-2], *((*x[:-3], 1) if enable_gqa else x[:-2] for x in (k, v)))
    if batch is None:
        hint = "" if enable_gqa else ". For keys with fewer heads, pass enable_gqa=True"
        raise ValueError(f"{_NAME}: the leading axes don't broadcast; {got}{hint}")
    return *batch, q[-2], k[-2]


def _bias(query: Tensor, attn_mask: object, shape: tuple[int, ...]) -> Tensor:
    mask = beside(query, _NAME, "attn_mask", attn_mask)
    if kind_of(mask.dtype) not in "bf":
        raise TypeError(f"{_NAME}: attn_mask must be bool or real floating, not {mask.dtype}")
    if _common_shape(mask.shape, shape) != shape:
        raise ValueError(f"{_NAME}: attn_mask of shape {mask.shape} doesn't broadcast to {shape}")
    if kind_of(mask.dtype) == "f":
        return mask
    return ops.where(mask, ops.zeros((), working_dtype(query.dtype), mask.device), -math.inf)


def _in_groups(x: Tensor, groups: int) -> Tensor:
    """The heads as two axes, so that a key broadcasts over the queries that share it."""
    heads = x.shape[-3]
    if heads == 1:
        return x[..., None, :, :]
    if heads < groups:  # key and value have unlike numbers of heads
        x, heads = ops.repeat(x, groups // heads, axis=-3), groups
    return x.reshape((*x.shape[:-3], groups, heads // groups, *x.shape[-2:]))


@_C.Replayed
def _prepared(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: object, enable_gqa: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor | None, tuple[int, ...], bool]:
    """Those three and a bias, of one dtype and rank; the result's shape; and if it is one block."""
    shape = _scores_shape(query, key, value, enable_gqa)
    operands = [query, key, value, *([] if attn_mask is None else [_bias(query, attn_mask, shape)])]
    dtype = result_type(*(working_dtype(x.dtype) for x in operands))
    operands = [with_axes(as_dtype(x, dtype), len(shape)) for x in operands]
    if enable_gqa and 0 != query.shape[-3] != min(key.shape[-3], value.shape[-3]):
        operands = [_in_groups(x, math.lcm(key.shape[-3], value.shape[-3])) for x in operands]
    q, k, v = operands[:3]
    bias = None if attn_mask is None else operands[3]
    return q, k, v, bias, (*shape[:-1], value.shape[-1]), fits_one_block(q, k, v)


@_C.Replayed
def _in_one_block(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, is_causal: bool, scale: float
) -> Tensor:
    return Block().weights(query, key, bias, is_causal, scale) @ value


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`softmax(scale * query @ key.mT + mask) @ value`. `scale` defaults to `1 / sqrt(E)`.

    A bool mask is true where a query may see a key. With `is_causal`, query `i` sees no key after
    `i`. A query that sees none gives zeros. With `enable_gqa`, neighbouring heads share a key.
    """
    q, k, v, bias, shape, is_small = _prepared(query, key, value, attn_mask, enable_gqa)
    if not 0 <= dropout_p <= 1:
        raise ValueError(f"{_NAME}: dropout_p must be from 0 to 1, not {dropout_p}")
    scale = max(query.shape[-1], 1) ** -0.5 if scale is None else float(scale)
    if dropout_p:
        # Each matrix of the batch draws its own, even if only the values differ.
        weights = Block().weights(q, k, bias, is_causal, scale)
        weights = ops.broadcast_to(weights, broadcast_shapes(weights.shape, (*v.shape[:-2], 1, 1)))
        result = _dropout.dropout(weights, dropout_p) @ v
    elif is_small:
        result = _in_one_block(q, k, v, bias, is_causal, scale)
    else:
        result = BlockedAttention.apply(q, k, v, bias, is_causal, scale)
    return as_dtype(result if result.shape == shape else result.reshape(shape), query.dtype)
