"""Private external ops that every plug-in gets, since views and public ops can stand for them."""

from collections.abc import Callable
from typing import Any

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._catalogue import BUILTIN_PACK
from opforge_core._externals import indexing
from opforge_core._tensor import layouts


def _embed(x: Tensor, shape: tuple[int, ...], key: Any) -> Tensor:
    if layouts.arrays_in(key):  # the backward of indexing that has itself fallen back
        return _C.from_array(indexing.embed(_C.to_array(x), shape, key).astype(x.dtype), x.device)
    result = _C.empty(shape, x.dtype, x.device, True)
    _C.copy_into(layouts.index(result, key), x)
    return result


def _linear(x: Tensor, weight: Tensor) -> Tensor:
    return x.data @ weight.data.mT


PORTABLE: dict[tuple[str, str], Callable[..., Tensor]] = {
    (BUILTIN_PACK, "_embed"): _embed,
    (BUILTIN_PACK, "_linear"): _linear,
}
