"""Vectors by index, as functions."""

from typing import Literal

import opforge_ops as ops
from opforge.nn.functional._operands import beside
from opforge_core import Tensor, _shapes
from opforge_core._devices.creation import asarray
from opforge_core._dtypes import is_half

__all__ = ["embedding", "embedding_bag", "one_hot"]

BagMode = Literal["sum", "mean", "max"]


def padding_row(padding_idx: int, rows: int) -> int:
    return _shapes.row("padding_idx", padding_idx, rows)


def refuse_bag_options(max_norm: float | None, scale_grad_by_freq: bool, sparse: bool) -> None:
    if max_norm is not None or scale_grad_by_freq or sparse:
        raise NotImplementedError(
            "embedding_bag: max_norm, scale_grad_by_freq and sparse are not supported"
        )


def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` at the indices. The row `padding_idx` gets no gradient."""
    indices = beside(weight, "embedding", "input", input)
    rows = ops.take(weight, indices, 0)
    if indices.size and indices.device != "meta" and (lowest := indices.min().item()) < 0:
        raise IndexError(f"embedding: index {lowest} is negative")
    if padding_idx is None:
        return rows
    is_padding = ops.equal(indices, padding_row(padding_idx, len(weight)))
    return ops.where(is_padding[..., None], rows.detach(), rows)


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
    """`opforge.embedding_bag`, with PyTorch's order of arguments."""
    refuse_bag_options(max_norm, scale_grad_by_freq, sparse)
    indices = beside(weight, "embedding_bag", "input", input)
    if is_half(weight.dtype) and weight.ndim == 2 and 0 < indices.size < len(weight):
        # The op widens its whole table, so it gets one of only the rows that are used.
        used = ops.arange(indices.size, device=weight.device).reshape(indices.shape)
        if padding_idx is not None:
            is_padding = ops.equal(indices, padding_row(padding_idx, len(weight)))
            used, padding_idx = ops.where(is_padding, indices.size, used), indices.size
        weight = embedding(ops.concat([indices, indices.reshape(-1)[:1]], axis=None), weight)
        indices = used
    return ops.embedding_bag(
        weight, indices, offsets, per_sample_weights, mode, include_last_offset, padding_idx
    )


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """A new last axis, with 1 at each class and 0 elsewhere. By default it ends at the largest."""
    classes = asarray(tensor)
    if classes.dtype.kind not in "iu":
        raise TypeError(f"one_hot: the classes must be integers, not {classes.dtype}")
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
