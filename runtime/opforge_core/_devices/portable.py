"""External functions that no plug-in need supply, since writes through views can stand for them.

An expression writes to nothing, so their entries can't have a `portable` form.
"""

from collections.abc import Callable
from typing import Any

from opforge_core import _C, _shapes
from opforge_core._C import Tensor
from opforge_core._externals import indexing, windows
from opforge_core._tensor import layouts


def _embed(x: Tensor, shape: tuple[int, ...], key: Any) -> Tensor:
    if layouts.arrays_in(key):  # the backward of indexing that has itself fallen back
        return _C.from_array(indexing.embed(_C.to_array(x), shape, key).astype(x.dtype), x.device)
    result = _C.empty(shape, x.dtype, x.device, True)
    _C.copy_into(layouts.index(result, key), x)
    return result


def _concatenate(arrays: tuple[Tensor, ...], axis: int | None) -> Tensor:
    shapes = [array.shape for array in arrays]
    result = _C.empty(_shapes.concatenated(shapes, axis), arrays[0].dtype, arrays[0].device)
    start, along = 0, 0 if axis is None else axis % result.ndim
    for array in arrays:
        end = start + (array.size if axis is None else array.shape[along])
        piece = layouts.index(result, _shapes.slicing(along, start, end))
        _C.copy_into(layouts.reshape(piece, array.shape, False), array)
        start = end
    return result


_ON_TENSORS: dict[Callable[..., Any], Callable[..., Tensor]] = {
    indexing.embed: _embed,
    **windows.ON_TENSORS,
    _C.concatenate: _concatenate,
}
# By the name that an entry's `function` gives.
PORTABLE = {f"{each.__module__}.{each.__name__}": form for each, form in _ON_TENSORS.items()}
