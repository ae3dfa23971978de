"""References for distances and closeness."""

import itertools
import math
from typing import Any

import mpmath
import numpy as np
from flint import arb

from opforge_testing.description import Array
from opforge_testing.oracles import elementary
from opforge_testing.oracles.balls import takes_balls
from opforge_testing.oracles.numbers import Number, objects


def _distance(first: Array, second: Array, p: float) -> Number:
    sizes = list(abs(first - second))
    if p == 2:
        return elementary.root(sum((size * size for size in sizes), 0))
    if p == 1 or not sizes:
        return sum(sizes)
    if p not in (0, math.inf):
        return sum(size**p for size in sizes) ** ((0 * sizes[0] + 1) / p)
    if isinstance(sizes[0], arb):
        raise TypeError("balls that overlap can't be compared")
    if any(size != size for size in sizes):
        return mpmath.nan
    return max(sizes) if p else sum(size != 0 for size in sizes)


@takes_balls
def power_distances(point: Array, others: Array, p: float) -> Array:
    return objects([_distance(point, other, p) for other in others], others.shape[:1])


@takes_balls
def euclidean_distances(point: Array, others: Array) -> Array:
    return power_distances(point, others, 2)


def summed_distances(point: Array, others: Array, counts: bool) -> Array:
    return power_distances(point, others, 0 if counts else 1)


@takes_balls
def euclidean_to_columns(point: Array, others: Array) -> Array:
    return power_distances(point, others.T, 2)


def summed_to_columns(point: Array, others: Array) -> Array:
    return power_distances(point, others.T, 1)


def peak_to_columns(point: Array, others: Array) -> Array:
    return power_distances(point, others.T, math.inf)


def peak_distances(point: Array, others: Array) -> Array:
    return power_distances(point, others, math.inf)


@takes_balls
def cdist(x1: Array, x2: Array, p: float) -> Array:
    batch = np.broadcast_shapes(x1.shape[:-2], x2.shape[:-2])
    x1, x2 = (np.broadcast_to(x, batch + x.shape[-2:]) for x in (x1, x2))
    found = [_distance(a, b, p) for at in np.ndindex(batch) for a in x1[at] for b in x2[at]]
    return objects(found, (*batch, x1.shape[-2], x2.shape[-2]))


@takes_balls
def euclidean_matrix(x1: Array, x2: Array) -> Array:
    return cdist(x1, x2, 2)


@takes_balls
def euclidean_pulls(x1: Array, x2: Array, weights: Array, distances: Array) -> Array:
    gaps = x1[..., None, :] - x2[..., None, :, :]
    pulls: Array = (gaps * (weights / distances)[..., None]).sum(-2)
    return pulls


def to_pairs(x: Array) -> Array:
    return x[..., *np.triu_indices(x.shape[-1], 1)]


def from_pairs(x: Array, n: int) -> Array:
    matrix = np.zeros((*x.shape[:-1], n, n), object)
    matrix[..., *np.triu_indices(n, 1)] = x
    return matrix


@takes_balls
def euclidean_pairs(x: Array) -> Array:
    return pdist(x, 2)


@takes_balls
def pdist(x: Array, p: float) -> Array:
    pairs = [pair for at in np.ndindex(x.shape[:-2]) for pair in itertools.combinations(x[at], 2)]
    return objects(
        [_distance(a, b, p) for a, b in pairs], (*x.shape[:-2], math.comb(x.shape[-2], 2))
    )


def fmod(x1: Number, x2: Number) -> Number:
    if x2 == 0:
        return 0 if isinstance(x2, int) else mpmath.nan
    rest = abs(x1) % abs(x2)
    return -rest if x1 < 0 else rest


def isclose(x1: Number, x2: Number, rtol: float, atol: float, equal_nan: bool) -> bool:
    if mpmath.isfinite(x1) and mpmath.isfinite(x2):
        return bool(abs(x1 - x2) <= atol + rtol * abs(x2))
    return bool(x1 == x2 or (equal_nan and mpmath.isnan(x1) and mpmath.isnan(x2)))


def allclose(x1: Array, x2: Array, rtol: float, atol: float, equal_nan: bool) -> Any:
    return np.array(all(isclose(a, b, rtol, atol, equal_nan) for a, b in np.broadcast(x1, x2)))


def nan_to_num(x: Number, nan: Any, posinf: Any, neginf: Any) -> Number:
    """At finite numbers. The rest depends on the dtype, and is in the entry's examples."""
    return x
