"""Vectors by index, as functions."""

import opforge_ops as ops
from opforge.nn.functional._operands import beside
from opforge_core import Tensor

__all__ = ["embedding"]


def padding_row(padding_idx: int, rows: int) -> int:
    if not -rows <= padding_idx < rows:
        raise ValueError(f"padding_idx {padding_idx} is not one of the {rows} rows")
    return padding_idx % rows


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
