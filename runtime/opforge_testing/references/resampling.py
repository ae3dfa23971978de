"""References for interpolation and sampling on a grid."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import mpmath
import numpy as np

from opforge_testing.description import Array
from opforge_testing.oracles.balls import takes_balls
from opforge_testing.oracles.numbers import Number
from opforge_testing.references import folds

_RADII = {"linear": 1, "cubic": 2, "lanczos": 3}


def nearest_taps(length: int, count: int, step: float, is_exact: bool, is_small: bool) -> Array:
    if is_small and not is_exact and count in (length, 2 * length):
        step = length / count
    return np.array([min(int((i + is_exact / 2) * step), length - 1) for i in range(count)])


def _filter(name: str, offset: float, a: float) -> float:
    """The tent, Keys's cubic with his parameter, or Lanczos's with three lobes."""
    d = abs(offset)
    if d >= _RADII[name]:
        return 0.0
    if name == "cubic":
        return float(np.polyval([a + 2, -a - 3, 0, 1] if d < 1 else [a, -5 * a, 8 * a, -4 * a], d))
    return 1 - d if name == "linear" else float(mpmath.sincpi(d) * mpmath.sincpi(d / 3))


def interpolating_taps(
    length: int, count: int, step: float, filter: str, align_corners: bool
) -> tuple[Array, Array]:
    index, weight = [], []
    for i in range(count):
        place = i * step + (0 if align_corners else (step - 1) / 2)
        place = max(place, 0) if filter == "linear" else place
        taps = [math.floor(place) + k for k in ((0, 1) if filter == "linear" else (-1, 0, 1, 2))]
        index.append([min(max(tap, 0), length - 1) for tap in taps])
        weight.append([_filter(filter, tap - place, -0.75) for tap in taps])
    return np.transpose(index), np.transpose(weight)


def antialiasing_taps(
    length: int, count: int, step: float, filter: str, width: int
) -> tuple[Array, Array]:
    index, weight = [], []
    for i in range(count):
        offsets = (np.arange(length + width) + 0.5 - (i + 0.5) * step) / max(step, 1)
        taps = [j for j, offset in enumerate(offsets) if -_RADII[filter] < offset <= _RADII[filter]]
        taps = taps[:width]
        shares = [_filter(filter, offsets[j], -0.5) * (j < length) for j in taps]
        idle = width - len(taps)
        index.append([min(j, length - 1) for j in taps + taps[:1] * idle])
        weight.append([share / math.fsum(shares) for share in shares] + [0.0] * idle)
    return np.transpose(index), np.transpose(weight)


def affine_grid(theta: Array, size: tuple[int, ...], align_corners: bool) -> Array:
    ends = [0 if n == 1 else 1 if align_corners else 1 - 1 / n for n in size]
    lines = [np.linspace(-end, end, n) for end, n in zip(ends, size, strict=True)]
    points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(size)])
    found: Array = np.einsum("nij,j...->n...i", theta, points)
    return found


@takes_balls
def resampled(x: Array, index: Array, weight: Array | None, axis: int) -> Any:
    terms = np.moveaxis(x, axis, -1)[..., index.astype(int)] * (1 if weight is None else weight)
    return np.moveaxis(terms.sum(-2), -1, axis)


@takes_balls
def resampled_back(x: Array, index: Array, weight: Array | None, axis: int, length: int) -> Any:
    rows = np.moveaxis(x, axis, 0)
    result = np.zeros((length, *rows.shape[1:]), object)
    for tap, sample in np.ndindex(*index.shape):
        factor = 1 if weight is None else weight[tap, sample]
        result[int(index[tap, sample])] += rows[sample] * factor
    return np.moveaxis(result, 0, axis)


def _hat(offset: Any, order: int) -> Any:
    """A pixel's share in a point that lies so far past it, or a derivative of that."""
    return [1 - abs(offset), 1 if offset < 0 else -1, 0][min(order, 2)]


def _shares(positions: Array, lengths: tuple[int, ...], orders: tuple[int, ...]) -> Iterator[Any]:
    """Indices of all channels at a point and at a pixel near it, and that one's share."""
    for (image, *point), pixel in product(np.ndindex(*positions.shape[:-1]), np.ndindex(*lengths)):
        offsets = [at - i for at, i in zip(positions[(image, *point)], pixel[::-1], strict=True)]
        if all(-1 <= offset < 1 for offset in offsets):
            share = math.prod(map(_hat, offsets, orders))
            yield (image, slice(None), *point), (image, slice(None), *pixel), share


def sampled(x: Array, positions: Array, dx: int, dy: int, dz: int) -> Array:
    result = np.zeros((*x.shape[:2], *positions.shape[1:-1]), object)
    for point, pixel, share in _shares(positions, x.shape[2:], (dx, dy, dz)):
        result[point] += x[pixel] * share
    return result


def splatted(x: Array, positions: Array, lengths: Any, dx: int, dy: int, dz: int) -> Array:
    result = np.zeros((*x.shape[:2], *lengths), object)
    for point, pixel, share in _shares(positions, lengths, (dx, dy, dz)):
        result[pixel] += x[point] * share
    return result


sampled.high_precision = splatted.high_precision = True  # type: ignore[attr-defined]


@takes_balls
def pick(x: Array, index: Array) -> Any:
    return np.append(x, 0)[np.maximum(index, -1)]


@takes_balls
def blend(x: Array, index: Array, weight: Array) -> Any:
    return folds.sum(pick(x, index) * weight, 0, False)


def pixel_position(
    x: Number, length: Number, align_corners: bool, reflects: bool, confines: bool
) -> Number:
    if reflects:  # a triangle wave
        x = abs(x - 1 - 4 * mpmath.floor((x - 1) / 4) - 2) - 1
    position = (length - 1 + x * (length - 1 if align_corners else length)) / 2
    return min(max(position, 0), length - 1) if confines else position


def pixel_share(position: Number, is_after: bool) -> Number:
    return mpmath.frac(position) if is_after else 1 - mpmath.frac(position)


pixel_position.high_precision = pixel_share.high_precision = True  # type: ignore[attr-defined]


def pixel_index(position: float, line: int, length: int) -> int:
    index = np.rint(float(position))
    return int(line) * length + int(index) if line >= 0 and 0 <= index < length else -1
