"""References for pooling. They list the indices of each window, for any number of axes at once."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import product
from typing import Any

import numpy as np

from opforge_testing.description import Array
from opforge_testing.oracles.balls import takes_balls
from opforge_testing.oracles.numbers import objects

Dims = tuple[int, ...]
Windows = Sequence[Sequence[range]]  # for each axis; they may reach into the padding


def _sliding(length: int, size: int, step: int, before: int, after: int, gap: int) -> list[range]:
    span = (size - 1) * gap + 1
    return [range(i, i + span, gap) for i in range(-before, length + after - span + 1, step)]


def even_windows(
    shape: Dims, kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> Windows:
    given = np.broadcast_arrays(np.ravel(kernel_size), stride or kernel_size, padding, dilation)
    found = []
    for n, size, step, width, gap in zip(shape[-len(given[0]) :], *given, strict=True):
        windows = _sliding(n, size, step, width, width + (step - 1) * ceil_mode, gap)
        found.append([window for window in windows if window.start < n])
    return found


def adaptive_windows(shape: Dims, output_size: Any) -> Windows:
    sizes = output_size if isinstance(output_size, tuple | list) else (output_size,)
    pairs = zip(shape[-len(sizes) :], sizes, strict=True)
    return [
        [range(math.floor(Fraction(i * n, m)), math.ceil(Fraction(i * n + n, m))) for i in range(m)]
        for n, m in ((n, n if m is None else m) for n, m in pairs)
    ]


def _each(x: Array, windows: Windows, function: Callable[..., Any]) -> tuple[list[Any], Dims]:
    """`function` gets a block, the indices of a window that lie in it, and the window."""
    batch, core = x.shape[: -len(windows)], x.shape[-len(windows) :]
    found = []
    for block, window in product(np.ndindex(*batch), product(*windows)):
        inside = ([i for i in each if 0 <= i < n] for each, n in zip(window, core, strict=True))
        found.append(function(x[block], list(product(*inside)), window))
    return found, (*batch, *map(len, windows))


def _winner(values: Sequence[Any]) -> int:
    nans = [i for i, value in enumerate(values) if value != value]
    return nans[-1] if nans else max(range(len(values)), key=values.__getitem__)


def _peaks(x: Array, windows: Windows) -> tuple[Array, Array]:
    def peak_of(block: Array, indices: list[Dims], _: object) -> tuple[Any, Any]:
        index = indices[_winner([block[each] for each in indices])]
        return block[index], np.ravel_multi_index(index, block.shape)

    found, shape = _each(x, windows, peak_of)
    values, places = [value for value, _ in found], [place for _, place in found]
    return np.array(values, x.dtype).reshape(shape), np.array(places, np.int64).reshape(shape)


def _means(x: Array, windows: Windows, padding: Any = 0, divisor: int | None = None) -> Array:
    """So much padding counts."""

    def mean_of(block: Array, indices: list[Dims], window: Sequence[range]) -> Any:
        widths = np.broadcast_to(padding, len(window))
        sides = zip(window, block.shape, widths.tolist(), strict=True)
        count = math.prod(sum(-pad <= i < n + pad for i in each) for each, n, pad in sides)
        return sum(block[each] for each in indices) / (divisor or count)

    return objects(*_each(x, windows, mean_of))


def peak(x: Array, place: Array, axis: Any, keepdims: bool) -> tuple[Array, Array]:
    axes = range(x.ndim) if axis is None else [each % x.ndim for each in np.ravel(axis).tolist()]
    kept = tuple(1 if each in axes else n for each, n in enumerate(x.shape))
    values, places = np.empty(kept, x.dtype), np.empty(kept, np.int64)
    for index in np.ndindex(*kept):
        key = (*(slice(None) if each in axes else i for each, i in enumerate(index)), ...)
        pairs = sorted(zip(place[key].flat, x[key].flat, strict=True), key=lambda pair: pair[0])
        places[index], values[index] = pairs[_winner([value for _, value in pairs])]
    dropped = () if keepdims else tuple(axes)
    return values.squeeze(dropped), places.squeeze(dropped)


def with_lowest(x: Array, lowest: Array) -> dict[str, Array]:
    """No lower than it must be, so that some windows tie with the padding."""
    return {"lowest": np.full_like(lowest, np.nanmin(x, initial=0))}


def _plane(x: Array, sizes: Dims, steps: Dims, widths: Dims, gaps: Dims) -> Windows:
    return list(map(_sliding, x.shape, sizes, steps, widths[::2], widths[1::2], gaps))


def window_peaks(
    x: Array,
    lowest: Any,
    height: int,
    width: int,
    row_step: int,
    column_step: int,
    top: int,
    bottom: int,
    left: int,
    right: int,
    row_gap: int,
    column_gap: int,
) -> Array:
    steps, widths = (row_step, column_step), (top, bottom, left, right)
    return _peaks(x, _plane(x, (height, width), steps, widths, (row_gap, column_gap)))[1]


@takes_balls
def window_means(
    x: Array,
    height: int,
    width: int,
    row_step: int,
    column_step: int,
    top: int,
    bottom: int,
    left: int,
    right: int,
    counts_padding: bool,
    divisor: int,
) -> Array:
    steps, widths = (row_step, column_step), (top, bottom, left, right)
    windows = _plane(x, (height, width), steps, widths, (1, 1))
    return _means(x, windows, (top, left) if counts_padding else 0, divisor)


def adaptive_peaks(x: Array, p: int, q: int) -> Array:
    return adaptive_max_pool(x, (p, q))[1]


@takes_balls
def adaptive_means(x: Array, p: int, q: int) -> Array:
    return _means(x, adaptive_windows(x.shape, (p, q)))


def _either(shape: Dims, windows: Any) -> Windows:
    return (even_windows if windows[1:] else adaptive_windows)(shape, *windows)


def pooled_peaks(x: Array, shape: Dims, windows: Any) -> tuple[Array, Array]:
    return _peaks(x, _either(x.shape, windows))


@takes_balls
def unpooled(x: Array, indices: Array, shape: Dims, first: int) -> Array:
    result = np.zeros((*shape[:first], math.prod(shape[first:])), object)
    for index in np.ndindex(*x.shape):
        result[(*index[:first], indices[index])] += x[index]
    return result.reshape(shape)


@takes_balls
def pooled_means(x: Array, shape: Dims, windows: Any, counts_padding: bool, divisor: int) -> Array:
    padding = windows[2] if counts_padding else 0
    return _means(x, _either(x.shape, windows), padding, divisor)


@takes_balls
def spread_means(x: Array, shape: Dims, windows: Any, counts_padding: bool, divisor: int) -> Array:
    units = np.eye(math.prod(shape), dtype=int).astype(object).reshape(-1, *shape) * Fraction(1)
    columns = pooled_means(units, x.shape, windows, counts_padding, divisor)
    terms = (zip(x.flat, column.flat, strict=True) for column in columns)
    return objects([sum(v * w.numerator / w.denominator for v, w in t if w) for t in terms], shape)


def max_pool(
    x: Array, kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> tuple[Array, Array]:
    return _peaks(x, even_windows(x.shape, kernel_size, stride, padding, dilation, ceil_mode))


def adaptive_max_pool(x: Array, output_size: Any) -> tuple[Array, Array]:
    return _peaks(x, adaptive_windows(x.shape, output_size))


@takes_balls
def avg_pool(
    x: Array,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Array:
    windows = even_windows(x.shape, kernel_size, stride, padding, 1, ceil_mode)
    return _means(x, windows, padding if count_include_pad else 0, divisor_override)


@takes_balls
def adaptive_avg_pool(x: Array, output_size: Any) -> Array:
    return _means(x, adaptive_windows(x.shape, output_size))
