"""An op of kind `view` as PyTorch's own view, so that writes through it are shared and tracked."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np
import torch
from torch import Tensor

from opforge_core._catalogue import BUILTIN_PACK
from opforge_core._dispatch.views import sole_primitive
from opforge_core._faces.framework import Framework
from opforge_core._faces.operators import Operator
from opforge_core._faces.steps.forms import leaves
from opforge_core._faces.steps.inference import infer, stand_in
from opforge_core._faces.torch import autograd, internals, plans
from opforge_core._faces.whole_calls import WholeCall
from opforge_core._shapes.windows import Window, sliding


def view(
    framework: Framework, operator: Operator, values: Sequence[Any], key: Hashable
) -> tuple[Tensor] | None:
    """None if the op's step must compute a copy instead. Its plan is kept if there is a key."""
    if any(map(framework.is_hidden, leaves(values))):
        return None
    op, call = operator.op, WholeCall(framework, operator, values)
    (x,), (result,) = call.tensors(), infer(op, call.examples, framework)
    # PyTorch would use the adjoint, and only of the built-in formulas is that known to be the same.
    has_adjoint = op._definition.facts.pack == BUILTIN_PACK and bool(call.signature.gradients[0])
    if not has_adjoint and (internals.is_transformed([x]) or autograd.needs_derivative([x])):
        return None
    if not (found := sole_primitive(op, stand_in(x.shape, result.dtype), call.settings)):
        return None
    primitive, arguments = found
    if primitive == "windows":
        take = _windows(sliding(tuple(x.shape), *arguments))
    else:
        take = _method(op.__name__, primitive, result.shape, *arguments)
    if take is None:
        return None
    if key:
        plans.remember(key, plans.ViewPlan(take, has_adjoint))
    return (take(x),)


def _method(
    name: str, primitive: str, shape: tuple[int, ...], first: Any, copy: bool | None = None
) -> Callable[[Tensor], Tensor] | None:
    if primitive == "reshape":
        return partial(_reshaped, name, shape, copy)
    if primitive == "broadcast":
        return methodcaller("expand", shape)
    if primitive == "permute":
        return methodcaller("permute", first)
    if primitive == "diagonal":
        return methodcaller("diagonal", first, -2, -1)
    if any(isinstance(item, np.ndarray) or _is_reversed(item) for item in first):
        return None
    return itemgetter(first)


def _windows(windows: Sequence[Window]) -> Callable[[Tensor], Tensor] | None:
    """PyTorch has no read-only tensors, so windows that overlap are copied."""

    def take(x: Tensor) -> Tensor:
        for window in windows:
            span = (window.size - 1) * window.dilation + 1
            x = x.unfold(window.axis, span, window.step)[..., :: window.dilation]
        return x

    is_view = windows and all(window.size and not window.overlaps for window in windows)
    return take if is_view else None


def _is_reversed(item: object) -> bool:
    """PyTorch has no negative strides."""
    return isinstance(item, slice) and item.step is not None and bool(item.step < 0)


def _reshaped(name: str, shape: tuple[int, ...], copy: bool | None, x: Tensor) -> Tensor:
    if copy is None:
        return x.reshape(shape)
    if copy:
        return x.clone(memory_format=torch.contiguous_format).view(shape)
    try:
        return x.view(shape)
    except RuntimeError:
        raise ValueError(
            f"{name}: these strides can't be viewed as shape {shape}, and copy is False"
        ) from None
