"""Pickling and copying tensors: values, class, device, `requires_grad` and `.grad`, not hooks."""

from copy import deepcopy
from typing import Any

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._devices.creation import asarray
from opforge_core._dtypes import is_foreign, read_dtype
from opforge_core._tensor.rules import cast


def _refuse_history(tensor: Tensor, action: str) -> None:
    if tensor.grad_fn is not None:
        raise RuntimeError(
            f"cannot {action} a computed tensor that requires grad, since its history would be "
            "lost; use .detach() first"
        )


def _detached_grad(tensor: Tensor) -> Tensor | None:
    return None if tensor.grad is None else tensor.grad.data


def _leaf(cls: type[Tensor], data: Tensor, requires_grad: bool) -> Tensor:
    return (data if cls is Tensor else Tensor.__new__(cls, data)).requires_grad_(requires_grad)


def reduce(tensor: Tensor) -> tuple[Any, ...]:
    """NumPy pickles the values, so protocol 5 can send them out of band."""
    _refuse_history(tensor, "pickle")
    values: Any = (tensor.shape, tensor.dtype.name)
    if tensor.device != "meta":
        values = _C.to_array(cast(tensor.data, tensor.dtype) if tensor._readonly else tensor)
        values = values if values.flags.forc else values.copy()
        if is_foreign(tensor.dtype):  # which has no buffer format
            values = (values.view(f"u{values.itemsize}"), tensor.dtype.name)
    arguments = type(tensor), values, tensor.device, tensor.requires_grad, _detached_grad(tensor)
    return rebuild, arguments, getattr(tensor, "__dict__", None) or None


def rebuild(
    cls: type[Tensor], values: Any, device: str, requires_grad: bool, grad: Tensor | None
) -> Tensor:
    """Pickles name this function, so its place and its parameters are fixed."""
    is_meta = device == "meta"
    if isinstance(values, tuple) and not is_meta:
        values = asarray(values[0]).numpy().view(read_dtype(values[1]))
    data = _C.empty(values[0], values[1], device) if is_meta else asarray(values, device=device)
    tensor = _leaf(cls, data, requires_grad)
    tensor.grad = grad
    return tensor


def copy(tensor: Tensor) -> Tensor:
    if tensor.grad_fn is not None:
        return cast(tensor, tensor.dtype)
    duplicate = _leaf(type(tensor), cast(tensor.data, tensor.dtype), tensor.requires_grad)
    getattr(duplicate, "__dict__", {}).update(getattr(tensor, "__dict__", {}))
    return duplicate


def deep_copy(tensor: Tensor, memo: dict[int, Any]) -> Tensor:
    _refuse_history(tensor, "deep-copy")
    duplicate = memo[id(tensor)] = copy(tensor)
    duplicate.grad = deepcopy(_detached_grad(tensor), memo)
    attributes = getattr(duplicate, "__dict__", {})
    attributes.update(deepcopy(attributes, memo))
    return duplicate
