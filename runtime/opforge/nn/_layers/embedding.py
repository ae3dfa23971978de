"""Vectors by index, as layers."""

from typing import Self

import numpy.typing as npt

import opforge_ops as ops
from opforge.nn import functional, init
from opforge.nn._module import Module
from opforge.nn._parameter import Parameter
from opforge.nn.functional._embedding import BagMode, padding_row, refuse_sparse
from opforge_core import Tensor, _shapes

__all__ = ["Embedding", "EmbeddingBag"]


class _Table(Module):
    # A pickle of an earlier release has none of these.
    max_norm: float | None = None
    norm_type: float = 2.0
    scale_grad_by_freq: bool = False
    sparse: bool = False

    def __init__(
        self,
        shape: tuple[int, int],
        padding_idx: int | None,
        max_norm: float | None,
        norm_type: float,
        scale_grad_by_freq: bool,
        sparse: bool,
        weight: Tensor | None,
        freeze: bool,
        device: str | None,
        dtype: npt.DTypeLike | None,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        refuse_sparse(name, sparse)
        self.num_embeddings, self.embedding_dim = shape
        self.padding_idx = padding_idx and padding_row(padding_idx, shape[0])
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq = scale_grad_by_freq
        if weight is not None and weight.shape != shape:
            raise ValueError(f"{name}: _weight has shape {weight.shape}, not {shape}")
        table = ops.zeros(shape, dtype, device) if weight is None else weight
        self.weight = Parameter(table, requires_grad=not freeze)
        if weight is None:
            self.reset_parameters()

    def reset_parameters(self) -> None:
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.data[self.padding_idx] = 0

    def _described(self, *names: str) -> str:
        """The sizes, and each of these options that is set."""
        unset = {"norm_type": 2, "scale_grad_by_freq": False}
        shown = [
            f"{name}={getattr(self, name)!r}"
            for name in names
            if getattr(self, name) != unset.get(name)
        ]
        return ", ".join([f"{self.num_embeddings}, {self.embedding_dim}", *shown])


class Embedding(_Table):
    """Vectors by index. The row `padding_idx` starts as zeros and isn't trained."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: str | None = None,
        dtype: npt.DTypeLike | None = None,
    ) -> None:
        options = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        super().__init__((num_embeddings, embedding_dim), *options, _weight, _freeze, device, dtype)

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Self:
        """A layer on the memory of `embeddings`."""
        rows, length = _shapes.single_matrix(embeddings.shape)
        options = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        return cls(rows, length, *options, embeddings, freeze)

    def forward(self, input: Tensor) -> Tensor:
        options = self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq
        return functional.embedding(input, self.weight, *options, self.sparse)

    def extra_repr(self) -> str:
        return self._described("padding_idx", "max_norm", "norm_type", "scale_grad_by_freq")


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
        options = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        super().__init__((num_embeddings, embedding_dim), *options, _weight, False, device, dtype)
        self.mode, self.include_last_offset = mode, include_last_offset

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: BagMode = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> Self:
        """A layer on the memory of `embeddings`."""
        rows, length = _shapes.single_matrix(embeddings.shape)
        options = max_norm, norm_type, scale_grad_by_freq, mode, sparse
        layer = cls(rows, length, *options, embeddings, include_last_offset, padding_idx)
        layer.weight.requires_grad = not freeze
        return layer

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        return functional.embedding_bag(
            input,
            self.weight,
            offsets,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.mode,
            self.sparse,
            per_sample_weights,
            self.include_last_offset,
            self.padding_idx,
        )

    def extra_repr(self) -> str:
        return self._described("max_norm", "norm_type", "scale_grad_by_freq", "mode", "padding_idx")
