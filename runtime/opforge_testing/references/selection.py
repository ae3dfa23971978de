"""References for the ops that cut a tensor up, or choose among its elements."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import mpmath
import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from opforge_testing.description import Array, is_inexact
from opforge_testing.oracles import elementary
from opforge_testing.oracles.balls import takes_balls
from opforge_testing.oracles.numbers import Number, objects
from opforge_testing.references import folds


def split(x: Array, sizes: Any, axis: int) -> list[Array]:
    is_one = isinstance(sizes, int)
    cuts = list(range(sizes, x.shape[axis], sizes)) if is_one else np.cumsum(sizes)[:-1].tolist()
    return np.split(x, cuts, axis)


def chunk(x: Array, chunks: int, axis: int) -> list[Array]:
    return split(x, math.ceil(x.shape[axis] / chunks), axis) if x.shape[axis] else [x] * chunks


def _rank(value: Number) -> tuple[bool, Number]:
    return (True, 0) if value != value else (False, value)


def _along(
    function: Callable[[list[Number]], list[Any]], x: Array, axis: int, length: int
) -> Array:
    lanes = np.moveaxis(x, axis, -1)
    found = [item for at in np.ndindex(lanes.shape[:-1]) for item in function(list(lanes[at]))]
    return np.moveaxis(objects(found, (*lanes.shape[:-1], length)), -1, axis)


def _with_values(x: Array, indices: Array, axis: int) -> tuple[Array, Array]:
    return np.take_along_axis(x, indices.astype(int), axis), indices


def topk(x: Array, k: int, axis: int, largest: bool, sorted: bool) -> tuple[Array, Array]:
    def positions(lane: list[Number]) -> list[int]:
        order = list(range(len(lane)))
        order.sort(key=lambda i: _rank(lane[i]), reverse=largest)
        return order[:k] if sorted else [i for i in range(len(lane)) if i in order[:k]]

    return _with_values(x, _along(positions, x, axis, k), axis)


def _middle_two(lane: list[Number]) -> list[Number]:
    if not lane or any(value != value for value in lane):
        return [mpmath.nan] * 2
    return [sorted(lane)[(len(lane) - 1) // 2], sorted(lane)[len(lane) // 2]]


def middles(x: Array) -> tuple[Array, Array]:
    both = _along(_middle_two, x, -1, 2)
    return both[..., 0], both[..., 1]


def halfway(low: Number, high: Number) -> Number:
    return (low + high) / 2


def median(x: Array, axis: Any, keepdims: bool, method: str) -> Any:
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    kept = [length for each, length in enumerate(x.shape) if each not in axes]
    count = math.prod(x.shape[each] for each in axes)
    low, high = middles(np.moveaxis(x, axes, range(-len(axes), 0)).reshape(*kept, count))
    found = np.asarray(low if method == "lower" else (low + high) * mpmath.mpf(0.5), object)
    return np.expand_dims(found, tuple(axes)) if keepdims else found


def without_triples(x: Array) -> dict[str, Array]:
    """Amid three equal values a median has no derivative, but finite differences see no kink:
    each alone moves nothing. So the entry's examples state the gradient there."""
    values = x.astype(float).ravel()
    repeats = [i for i, value in enumerate(values) if np.sum(values[:i] == value) >= 2]
    values[repeats] = (-1.009) ** np.arange(len(repeats))
    return {"x": values.reshape(x.shape)} if is_inexact(x.dtype) else {}


def _running(x: Array, axis: int | None, sign: int) -> tuple[Array, Array]:
    def leaders(lane: list[Number]) -> list[int]:
        ranks = [(_rank(sign * value), i) for i, value in enumerate(lane)]
        return [i for _, i in itertools.accumulate(ranks, max)]

    return _with_values(x, _along(leaders, x, axis or 0, x.shape[axis or 0]), axis or 0)


def cummax(x: Array, axis: int | None) -> tuple[Array, Array]:
    return _running(x, axis, 1)


def cummin(x: Array, axis: int | None) -> tuple[Array, Array]:
    return _running(x, axis, -1)


def below_peak(x: Number, peak: Number) -> Number:
    return mpmath.exp(x - peak)


@takes_balls
def logcumsumexp(x: Array, axis: int | None, include_initial: bool) -> Any:
    exp, log = np.frompyfunc(elementary.exp, 1, 1), np.frompyfunc(elementary.log, 1, 1)
    return log(folds.cumulative_sum(exp(x), axis, include_initial))


def nansum(x: Array, axis: Any, keepdims: bool) -> Any:
    return folds.sum(objects([0 if v != v else v for v in x.flat], x.shape), axis, keepdims)
