"""An op of kind `view` as PyTorch's own view, so that writes through it are shared and tracked."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from opforge_core._catalogue import BUILTIN_PACK
from opforge_core._faces.framework import Framework
from opforge_core._faces.operators import Operator
from opforge_core._faces.steps.forms import leaves
from opforge_core._faces.steps.inference import infer, stand_in, view_primitive
from opforge_core._faces.torch import autograd, internals
from opforge_core._faces.whole_calls import WholeCall


def view(framework: Framework, operator: Operator, values: Sequence[Any]) -> tuple[Tensor] | None:
    """None if the op's step must compute a copy instead."""
    if any(map(framework.is_hidden, leaves(values))):
        return None
    op, call = operator.op, WholeCall(framework, operator, values)
    (x,), (result,) = call.tensors(), infer(op, call.examples, framework)
    # PyTorch would use the adjoint, and only of the built-in formulas is that known to be the same.
    is_trusted = op._definition.facts.pack == BUILTIN_PACK and call.signature.gradients[0]
    if not is_trusted and (internals.is_transformed([x]) or autograd.needs_derivative([x])):
        return None
    example = stand_in(x.shape, result.dtype)
    primitive, (first, *rest) = view_primitive(op, example, call.settings)
    if primitive == "reshape":
        return (_reshaped(op.__name__, x, result.shape, *rest),)
    if primitive == "broadcast":
        return (x.expand(result.shape),)
    if primitive == "permute":
        return (x.permute(first),)
    if primitive == "diagonal":
        return (x.diagonal(first, -2, -1),)
    if any(isinstance(item, np.ndarray) or _is_reversed(item) for item in first):
        return None
    return (x[first],)


def _is_reversed(item: object) -> bool:
    """PyTorch has no negative strides."""
    return isinstance(item, slice) and item.step is not None and bool(item.step < 0)


def _reshaped(name: str, x: Tensor, shape: tuple[int, ...], copy: bool | None) -> Tensor:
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
