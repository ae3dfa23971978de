"""Adding the gradient of a part of a tensor into the gradient of the whole, in place.

The engine (src/autograd/parts.c) calls these in place of an op's backward formula, once the whole
has a total. That is in host memory, and nobody else can see it. True means that it is added.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._catalogue import CoreOp, core_op
from opforge_core._dtypes import working_dtype
from opforge_core._tensor.layouts import arrays_in
from opforge_core._tensor.rules import as_dtype

_INT64 = np.dtype(np.int64)


def _terms(grad: Tensor) -> Tensor:
    return as_dtype(grad.data, working_dtype(grad.dtype))


def _record(total: Tensor, grad: Tensor, name: CoreOp, *arguments: Any) -> bool:
    """For higher derivatives. The adjoint of adding at a selection is the op that selects it."""
    if _C.grad_mode.get() and grad.requires_grad:

        def backward(node: _C.Node, grads: Any, needed: Any) -> tuple[Tensor, Tensor]:
            return grads[0], core_op(name)(grads[0], *arguments)

        _C.record("add", backward, (total, grad), (total,), ())
    return True


def _add_indexed(total: Tensor, grad: Tensor, key: tuple[Any, ...]) -> bool:
    if arrays_in(key):
        _C.scatter("sum", total, _terms(grad), key)
    else:
        part = _C.index(total, key)
        core_op("add")(part, grad.data, out=part)
    return _record(total, grad, "_index", key)


def _add_taken(total: Tensor, grad: Tensor, indices: Tensor, axis: int | None) -> bool:
    indices = as_dtype(indices, _INT64)
    _C.scatter("sum", total, _terms(grad), (*[slice(None)] * (axis or 0), indices))
    return _record(total, grad, "take", _kept(indices), axis)


def _add_taken_along(total: Tensor, grad: Tensor, indices: Tensor, axis: int) -> bool:
    indices = as_dtype(indices, _INT64)
    _C.scatter("sum", total, _terms(grad), core_op("broadcast_to")(indices, grad.shape), axis)
    return _record(total, grad, "take_along_axis", _kept(indices), axis)


def _kept(indices: Tensor) -> Tensor:
    """A higher derivative must not see a later write to them."""
    if not _C.grad_mode.get():
        return indices
    return _C.copy_into(_C.empty(indices.shape, indices.dtype, indices.device), indices)


ADDERS: dict[_C.Op, Callable[..., bool]] = {
    core_op("_index"): _add_indexed,
    core_op("take"): _add_taken,
    core_op("take_along_axis"): _add_taken_along,
}
