"""Vectors by index, as layers."""

from typing import Any, Self

import numpy.typing as npt

import opforge_ops as ops
from opforge.nn import functional, init
from opforge.nn._module import Module
from opforge.nn._parameter import Parameter
from opforge.nn.functional._embedding import BagMode, padding_row, refuse_bag_options
from opforge_core import Tensor, _shapes

__all__ = ["Embedding", "EmbeddingBag"]


class _Table(Module):
    weight: Parameter
    padding_idx: int | None

    def reset_parameters(self) -> None:
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.data[self.padding_idx] = 0


class Embedding(_Table):
    """Vectors by index. The row `padding_idx` starts as zeros and isn't trained."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        device: str | None = None,
        dtype: npt.DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = padding_idx and padding_row(padding_idx, num_embeddings)
        self.weight = Parameter(ops.zeros((num_embeddings, embedding_dim), dtype, device))
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return functional.embedding(input, self.weight, self.padding_idx)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.num_embeddings}, {self.embedding_dim}{padding}"


class EmbeddingBag(_Table):
    """The sum, mean or largest of the vectors in each bag of indices, less `padding_idx`."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: BagMode = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: str | None = None,
        dtype: npt.DTypeLike | None = None,
    ) -> None:
        super().__init__()
        refuse_bag_options(max_norm, scale_grad_by_freq, sparse)
        shape = self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.mode, self.include_last_offset = mode, include_last_offset
        self.padding_idx = padding_idx and padding_row(padding_idx, num_embeddings)
        if _weight is not None and _weight.shape != shape:
            raise ValueError(f"EmbeddingBag: _weight has shape {_weight.shape}, not {shape}")
        self.weight = Parameter(ops.zeros(shape, dtype, device) if _weight is None else _weight)
        if _weight is None:
            self.reset_parameters()

    @classmethod
    def from_pretrained(cls, embeddings: Tensor, freeze: bool = True, **options: Any) -> Self:
        rows, length = _shapes.single_matrix(embeddings.shape)
        layer = cls(rows, length, _weight=embeddings, **options)
        layer.weight.requires_grad = not freeze
        return layer

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        return functional.embedding_bag(
            input,
            self.weight,
            offsets,
            mode=self.mode,
            per_sample_weights=per_sample_weights,
            include_last_offset=self.include_last_offset,
            padding_idx=self.padding_idx,
        )

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.num_embeddings}, {self.embedding_dim}, mode={self.mode!r}{padding}"
