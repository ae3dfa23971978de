"""Running the user's hooks, on saved values and on gradients, and checking what they return."""

from collections.abc import Callable
from typing import Any, NamedTuple

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._modes import call_with


def describe(value: object) -> str:
    """Equal for two tensors exactly when one can stand for the other."""
    if not isinstance(value, Tensor):
        return f"a {type(value).__name__}"
    return f"a {value.dtype} tensor of shape {value.shape} on {value.device}"


class RemovableHandle:
    """Returned when a hook is registered. As a context manager, it removes the hook at the end."""

    def __init__(
        self, hooks: dict[object, Any], hook: Callable[..., Any], prepend: bool = False
    ) -> None:
        if not callable(hook):
            raise TypeError(f"a hook must be callable, not {describe(hook)}")
        self._hooks = hooks
        self.id = object()  # not a number, which an unpickled module might have already
        later = list(hooks) if prepend else []
        hooks[self.id] = hook
        hooks.update({key: hooks.pop(key) for key in later})

    def remove(self) -> None:
        """Stop calling the hook. Removing it again does nothing."""
        self._hooks.pop(self.id, None)

    def __enter__(self) -> "RemovableHandle":
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def run_gradient_hooks(hooks: dict[object, Callable[[Tensor], Any]], gradient: Tensor) -> Tensor:
    expected = describe(gradient)
    for hook in list(hooks.values()):
        replacement = hook(gradient)
        gradient = gradient if replacement is None else replacement
        if describe(gradient) != expected:
            raise RuntimeError(f"a gradient hook gave {describe(gradient)}, not {expected}")
    return gradient


def check_assigned_grad(tensor: Tensor, value: object) -> None:
    if value is tensor:
        raise ValueError("a tensor can't be its own .grad")
    if describe(value) != describe(tensor):
        error = RuntimeError if isinstance(value, Tensor) else TypeError
        raise error(f".grad must be None or {describe(tensor)}, not {describe(value)}")


class _Packed(NamedTuple):
    payload: object
    unpack: Callable[[Any], Tensor]
    description: str


def pack_saved(tensor: Tensor) -> _Packed:
    hooks = _C.saved_hooks.get()
    assert hooks is not None
    description = describe(tensor)
    # What the hook itself computes isn't packed in turn.
    return _Packed(call_with(_C.saved_hooks, None, hooks[0], tensor), hooks[1], description)


def unpack_saved(op: str, packed: _Packed) -> Tensor:
    tensor = packed.unpack(packed.payload)
    if describe(tensor) != packed.description:
        error = RuntimeError if isinstance(tensor, Tensor) else TypeError
        raise error(f"{op}: the unpack hook gave {describe(tensor)}, not {packed.description}")
    return tensor
