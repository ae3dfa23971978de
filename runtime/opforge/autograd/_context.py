"""What a Function's forward tells its backward."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from opforge_core._autograd.hooks import describe
from opforge_core._C import Switch, Tensor

# The context whose backward is running, and the way to its saved values. Those are in the node,
# which owns the context, so a reference from the context would be a cycle.
running_backward: "Switch[tuple[FunctionCtx, Callable[[], tuple[Any, ...]]] | None]" = Switch(
    "running_backward", None
)


def _only_tensors(method: str, values: tuple[Any, ...]) -> tuple[Tensor, ...]:
    for value in values:
        if not isinstance(value, Tensor):
            raise TypeError(
                f"{method} takes tensors, not {describe(value)}; keep other values as attributes "
                "of ctx"
            )
    return values


class FunctionCtx:
    """The `ctx` of a Function. Any other attribute set on it is kept for backward as it is."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._to_save: tuple[Tensor | None, ...] = ()
        self._dirty: tuple[Tensor, ...] = ()
        self._non_differentiable: tuple[Tensor, ...] = ()
        self._materialize_grads = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep these, as they are when forward returns, for `saved_tensors`."""
        _only_tensors("save_for_backward", tuple(t for t in tensors if t is not None))
        self._to_save = tensors

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given. Raises if any of it has been written since."""
        running = running_backward.get()
        if running is None or running[0] is not self:
            raise RuntimeError("saved_tensors can be read only in the Function's backward")
        return running[1]()

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Declare the inputs that forward writes. It must return them too."""
        self._dirty += _only_tensors("mark_dirty", tensors)

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Declare outputs, or saved intermediate values, to be constants."""
        self._non_differentiable += _only_tensors("mark_non_differentiable", tensors)

    def set_materialize_grads(self, value: bool) -> None:
        """If False, backward gets None and not zeros for an output that has no gradient."""
        self._materialize_grads = bool(value)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...
