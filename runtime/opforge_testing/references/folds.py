"""References for reductions and scans."""

import itertools
import math
import operator
from typing import Any

import mpmath
import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from opforge_testing.description import Array
from opforge_testing.oracles import elementary
from opforge_testing.oracles.balls import takes_balls
from opforge_testing.references import scalars


@takes_balls
def sum(x: Array, axis: Any, keepdims: bool) -> Any:
    return np.sum(x, axis, keepdims=keepdims, initial=0)


@takes_balls
def sum_of_products(x1: Array, x2: Array, axis: Any, keepdims: bool) -> Any:
    return sum(x1 * x2, axis, keepdims)


def _nan_if_any(x: Array, axis: Any, keepdims: bool) -> Any:
    """Or else 0. Comparisons alone would drop a NaN."""
    return np.where(np.any(np.asarray(x != x, bool), axis, keepdims=keepdims), mpmath.nan, 0)


def max(x: Array, axis: Any, keepdims: bool) -> Any:
    return np.max(x, axis, keepdims=keepdims) + _nan_if_any(x, axis, keepdims)


def min(x: Array, axis: Any, keepdims: bool) -> Any:
    return np.min(x, axis, keepdims=keepdims) + _nan_if_any(x, axis, keepdims)


@takes_balls
def prod(x: Array, axis: Any, keepdims: bool) -> Any:
    return np.prod(x, axis, keepdims=keepdims, initial=1)


@takes_balls
def mean(x: Array, axis: Any, keepdims: bool) -> Any:
    return sum(x, axis, keepdims) / sum(np.ones(x.shape, object), axis, keepdims)


@takes_balls
def sum_over(x: Array, axis: Any, divisor: float, keepdims: bool) -> Any:
    return sum(x, axis, keepdims) / divisor


@takes_balls
def cumulative_sum(x: Array, axis: int | None, include_initial: bool) -> Array:
    lanes = np.moveaxis(x, axis or 0, -1)
    sums = np.empty((*lanes.shape[:-1], lanes.shape[-1] + 1), object)
    for position in np.ndindex(lanes.shape[:-1]):
        sums[position] = list(itertools.accumulate(lanes[position], initial=0))
    return np.moveaxis(sums if include_initial else sums[..., 1:], -1, axis or 0)


@takes_balls
def cumulative_prod(x: Array, axis: int | None, include_initial: bool) -> Array:
    lanes = np.moveaxis(x, axis or 0, -1)
    products = np.empty((*lanes.shape[:-1], lanes.shape[-1] + 1), object)
    for position in np.ndindex(lanes.shape[:-1]):
        products[position] = list(itertools.accumulate(lanes[position], operator.mul, initial=1))
    return np.moveaxis(products if include_initial else products[..., 1:], -1, axis or 0)


@takes_balls
def recurrence(a: Array, b: Array, power: Array, axis: int | None) -> Any:
    a, b, power = np.broadcast_arrays(a, b, power)
    factors, terms = np.moveaxis(a, axis or 0, 0), np.moveaxis(b, axis or 0, 0).copy()
    for i in range(1, len(terms)):
        terms[i] += factors[i] * terms[i - 1]
    return np.frompyfunc(scalars.ldexp, 2, 1)(np.moveaxis(terms, 0, axis or 0), power)


_exp, _log, _sqrt, _real = (
    np.frompyfunc(function, 1, 1)
    for function in (elementary.exp, elementary.log, elementary.root, operator.attrgetter("real"))
)
_norm = np.frompyfunc(lambda z: z.real * z.real + z.imag * z.imag, 1, 1)


def all(x: Array, axis: Any, keepdims: bool) -> Any:
    return np.all(x.astype(bool), axis, keepdims=keepdims)


def any(x: Array, axis: Any, keepdims: bool) -> Any:
    return np.any(x.astype(bool), axis, keepdims=keepdims)


def count_nonzero(x: Array, axis: Any, keepdims: bool) -> Any:
    return np.count_nonzero(x.astype(bool), axis, keepdims=keepdims)


def _first_position(is_wanted: Any, axis: Any, keepdims: bool) -> Any:
    shape = np.shape(is_wanted)
    axes = range(len(shape)) if axis is None else normalize_axis_tuple(axis, len(shape))
    lengths = [length if each in axes else 1 for each, length in enumerate(shape)]
    positions = np.arange(math.prod(lengths)).astype(object).reshape(lengths)
    return min(np.where(is_wanted, positions, math.inf), axis, keepdims)


def position_of_max(x: Array, axis: Any, keepdims: bool) -> Any:
    return _first_position(x == max(x, axis, True), axis, keepdims)


def position_of_min(x: Array, axis: Any, keepdims: bool) -> Any:
    return _first_position(x == min(x, axis, True), axis, keepdims)


@takes_balls
def squared_deviations(x: Array, centre: Any, axis: Any, keepdims: bool) -> Any:
    return sum(np.asarray(_norm(x - np.asarray(centre, object)), object), axis, keepdims)


@takes_balls
def squared_deviations_over(
    x: Array, centre: Array, axis: Any, divisor: float, keepdims: bool
) -> Any:
    return squared_deviations(x, centre, axis, keepdims) / divisor


@takes_balls
def euclidean_norm(x: Array) -> Any:
    return _sqrt(squared_deviations(x, 0, -1, False))


def power_norm(x: Array, ord: float) -> Any:
    return sum(np.abs(x) ** ord, -1, False) ** (1 / ord)


@takes_balls
def var(x: Array, axis: Any, correction: float, keepdims: bool) -> Any:
    count = sum(np.ones(x.shape, object), axis, keepdims)
    return squared_deviations(x, mean(x, axis, True), axis, keepdims) / (count - correction)


@takes_balls
def std(x: Array, axis: Any, correction: float, keepdims: bool) -> Any:
    return _sqrt(var(x, axis, correction, keepdims))


@takes_balls
def var_of_row(x: Array, correction: float) -> Any:
    return var(x, -1, correction, False)


@takes_balls
def std_of_row(x: Array, correction: float) -> Any:
    return std(x, -1, correction, False)


@takes_balls
def logsumexp(x: Array, axis: Any, keepdims: bool) -> Any:
    return _log(sum(np.asarray(_exp(x), object), axis, keepdims))


@takes_balls
def softmax(x: Array, axis: Any) -> Any:
    return _exp(log_softmax(x, axis))


@takes_balls
def log_softmax(x: Array, axis: Any) -> Any:
    return x - np.asarray(logsumexp(x, axis, True), object)


@takes_balls
def softmax_of_row(x: Array) -> Any:
    return softmax(x, -1)


@takes_balls
def log_softmax_of_row(x: Array) -> Any:
    return log_softmax(x, -1)


@takes_balls
def sum_past_one(weight: Array, axis: Any, keepdims: bool) -> Any:
    leads = np.asarray(weight, object) > 0.5
    leading, rest = (sum(np.where(part, weight, 0), axis, keepdims) for part in (leads, ~leads))
    return rest + np.where(np.asarray(leading, object) < 1.25, 0, leading - 1)
