"""External functions that every plug-in gets, since views and public ops can stand for them."""

from collections.abc import Callable
from typing import Any

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._externals import indexing, matrices
from opforge_core._tensor import layouts


def _embed(x: Tensor, shape: tuple[int, ...], key: Any) -> Tensor:
    if layouts.arrays_in(key):  # the backward of indexing that has itself fallen back
        return _C.from_array(indexing.embed(_C.to_array(x), shape, key).astype(x.dtype), x.device)
    result = _C.empty(shape, x.dtype, x.device, True)
    _C.copy_into(layouts.index(result, key), x)
    return result


def _linear(x: Tensor, weight: Tensor) -> Tensor:
    return x.data @ weight.data.mT


_ON_TENSORS: dict[Callable[..., Any], Callable[..., Tensor]] = {
    indexing.embed: _embed,
    matrices.linear: _linear,
}
# By the name that an entry's `function` gives.
PORTABLE = {f"{each.__module__}.{each.__name__}": form for each, form in _ON_TENSORS.items()}
