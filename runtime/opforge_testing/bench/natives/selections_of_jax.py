"""Selection, scattering and distances in JAX, which has few of them ready-made."""

from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from opforge_testing.bench.natives.base import Native

_UPDATES = {"sum": "add", "mean": "add", "prod": "multiply", "amax": "max", "amin": "min"}


def _split(x: Any, sizes: Any, axis: int) -> Any:
    is_one = isinstance(sizes, int)
    cuts = np.arange(sizes, x.shape[axis], sizes) if is_one else np.cumsum(sizes)[:-1]
    return jnp.split(x, cuts, axis)


def _chunk(x: Any, chunks: int, axis: int) -> Any:
    return _split(x, -(-x.shape[axis] // chunks) or (0,) * chunks, axis)


def _topk(x: Any, k: int, axis: int, largest: bool, is_sorted: bool) -> Any:
    indices = lax.top_k(jnp.moveaxis(x if largest else -x, axis, -1), k)[1]
    indices = jnp.moveaxis(indices if is_sorted else jnp.sort(indices), -1, axis)
    return jnp.take_along_axis(x, indices, axis), indices


def _running(extreme: Native, x: Any, axis: int | None) -> Any:
    values = extreme(x, along := (axis or 0) % x.ndim)
    places = jnp.where(x == values, lax.broadcasted_iota(int, x.shape, along), 0)
    return values, lax.cummax(places, along)


def _logcumsumexp(x: Any, axis: int | None, include_initial: bool) -> Any:
    found = lax.cumlogsumexp(x, along := (axis or 0) % x.ndim)
    return jnp.insert(found, 0, -jnp.inf, along) if include_initial else found


def _scatter(update: str, x: Any, axis: int, indices: Any, values: Any) -> Any:
    key, values = list(jnp.indices(indices.shape, sparse=True)), jnp.asarray(values)
    key[axis] = indices
    used = values[tuple(map(slice, indices.shape[: values.ndim]))]
    return getattr(x.at[tuple(key)], update)(used)


def _scatter_reduce(x: Any, axis: int, indices: Any, values: Any, reduce: str, keeps: bool) -> Any:
    neutral = {"sum": 0, "mean": 0, "prod": 1}.get(reduce, values)
    start = x if keeps else _scatter("set", x, axis, indices, neutral)
    found = _scatter(_UPDATES[reduce], start, axis, indices, values)
    if reduce != "mean":
        return found
    return found / jnp.maximum(_scatter("add", jnp.full_like(x, keeps), axis, indices, 1), 1)


def _masked_scatter(x: Any, mask: Any, source: Any) -> Any:
    x, mask = jnp.broadcast_arrays(x, mask)
    return jnp.where(mask, source.ravel()[jnp.cumsum(mask) - 1].reshape(x.shape), x)


def _index_put(x: Any, indices: Any, values: Any, accumulate: bool) -> Any:
    places = x.at[tuple(item if isinstance(item, slice) else np.array(item) for item in indices)]
    return places.add(values) if accumulate else places.set(values)


def _put_along(x: Any, values: Any, axis: int, item: Any) -> Any:
    return x.at[(*[slice(None)] * (axis % x.ndim), item)].set(values)


def _embedding_bag(
    weight: Any, indices: Any, offsets: Any, scales: Any, mode: str, has_end: bool, padding: Any
) -> Any:
    starts = np.arange(len(indices)) * indices.shape[-1] if offsets is None else offsets
    count, picks = len(starts) - (has_end and offsets is not None), indices.ravel()
    bags = jnp.searchsorted(starts, jnp.arange(picks.size), "right") - 1
    if padding is not None:
        bags = jnp.where(picks == padding % len(weight), count, bags)  # which a scatter drops
    rows = weight[picks] if scales is None else weight[picks] * scales.reshape(-1, 1)
    spread = jnp.broadcast_to(bags[:, None], rows.shape)
    empty = jnp.zeros((count, weight.shape[1]), rows.dtype)
    return _scatter_reduce(empty, 0, spread, rows, "amax" if mode == "max" else mode, False)


def _cdist(x1: Any, x2: Any, p: float) -> Any:
    return jnp.linalg.norm(x1[..., None, :] - x2[..., None, :, :], p, -1)


SELECTIONS: dict[str, Native] = {
    "split": _split,
    "chunk": _chunk,
    "topk": _topk,
    "median": lambda x, axis, keepdims, method: jnp.quantile(
        x, 0.5, axis, method=method, keepdims=keepdims
    ),
    "cummax": partial(_running, lax.cummax),
    "cummin": partial(_running, lax.cummin),
    "logcumsumexp": _logcumsumexp,
    "scatter": partial(_scatter, "set"),
    "scatter_add": partial(_scatter, "add"),
    "scatter_reduce": _scatter_reduce,
    "masked_scatter": _masked_scatter,
    "index_put": _index_put,
    "slice_scatter": lambda x, values, axis, *ends: _put_along(x, values, axis, slice(*ends)),
    "select_scatter": _put_along,
    "as_strided": lambda x, shape, strides, offset: x.ravel()[
        offset + np.tensordot(np.array(strides, int), np.indices(shape), 1)
    ],
    "embedding_bag": _embedding_bag,
    "cdist": _cdist,
    "pdist": lambda x, p: _cdist(x, x, p)[(..., *np.triu_indices(x.shape[-2], 1))],
}
