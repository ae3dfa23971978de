"""Vectors by index, as functions."""

from typing import Literal

import opforge_ops as ops
from opforge.linalg import vector_norm
from opforge.nn.functional._operands import beside, narrowed, widened
from opforge_core import Tensor, _shapes
from opforge_core._devices.creation import asarray
from opforge_core._dtypes import is_half, working_dtype

__all__ = ["embedding", "embedding_bag", "one_hot"]

BagMode = Literal["sum", "mean", "max"]


def padding_row(padding_idx: int, rows: int) -> int:
    return _shapes.row("padding_idx", padding_idx, rows)


def refuse_sparse(function: str, sparse: bool) -> None:
    if sparse:
        raise NotImplementedError(f"{function}: sparse=True is not supported; gradients are dense")


def _rows(function: str, weight: Tensor, indices: Tensor) -> Tensor:
    rows = ops.take(weight, indices, 0)
    if indices.size and indices.device != "meta" and (lowest := indices.min().item()) < 0:
        raise IndexError(f"{function}: index {lowest} is negative")
    return rows


def _limit_norms(
    function: str, weight: Tensor, indices: Tensor, max_norm: float, norm_type: float
) -> None:
    """Shrinks, in place, each row at the indices whose norm is above max_norm."""
    _shapes.single_matrix(weight.shape)
    if not max_norm >= 0:
        raise ValueError(f"{function}: max_norm must be at least 0, not {max_norm}")
    if weight.dtype.kind in "biu":
        raise TypeError(f"{function}: max_norm needs a floating-point weight, not {weight.dtype}")
    table = weight.detach()
    rows = widened(_rows(function, table, indices))
    norms = vector_norm(rows, axis=-1, keepdims=True, ord=norm_type)
    table[indices] = ops.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)


def _scaled_by_frequency(weight: Tensor, indices: Tensor) -> Tensor:
    """A view of the table, in which a row's gradient is divided by how often its index occurs."""
    table, picks = weight[...], indices.reshape(-1).astype("int64")

    def scaled(grad: Tensor) -> Tensor:
        none = ops.zeros(weight.shape[:1], "int64", weight.device)
        counts = ops.maximum(ops.scatter_add(none, 0, picks, ops.ones_like(picks)), 1)
        divisors = counts.reshape(counts.shape + (1,) * (grad.ndim - 1))
        return narrowed(widened(grad) / divisors.astype(working_dtype(grad.dtype)), grad)

    if table.requires_grad:
        table.register_hook(scaled)
    return table


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` at the indices. The row `padding_idx` gets no gradient.

    Those whose norm is above `max_norm` are first shrunk to it, in `weight` itself.
    """
    refuse_sparse("embedding", sparse)
    indices = beside(weight, "embedding", "input", input)
    padding = None if padding_idx is None else padding_row(padding_idx, len(weight))
    if max_norm is not None:
        _limit_norms("embedding", weight, indices, max_norm, norm_type)
    table = _scaled_by_frequency(weight, indices) if scale_grad_by_freq else weight
    rows = _rows("embedding", table, indices)
    if padding is None:
        return rows
    return ops.where(ops.equal(indices, padding)[..., None], rows.detach(), rows)


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: BagMode = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """`opforge.embedding_bag`, with PyTorch's order of arguments and the options of `embedding`."""
    refuse_sparse("embedding_bag", sparse)
    if scale_grad_by_freq and mode == "max":
        raise ValueError("embedding_bag: scale_grad_by_freq needs mode='sum' or 'mean'")
    indices = beside(weight, "embedding_bag", "input", input)
    if max_norm is not None:
        _limit_norms("embedding_bag", weight, indices, max_norm, norm_type)
    if scale_grad_by_freq:
        weight = _scaled_by_frequency(weight, indices)
    if is_half(weight.dtype) and weight.ndim == 2 and 0 < indices.size < len(weight):
        # The op widens its whole table, so it gets one of only the rows that are used.
        used = ops.arange(indices.size, device=weight.device).reshape(indices.shape)
        if padding_idx is not None:
            is_padding = ops.equal(indices, padding_row(padding_idx, len(weight)))
            used, padding_idx = ops.where(is_padding, indices.size, used), indices.size
        picks = ops.concat([indices, indices.reshape(-1)[:1]], axis=None)
        weight, indices = _rows("embedding_bag", weight, picks), used
    return ops.embedding_bag(
        weight, indices, offsets, per_sample_weights, mode, include_last_offset, padding_idx
    )


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """A new last axis, with 1 at each class and 0 elsewhere. By default it ends at the largest."""
    classes = asarray(tensor)
    if classes.dtype.kind not in "iu":
        raise TypeError(f"one_hot: the classes must be integers, not {classes.dtype}")
    if not hasattr(num_classes, "__index__"):
        raise TypeError(f"one_hot: num_classes must be an int, not {num_classes!r}")
    if classes.size and classes.device != "meta":
        lowest, highest = classes.min().item(), classes.max().item()
        num_classes = highest + 1 if num_classes == -1 else num_classes
        if lowest < 0:
            raise ValueError(f"one_hot: class {lowest} is negative")
        if highest >= num_classes:
            raise ValueError(f"one_hot: class {highest} is not one of the {num_classes} classes")
    if num_classes < 1:
        raise ValueError("one_hot: with no classes to look at, num_classes must be at least 1")
    every_class = ops.arange(num_classes, device=classes.device)
    return ops.astype(ops.equal(classes[..., None], every_class), "int64")
