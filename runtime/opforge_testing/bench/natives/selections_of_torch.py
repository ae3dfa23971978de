"""Selection, scattering and distances in PyTorch."""

from typing import Any

import torch
import torch.nn.functional as F
from numpy.lib.array_utils import normalize_axis_tuple

from opforge_testing.bench.natives.base import Native


def _median(x: Any, axis: Any, keepdims: bool, method: str) -> Any:
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    kept = [1 if each in axes else length for each, length in enumerate(x.shape)]
    rows = x.movedim(axes, tuple(range(len(axes)))).reshape(-1, *kept)
    found = rows.median(0).values if method == "lower" else rows.quantile(0.5, 0)
    return found if keepdims else found.squeeze(axes)


def _logcumsumexp(x: Any, axis: int | None, include_initial: bool) -> Any:
    found = x.logcumsumexp(axis := axis or 0)
    first = torch.full_like(found.narrow(axis, 0, int(include_initial)), -torch.inf)
    return torch.cat([first, found], axis) if include_initial else found


def _scatter(x: Any, axis: int, indices: Any, values: Any) -> Any:
    return x.scatter(axis, indices % x.shape[axis], values if values.ndim else values.item())


def _index_put(x: Any, indices: Any, values: Any, accumulate: bool) -> Any:
    key = [None if item == slice(None) else torch.as_tensor(item) for item in indices]
    return torch.ops.aten.index_put(x, key, values, accumulate)


def _embedding_bag(
    weight: Any, indices: Any, offsets: Any, scales: Any, mode: str, has_end: bool, padding: Any
) -> Any:
    options = {"per_sample_weights": scales, "include_last_offset": has_end, "padding_idx": padding}
    return F.embedding_bag(indices, weight, offsets, mode=mode, **options)


def _pdist(x: Any, p: float) -> Any:
    return torch.pdist(x, p) if x.ndim == 2 else torch.stack([_pdist(each, p) for each in x])


SELECTIONS: dict[str, Native] = {
    "topk": torch.topk,
    "median": _median,
    "cummax": lambda x, axis: x.cummax(axis or 0),
    "cummin": lambda x, axis: x.cummin(axis or 0),
    "logcumsumexp": _logcumsumexp,
    "scatter": _scatter,
    "scatter_reduce": lambda x, axis, i, values, reduce, include_self: x.scatter_reduce(
        axis, i % x.shape[axis], values, reduce, include_self=include_self
    ),
    "index_put": _index_put,
    "as_strided": lambda x, shape, strides, offset: x.clone(
        memory_format=torch.contiguous_format
    ).as_strided(shape, strides, offset),
    "embedding_bag": _embedding_bag,
    "allclose": lambda *values: torch.isclose(*values).all(),
    "pdist": _pdist,
}
