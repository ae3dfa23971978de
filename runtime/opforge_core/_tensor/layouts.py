"""The view primitives: new shapes and strides over the same storage, on any device.

Shape functions are imported where they are used, so that `import opforge` stays quick.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import numpy.typing as npt

from opforge_core import _C
from opforge_core._C import Tensor

Dims = tuple[int, ...]


def permute(x: Tensor, axes: Dims) -> Tensor:
    if sorted(axes) != list(range(x.ndim)):
        raise ValueError(f"axes {axes} are not a permutation of the tensor's {x.ndim} axes")
    shape, strides = tuple(map(x.shape.__getitem__, axes)), tuple(map(x.strides.__getitem__, axes))
    return _C.strided(x, shape, strides, x._offset)


@lru_cache(maxsize=256)
def _broadcast_strides(own: Dims, strides: Dims, shape: Dims) -> Dims:
    added = len(shape) - len(own)
    if added < 0 or any(old not in (1, new) for old, new in zip(own, shape[added:])):  # noqa: B905
        raise ValueError(f"cannot broadcast shape {own} to {shape}")
    kept = zip(own, strides, shape[added:], strict=True)
    return (0,) * added + tuple(stride if old == new else 0 for old, stride, new in kept)


def broadcast(x: Tensor, shape: Dims) -> Tensor:
    view = _C.strided(x, shape, _broadcast_strides(x.shape, x.strides, shape), x._offset)
    if view.size > x.size:
        view._readonly = True  # a write to one row would change them all
    return view


def diagonal(x: Tensor, offset: int) -> Tensor:
    from opforge_core._shapes.matrices import matrix

    (*batch, rows, columns), (*steps, down, across) = matrix(x.shape), x.strides
    length = max(0, min(rows + min(offset, 0), columns - max(offset, 0)))
    start = (offset * across if offset > 0 else -offset * down) if length else 0
    return _C.strided(x, (*batch, length), (*steps, down + across), x._offset + start)


def windows(x: Tensor, sizes: Any, axes: Any, steps: Any, dilations: Any) -> Tensor:
    from opforge_core._shapes.windows import sliding

    shape, strides = list(x.shape), list(x.strides)
    found = sliding(x.shape, sizes, axes, steps, dilations)
    for window in found:
        # A step or a dilation that is never taken may be too large for a stride.
        shape.append(window.size)
        strides.append(strides[window.axis] * (window.dilation if window.size > 1 else 1))
        shape[window.axis] = window.positions
        strides[window.axis] *= window.step if window.positions > 1 else 1
    view = _C.strided(x, tuple(shape), tuple(strides), x._offset)
    if view.size and any(window.overlaps for window in found):
        view._readonly = True  # a write to one window would change its neighbours
    return view


def arrays_in(key: tuple[Any, ...]) -> list[npt.NDArray[Any]]:
    return [item for item in key if isinstance(item, np.ndarray)]


def index(x: Tensor, key: tuple[Any, ...]) -> Tensor:
    """A view, or a copy if the key holds arrays."""
    chosen = _C.index(x, key)
    return _gathered(x, key) if chosen is NotImplemented else chosen


def _gathered(x: Tensor, key: tuple[Any, ...]) -> Tensor:
    """On `meta` or a plug-in."""
    if (device := x.device) == "meta":
        from opforge_core._shapes.keys import indexed

        return _C.empty(indexed(x.shape, key), x.dtype, device)
    for item in key:
        if type(item) is np.ndarray and item.dtype.metadata == {"device": "meta"}:
            raise ValueError(f"a tensor on {device!r} can't be indexed with one on 'meta'")
    return _C.from_array(_C.gather(_C.to_array(x), key), device)


def along(x: Tensor, axis: int, part: slice) -> Tensor:
    return _C.index(x, (*[slice(None)] * axis, part))


def reshape(x: Tensor, shape: Dims, copy: bool | None) -> Tensor:
    """A view where the strides allow one and `copy` isn't True; otherwise a copy."""
    steps = None if x._contiguous else x.strides
    shape, strides = _reshaped(x.shape, steps, x.dtype.itemsize, shape)
    if strides is not None and not copy:
        return _C.strided(x, shape, strides, x._offset)
    if copy is False:
        raise ValueError(f"these strides can't be viewed as shape {shape}, and copy is False")
    return reshape(_C.copy_into(_C.empty(x.shape, x.dtype, x.device), x), shape, None)


@lru_cache(maxsize=256)
def _reshaped(
    own: Dims, steps: Dims | None, itemsize: int, shape: Dims
) -> tuple[Dims, Dims | None]:
    """The shape without -1, and its strides if a view can have it. No `steps`: it is contiguous."""
    size, known = math.prod(own), abs(math.prod(shape))
    complete = shape
    if shape.count(-1) == 1 and known > 0:
        complete = tuple(size // known if length == -1 else length for length in shape)
    if min(complete, default=0) < 0 or math.prod(complete) != size:
        raise ValueError(f"cannot reshape {size} elements, of shape {own}, to {shape}")
    runs = [(size or 1, itemsize)] if steps is None else _runs(own, steps)
    return complete, _strides_within(runs, complete)


def _runs(shape: Dims, strides: Dims) -> list[tuple[int, int]]:
    """Axes that step evenly act as one: its length and its stride, from the last."""
    runs: list[tuple[int, int]] = []
    for length, stride in reversed(list(zip(shape, strides, strict=True))):
        if runs and stride == runs[-1][0] * runs[-1][1]:
            runs[-1] = (runs[-1][0] * length, runs[-1][1])
        elif length != 1:
            runs.append((length, stride))
    return runs


def _strides_within(runs: list[tuple[int, int]], shape: Dims) -> Dims | None:
    """Each new axis must lie within one run."""
    strides = []
    left, step = runs.pop(0)
    for length in reversed(shape):
        if left == 1 and runs:
            left, step = runs.pop(0)
        if 0 not in shape and left % length:
            return None
        strides.append(step)
        left, step = left // (length or 1), step * (length or 1)
    return tuple(reversed(strides))
