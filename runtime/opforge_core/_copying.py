"""Pickling and copying tensors: values, device, `requires_grad` and `.grad`, but not hooks."""

import copy as copying
from typing import Any

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._creation import asarray
from opforge_core._rules import cast


def _refuse_history(tensor: Tensor, action: str) -> None:
    if tensor.grad_fn is not None:
        raise RuntimeError(
            f"cannot {action} a computed tensor that requires grad, since its history would be "
            "lost; use .detach() first"
        )


def _detached_grad(tensor: Tensor) -> Tensor | None:
    return None if tensor.grad is None else tensor.grad.data


def reduce(tensor: Tensor) -> tuple[Any, ...]:
    """NumPy pickles the values, so protocol 5 can send them out of band."""
    _refuse_history(tensor, "pickle")
    values: Any = (tensor.shape, tensor.dtype.name)
    if tensor.device != "meta":
        values = _C.to_array(cast(tensor.data, tensor.dtype) if tensor._readonly else tensor)
        values = values if values.flags.forc else values.copy()
    return rebuild, (values, tensor.device, tensor.requires_grad, _detached_grad(tensor))


def rebuild(values: Any, device: str, requires_grad: bool, grad: Tensor | None) -> Tensor:
    """Pickles name this function, so its place and its parameters are fixed."""
    tensor = (
        _C.empty(values[0], values[1], device)
        if device == "meta"
        else asarray(values, device=device)
    )
    tensor.requires_grad, tensor.grad = requires_grad, grad
    return tensor


def copy(tensor: Tensor) -> Tensor:
    if tensor.grad_fn is not None:
        return cast(tensor, tensor.dtype)
    return cast(tensor.data, tensor.dtype).requires_grad_(tensor.requires_grad)


def deep_copy(tensor: Tensor, memo: dict[int, Any]) -> Tensor:
    _refuse_history(tensor, "deep-copy")
    duplicate = copy(tensor)
    duplicate.grad = copying.deepcopy(_detached_grad(tensor), memo)
    return duplicate
