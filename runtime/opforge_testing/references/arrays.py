"""References for the ops that create, move, sort or search elements."""

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import mpmath
import numpy as np

from opforge_testing.description import Array
from opforge_testing.oracles.balls import takes_balls
from opforge_testing.oracles.numbers import Number, objects

Dims = tuple[int, ...]


def arange(start: float, stop: float | None, step: float) -> Array:
    first, last = (0, start) if stop is None else (start, stop)
    count = math.ceil((Fraction(last) - Fraction(first)) / Fraction(step))
    items = [mpmath.mpf(first) + i * mpmath.mpf(step) for i in range(count)]
    return objects(items, (len(items),))


def reshape(x: Array, shape: tuple[int, ...], copy: bool | None) -> Array:
    return x.reshape(shape)


def _built(shape: Dims, element: Callable[[Dims], Number]) -> Array:
    return objects([element(index) for index in np.ndindex(*shape)], shape)


def _with(index: Dims, axis: int, value: Any) -> Any:
    return (*index[: axis % len(index)], value, *index[axis % len(index) + 1 :])


def _targets(shape: Dims, key: Any) -> Array:
    return np.asarray(np.arange(math.prod(shape)).reshape(shape)[key])


@takes_balls
def embed(x: Array, shape: Dims, key: Any) -> Array:
    totals = [0] * math.prod(shape)
    for target, value in zip(_targets(shape, key).flat, x.flat, strict=True):
        totals[target] += value
    return objects(totals, shape)


@takes_balls
def put(x: Array, values: Array, key: Any) -> Array:
    written = dict(zip(_targets(x.shape, key).flat, values.flat, strict=True))
    return objects([written.get(i, old) for i, old in enumerate(x.flat)], x.shape)


def last_written(x: Array, key: Any) -> Array:
    targets = _targets(x.shape, key)
    order = list(targets.flat)
    kept = [0 if target in order[i + 1 :] else x.flat[target] for i, target in enumerate(order)]
    return objects(kept, targets.shape)


def full_like(x: Array, fill_value: Array) -> Array:
    return np.broadcast_to(fill_value, x.shape)


def linspace(start: float, stop: float, num: int, endpoint: bool) -> Array:
    step = (mpmath.mpmathify(stop) - start) / max(1, num - endpoint)
    return _built((num,), lambda index: start + index[0] * step)


def eye(n_rows: int, n_cols: int | None, k: int) -> Array:
    shape = n_rows, n_rows if n_cols is None else n_cols
    return _built(shape, lambda index: index[1] - index[0] == k)


def unstack(x: Array, axis: int) -> list[Array]:
    return list(np.moveaxis(x, axis, 0))


@takes_balls
def take(x: Array, indices: Array, axis: int | None) -> Any:
    key: Any = (*[slice(None)] * ((axis or 0) % x.ndim), indices.astype(int))
    return x[key]


@takes_balls
def take_along_axis(x: Array, indices: Array, axis: int) -> Array:
    shape = np.broadcast_shapes(_with(x.shape, axis, 1), indices.shape)
    x = np.broadcast_to(x, _with(shape, axis, x.shape[axis]))
    indices = np.broadcast_to(indices, shape)
    return _built(shape, lambda index: x[_with(index, axis, indices[index])])


@takes_balls
def scatter_add(x: Array, indices: Array, values: Array, axis: int) -> Array:
    result = x.copy()
    for index in np.ndindex(indices.shape):
        result[_with(index, axis, indices[index])] += values[index]
    return result


@takes_balls
def concat(arrays: Sequence[Array], axis: int | None) -> Array:
    if axis is None:
        return concat([array.ravel() for array in arrays], 0)
    return stack([layer for array in arrays for layer in unstack(array, axis)], axis)


@takes_balls
def stack(arrays: Sequence[Any], axis: int) -> Array:
    items = [item for array in arrays for item in np.asarray(array, object).flat]
    return np.moveaxis(objects(items, (len(arrays), *np.shape(arrays[0]))), 0, axis)


@takes_balls
def repeat(x: Array, repeats: Any, axis: int | None) -> Array:
    layers = list(x.flat) if axis is None else unstack(x, axis)
    pairs = zip(layers, np.broadcast_to(repeats, len(layers)), strict=True)
    return stack([layer for layer, count in pairs for _ in range(count)], axis or 0)


@takes_balls
def roll(x: Array, shift: Any, axis: Any) -> Array:
    if axis is None:
        return roll(x.ravel(), shift, 0).reshape(x.shape)
    for count, each in np.broadcast(shift, axis):
        x = take(x, (np.arange(x.shape[each]) - count) % x.shape[each], each)
    return x


@takes_balls
def diff(x: Array, axis: int, n: int, prepend: Any = None, append: Any = None) -> Array:
    def layers(part: Any) -> list[Array]:
        shape = part.shape or _with(x.shape, axis, 1)
        return unstack(np.broadcast_to(part, shape), axis)

    found = [layer for part in (prepend, x, append) if part is not None for layer in layers(part)]
    change = operator.ne if isinstance(x.flat[0], bool) else operator.sub
    for _ in range(n):
        found = list(map(np.frompyfunc(change, 2, 1), found[1:], found))
    return stack(found, axis) if found else np.empty(_with(x.shape, axis, 0), object)


def argsort(x: Array, axis: int, descending: bool, stable: bool) -> Array:
    if not stable and len(set(x.flat)) < x.size:
        raise ValueError("any order of equal elements would do")

    def element(index: Dims) -> int:
        lane = [x[_with(index, axis, i)] for i in range(x.shape[axis])]
        return sorted(range(len(lane)), key=lane.__getitem__, reverse=descending)[index[axis]]

    return _built(x.shape, element)


def sort(x: Array, axis: int, descending: bool, stable: bool) -> Array:
    return take_along_axis(x, argsort(x, axis, descending, True), axis)


def searchsorted(x1: Array, x2: Array, sorter: Array | None, side: str) -> Array:
    precedes = operator.lt if side == "left" else operator.le
    return _built(x2.shape, lambda index: sum(bool(precedes(item, x2[index])) for item in x1))


def nonzero(x: Array) -> list[Array]:
    found = [index for index in np.ndindex(x.shape) if x[index] != 0]
    return [np.array([index[axis] for index in found], int) for axis in range(x.ndim)]


def isin(x1: Array, x2: Array, invert: bool) -> Array:
    return _built(x1.shape, lambda index: (x1[index] in list(x2.flat)) != invert)


def unique_all(x: Array) -> tuple[Array, ...]:
    items = list(x.flat)
    values = sorted(set(items), key=lambda value: (value.real, value.imag))
    first, counts = (np.array(list(map(f, values)), int) for f in (items.index, items.count))
    inverse = _built(x.shape, lambda index: values.index(x[index]))
    return objects(values, (len(values),)), first, inverse, counts


def unique_values(x: Array) -> Array:
    return unique_all(x)[0]


def unique_counts(x: Array) -> tuple[Array, ...]:
    return unique_all(x)[::3]


def unique_inverse(x: Array) -> tuple[Array, ...]:
    return unique_all(x)[::2]


def clip(x: Array, min: Array | None, max: Array | None) -> Any:
    raised = x if min is None else np.where(x < min, min, x)
    return raised if max is None else np.where(raised > max, max, raised)


def progression(start: Any, step: Any, stop: Any, count: int, last: int) -> Any:
    return np.array([stop if i == last else start + step * i for i in range(count)], object)


def repeated_indices(count: int, repeats: Any, dtype: Any) -> Any:
    counts = np.broadcast_to(repeats, count)
    return np.array([i for i, times in enumerate(counts) for _ in range(times)])
