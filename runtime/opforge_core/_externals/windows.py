"""Sums over windows. Each has a form on tensors, for any device."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import numpy.typing as npt

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._catalogue import core_op
from opforge_core._dtypes import working_dtype
from opforge_core._shapes.windows import Window, sliding
from opforge_core._tensor import layouts
from opforge_core._tensor.rules import as_dtype

Dims = tuple[int, ...]


def row_sums(x: npt.NDArray[Any]) -> Any:
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    totals = np.empty(x.shape[:-1], x.dtype)
    np.matmul(rows, np.ones(x.shape[-1], x.dtype), out=totals.reshape(-1))
    return totals


def row_sums_tensor(x: Tensor) -> Tensor:
    totals: Tensor = core_op("sum")(x.data, -1)
    return totals


def overlap_add(x: npt.NDArray[Any], **settings: Any) -> npt.NDArray[Any]:
    return _C.to_array(overlap_add_tensor(_C.from_array(x, "cpu"), **settings))


def overlap_add_tensor(
    x: Tensor, shape: Dims, window_shape: Dims, axis: Dims | None, step: Dims, dilation: Dims
) -> Tensor:
    """The adjoint of sliding windows, made of calls of `add` in a fixed order."""
    windows = sliding(shape, window_shape, axis, step, dilation)
    overlaps = any(window.overlaps for window in windows)
    total = _C.empty(shape, working_dtype(x.dtype) if overlaps else x.dtype, x.device, True)
    if not x.size:
        return as_dtype(total, x.dtype)
    values = x.data
    places = layouts.windows(total, window_shape, axis, step, dilation)
    for number, key in enumerate(_disjoint_parts(len(shape), windows)):
        part = _C.index(places, key)
        part._readonly = False
        if number:
            core_op("add")(part, _C.index(values, key), out=part)
        else:
            _C.copy_into(part, _C.index(values, key))
    return as_dtype(total, x.dtype)


def _disjoint_parts(ndim: int, windows: Sequence[Window]) -> Iterator[tuple[int | slice, ...]]:
    """Indices that each take elements of different places: one element of every window, or one
    whole window if there are fewer of those."""
    choices: list[Sequence[int | slice]] = [[slice(None)]] * (ndim + len(windows))
    axes = [window.axis for window in windows]
    for number, window in enumerate(windows):
        if window.size <= window.positions or axes.count(window.axis) > 1:
            choices[ndim + number] = range(window.size)
        elif window.overlaps:
            choices[window.axis] = range(window.positions)
    return product(*choices)
