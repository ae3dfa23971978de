"""Attention a block of heads and queries at a time, so that no whole matrix of weights exists.

Backward computes each block's weights again. All operands have the same number of axes.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import opforge_ops as ops
from opforge._dtypes import broadcast_shapes
from opforge.autograd import Function, FunctionCtx
from opforge_core import Tensor
from opforge_core._catalogue import builtin_op
from opforge_core._modes import is_grad_enabled

# The weights of a block. On the host they stay in cache; a GPU needs more to repay its launches.
_HOST_BLOCK, _DEVICE_BLOCK = 2**18, 2**25
_FEWEST_QUERIES = 128  # for a product at full speed
_FEW_KEYS = 1024
_ALL = slice(None)


class Block(NamedTuple):
    batch: tuple[slice, ...] = ()  # of the leading axes
    queries: slice = _ALL
    keys: slice = _ALL

    def _part(self, x: Tensor, rows: slice, columns: slice) -> Tensor:
        pairs = zip(self.batch, x.shape, strict=False)
        return x[(*(_ALL if n == 1 else part for part, n in pairs), ..., rows, columns)]

    def of_queries(self, x: Tensor) -> Tensor:
        return self._part(x, self.queries, _ALL)

    def of_keys(self, x: Tensor) -> Tensor:
        return self._part(x, self.keys, _ALL)

    def of_scores(self, x: Tensor) -> Tensor:
        rows, columns = (n == 1 for n in x.shape[-2:])
        return self._part(x, _ALL if rows else self.queries, _ALL if columns else self.keys)

    def weights(
        self, query: Tensor, key: Tensor, bias: Tensor | None, is_causal: bool, scale: float
    ) -> Tensor:
        scores = self.of_queries(query) @ self.of_keys(key).mT
        if bias is not None:
            bias = self.of_scores(bias)
            bias = ops.broadcast_to(bias, (*bias.shape[:-1], scores.shape[-1]))
        first, last = self.queries.start or 0, None
        if is_causal:
            last = ops.arange(first, first + scores.shape[-2], device=scores.device)
        weights: Tensor = builtin_op("_attention_weights")(scores, bias, last, scale)
        return weights


def _batch_shape(*operands: Tensor) -> tuple[int, ...]:
    return broadcast_shapes(*(x.shape[:-2] for x in operands))


def _room(device: str) -> int:
    return _HOST_BLOCK if device in ("cpu", "numpy") else _DEVICE_BLOCK


def fits_one_block(query: Tensor, key: Tensor, value: Tensor) -> bool:
    count = math.prod(_batch_shape(query, key, value)) * query.shape[-2] * key.shape[-2]
    return query.device == "meta" or count <= _room(query.device)


def _pieces(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def _batches(shape: tuple[int, ...], most: int) -> Iterator[tuple[slice, ...]]:
    """Parts of the batch with at most this many matrices."""
    steps: list[int] = []
    for length in reversed(shape):
        steps.insert(0, max(min(length, most), 1))
        most //= length
    return itertools.product(*map(_pieces, shape, steps))


def _blocks(query: Tensor, key: Tensor, value: Tensor, is_causal: bool) -> Iterator[Block]:
    room, length, keys = _room(query.device), query.shape[-2], key.shape[-2]
    step = max(_FEWEST_QUERIES, room // keys)
    if is_causal and room == _HOST_BLOCK:
        # Short runs of queries leave out most of the mask's half. With few keys, that gains more
        # than the products lose.
        step = _FEWEST_QUERIES // 2 if keys <= _FEW_KEYS else _FEWEST_QUERIES
    for queries in _pieces(length, step):
        seen = min(queries.stop, keys) if is_causal else keys
        most = room // ((queries.stop - queries.start) * seen)
        for batch in _batches(_batch_shape(query, key, value), most):
            yield Block(batch, queries, slice(seen))


def _zeros_laid_out_as(model: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Heads that were split from one row can then be merged again without a copy."""
    order = [*sorted(range(model.ndim - 1), key=lambda axis: -abs(model.strides[axis])), -1]
    zeros = ops.zeros([shape[axis] for axis in order], model.dtype, model.device)
    return ops.permute_dims(zeros, [*map(order.index, range(model.ndim - 1)), -1])


def _add(total: Tensor, term: Tensor) -> None:
    """Undoes the operand's broadcasting too."""
    axes = tuple(axis for axis, n in enumerate(total.shape) if n == 1 != term.shape[axis])
    total += term.sum(axes, keepdims=True) if axes else term


class BlockedAttention(Function):
    @staticmethod
    def forward(ctx: FunctionCtx, *arguments: Any) -> Tensor:
        query, key, value, bias, is_causal, scale = arguments
        ctx.save_for_backward(query, key, value, bias)
        ctx.is_causal, ctx.scale = is_causal, scale
        shape = *_batch_shape(query, key, value), query.shape[-2], value.shape[-1]
        result = _zeros_laid_out_as(query, shape)
        for block in _blocks(query, key, value, is_causal):
            weights = block.weights(query, key, bias, is_causal, scale)
            block.of_queries(result)[...] = weights @ block.of_keys(value)
        return result

    @staticmethod
    def backward(ctx: FunctionCtx, grad: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value, bias = operands = ctx.saved_tensors
        of_query, of_key, of_value, of_bias = gradients = [
            _zeros_laid_out_as(x, x.shape) if is_needed else None
            for x, is_needed in zip(operands, ctx.needs_input_grad, strict=False)
        ]
        adjoint = builtin_op("_softmax_adjoint")
        # A higher order keeps all the weights, however they are cut up.
        for block in [Block()] if is_grad_enabled() else _blocks(query, key, value, ctx.is_causal):
            weights = block.weights(query, key, bias, ctx.is_causal, ctx.scale)
            upstream = block.of_queries(grad)
            if of_value is not None:
                _add(block.of_keys(of_value), weights.mT @ upstream)
            if of_query is of_key is of_bias is None:
                continue
            slopes = upstream @ block.of_keys(value).mT
            if of_bias is not None:
                _add(block.of_scores(of_bias), adjoint(slopes, weights))
            slopes = adjoint(slopes, weights, ctx.scale)
            if of_query is not None:
                _add(block.of_queries(of_query), slopes @ block.of_keys(key))
            if of_key is not None:
                _add(block.of_keys(of_key), slopes.mT @ block.of_queries(query))
        return *gradients, None, None
