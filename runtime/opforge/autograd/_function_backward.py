"""Running a Function's backward, and checking what it returns."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from opforge.autograd._context import FunctionCtx, running_backward
from opforge_core import _C
from opforge_core._autograd.hooks import describe
from opforge_core._C import Tensor
from opforge_core._dtypes import kind_of
from opforge_core._modes import call_with
from opforge_core._tensor.rules import cast

_Gradients = tuple[Tensor | None, ...]

_UNTRACKED_FORMULA = "is not computed from its gradients by recorded ops"
_UNTRACKED_VALUE = (
    "uses a saved tensor that is neither an input nor an output; recompute it in backward, return "
    "it from forward, or pass it to ctx.mark_non_differentiable if it is a constant"
)


class NotDifferentiableError(RuntimeError):
    """A higher derivative would be wrong, as autograd couldn't follow a Function's backward."""


@dataclass(frozen=True)
class FunctionBackward:
    """What a Function's node calls. It holds none of the call's tensors."""

    name: str
    formula: Callable[..., Any] | None
    ctx: FunctionCtx
    is_tensor: list[bool]  # for each argument
    outputs: list[tuple[tuple[int, ...], np.dtype[Any], str] | None]
    slots: list[int]  # the positions of the differentiable outputs
    saved: list[int | None]  # for each of saved_tensors, its place in the node
    intermediates: set[int]  # places in the node
    anchor: Tensor  # stands for all the inputs in the graph, without their memory

    def __call__(self, node: _C.Node, grads: _Gradients, needed: Sequence[bool]) -> _Gradients:
        if self.formula is None:
            raise NotImplementedError(f"{self.name} has no backward")
        running = self.ctx, functools.cache(lambda: self._unpack(node))
        answer = call_with(
            running_backward, running, self.formula, self.ctx, *self._upstream(grads)
        )
        gradients = self._check(answer)
        if not _C.grad_mode.get():
            return gradients
        given = [grad for grad in grads if grad is not None]
        return tuple(
            self._refusing(gradient, given, _UNTRACKED_FORMULA)
            if gradient is not None and self._lost_history(gradient, given)
            else gradient
            for gradient in gradients
        )

    def _upstream(self, grads: _Gradients) -> list[Tensor | None]:
        given = dict(zip(self.slots, grads, strict=True))
        upstream: list[Tensor | None] = []
        for position, description in enumerate(self.outputs):
            grad = given.get(position)
            if grad is not None:
                # Other nodes may have the same gradient, and the formula may write to it.
                grad = cast(grad, grad.dtype)
            elif description and self.ctx._materialize_grads:
                grad = _C.empty(*description, True)
            upstream.append(grad)
        return upstream

    def _unpack(self, node: _C.Node) -> tuple[Tensor | None, ...]:
        values = list(node._unpack_saved())
        if _C.grad_mode.get():
            for place in self.intermediates:
                if not values[place].requires_grad:
                    values[place] = self._refusing(values[place], [], _UNTRACKED_VALUE)
        return tuple(None if place is None else values[place] for place in self.saved)

    def _check(self, answer: object) -> _Gradients:
        gradients = tuple(answer) if isinstance(answer, tuple | list) else (answer,)
        count = len(self.is_tensor)
        # Extra Nones are for optional arguments that this call left out.
        if len(gradients) < count or any(extra is not None for extra in gradients[count:]):
            raise RuntimeError(
                f"the backward of {self.name} returned {len(gradients)} gradients for {count} "
                "arguments; return one for each, None where there is none"
            )
        pairs = list(zip(gradients, self.is_tensor, strict=False))
        for position, (gradient, is_tensor) in enumerate(pairs):
            if gradient is not None and not (is_tensor and isinstance(gradient, Tensor)):
                error = TypeError if is_tensor else RuntimeError
                expected = "a tensor or None" if is_tensor else "None, as that is not a tensor"
                raise error(
                    f"the backward of {self.name} returned {describe(gradient)} for argument "
                    f"{position}; it must be {expected}"
                )
        return tuple(gradient for gradient, is_tensor in pairs if is_tensor)

    def _lost_history(self, gradient: Tensor, given: list[Tensor]) -> bool:
        if kind_of(gradient.dtype) not in "fc":
            return False
        if getattr(self.formula, "once_differentiable", False):
            return True
        if gradient.requires_grad or not all(grad.requires_grad for grad in given):
            return False
        # A gradient is linear in the upstream ones, so only zero can be independent of them.
        return gradient.device != "meta" and bool(_C.to_array(gradient).any())

    def _refusing(self, value: Tensor, sources: list[Tensor], reason: str) -> Tensor:
        """`value`, with a history that raises if it is ever differentiated."""
        message = f"the backward of {self.name} can't be differentiated: it {reason}"

        def refuse(*_: object) -> NoReturn:
            raise NotDifferentiableError(message)

        result = value.data
        _C.record(self.name, refuse, (self.anchor, *sources), (result,), ())
        return result
