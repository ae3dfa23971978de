"""References for the ops that write at indices, an element at a time."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import mpmath
import numpy as np

from opforge_testing.description import Array
from opforge_testing.oracles.numbers import Number, objects
from opforge_testing.references import arrays


def _extreme(choose: Callable[..., Number]) -> Callable[[list[Number]], Number]:
    def extreme(terms: list[Number]) -> Number:
        if any(isinstance(term, mpmath.mpc) for term in terms):
            raise ValueError("complex numbers have no order")
        return mpmath.nan if any(term != term for term in terms) else choose(terms)

    return extreme


def _mean(terms: list[Number]) -> Number:
    if isinstance(terms[0], bool):
        raise ValueError("bools have no mean")
    return sum(terms) // len(terms) if isinstance(terms[0], int) else sum(terms) / len(terms)


_REDUCTIONS: dict[str, Callable[[list[Number]], Number]] = {
    "sum": sum,
    "prod": math.prod,
    "mean": _mean,
    "amax": _extreme(max),
    "amin": _extreme(min),
    "last": lambda terms: terms[-1],
}


def scatter_reduce(
    x: Array, indices: Array, values: Array, axis: int, reduce: str, include_self: bool
) -> Array:
    arrivals, result = defaultdict(list), x.copy()
    for index in np.ndindex(indices.shape):
        target = list(index)
        target[axis] = range(x.shape[axis])[indices[index]]
        arrivals[tuple(target)].append(values[index[: values.ndim]])
    for place, terms in arrivals.items():
        result[place] = _REDUCTIONS[reduce]([x[place], *terms] if include_self else terms)
    return result


def scatter(x: Array, indices: Array, values: Array, axis: int) -> Array:
    return scatter_reduce(x, indices, values, axis, "last", False)


def last_scattered(x: Array, indices: Array, axis: int) -> Array:
    targets = [
        (*at[:axis], indices[at] % x.shape[axis], *at[axis + 1 :])
        for at in np.ndindex(*indices.shape)
    ]
    kept = [0 if target in targets[i + 1 :] else x[target] for i, target in enumerate(targets)]
    return objects(kept, indices.shape)


def masked_scatter(x: Array, mask: Array, source: Array) -> Array:
    pairs, supply = np.broadcast(x, mask), iter(source.flat)
    return objects([next(supply) if holds else old for old, holds in pairs], pairs.shape)


def masked_gather(x: Array, mask: Array, shape: Any) -> Array:
    chosen = [value for value, holds in np.broadcast(x, mask) if holds]
    return objects(chosen + [0] * (math.prod(shape) - len(chosen)), tuple(shape))


def add_at(x: Array, values: Array, key: Any) -> Any:
    return x + arrays.embed(values, x.shape, key)


def index_put(x: Array, indices: Any, values: Array, accumulate: bool = False) -> Any:
    spread = np.broadcast_to(values, np.shape(x[indices]))
    return (add_at if accumulate else arrays.put)(x, spread, indices)


def slice_scatter(x: Array, values: Array, axis: int, start: Any, end: Any, step: int) -> Array:
    result = x.copy()
    result.swapaxes(0, axis)[start:end:step] = values.swapaxes(0, axis)
    return result


def select_scatter(x: Array, values: Array, axis: int, index: int) -> Array:
    result = x.copy()
    np.moveaxis(result, axis, 0)[index, ...] = values
    return result


def as_strided(x: Array, shape: Any, strides: Any, offset: int) -> Array:
    items = [x.flat[offset + int(np.dot(index, strides))] for index in np.ndindex(*shape)]
    return objects(items, tuple(shape))


def strided_sums(x: Array, size: int, strides: Any, offset: int) -> Array:
    totals: list[Any] = [0] * size
    for index in np.ndindex(*x.shape):
        totals[offset + int(np.dot(index, strides))] += x[index]
    return objects(totals, (size,))


def sparse_product(
    table: Array, places: Array, picks: Array, weights: Array | None, count: int
) -> Array:
    result = np.zeros((count, table.shape[1]), object)
    for i in np.flatnonzero(places >= 0):
        result[places[i]] += table[picks[i]] * (1 if weights is None else weights[i])
    return result


def sampled_product(x1: Array, x2: Array, places: Array, picks: Array) -> Array:
    pairs = zip(places, picks, strict=True)
    return objects([sum(x1[i] * x2[j]) if i >= 0 else 0 for i, j in pairs], places.shape)


def leading_picks(table: Array, places: Array, picks: Array, count: int) -> Array:
    result = np.full((count, table.shape[1]), -1)
    for place, column in np.ndindex(result.shape):
        if rivals := list(picks[places == place]):
            values = [table[pick, column] for pick in rivals]
            nans = [pick for pick, value in zip(rivals, values, strict=True) if value != value]
            result[place, column] = nans[0] if nans else rivals[values.index(max(values))]
    return result


def bag_numbers(offsets: Array, count: int, bags: int) -> Array:
    numbers = [sum(offset <= entry for offset in offsets) - 1 for entry in range(count)]
    return np.array([number if number < bags else -1 for number in numbers])


def embedding_bag(
    weight: Array,
    indices: Array,
    offsets: Array | None = None,
    per_sample_weights: Array | None = None,
    mode: str = "mean",
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Array:
    starts = list(range(0, indices.size, indices.shape[-1]) if offsets is None else offsets)
    ends = starts[1:] + [indices.size] * (offsets is None or not include_last_offset)
    padding = None if padding_idx is None else padding_idx % len(weight)
    scales = np.ones(indices.size, object) if per_sample_weights is None else per_sample_weights
    result = np.zeros((len(ends), weight.shape[1]), object)
    for bag, column in np.ndindex(result.shape):
        entries = [i for i in range(starts[bag], ends[bag]) if indices.flat[i] != padding]
        if terms := [weight[indices.flat[i], column] * scales.flat[i] for i in entries]:
            result[bag, column] = _REDUCTIONS["amax" if mode == "max" else mode](terms)
    return result


def with_offsets(offsets: Array | None = None, **others: Array) -> dict[str, Array]:
    """The second bag is empty."""
    return {} if offsets is None else {"offsets": np.array([0, 3, 3, 4])}
