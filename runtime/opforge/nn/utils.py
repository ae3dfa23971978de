"""Clipping gradients, in place."""

import math
from collections.abc import Iterable

import opforge_ops as ops
from opforge.linalg import vector_norm
from opforge.nn.functional._operands import widened
from opforge_core import Tensor
from opforge_core._dtypes import limits_of, working_dtype
from opforge_core._modes import no_grad

__all__ = ["clip_grad_norm_", "clip_grad_value_"]

_ROOM = 2.0**-64  # brings a norm that overflowed back into range
_SMALL_FACTOR = 2.0**-100  # below this, float32 is near its underflow


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    tensors = [parameters] if isinstance(parameters, Tensor) else parameters
    return [x.grad for x in tensors if x.grad is not None and x.grad.size]


def _joint_norm(gradients: Iterable[Tensor], order: float) -> Tensor:
    norms = [vector_norm(widened(each), ord=order) for each in gradients]
    gathered = [each.to_device(norms[0].device)[None] for each in norms]
    return vector_norm(ops.concat(gathered), ord=order)


def _scale(gradient: Tensor, root: float) -> None:
    """By the square of `root`. A plain number would be rounded to half precision."""
    precision = limits_of(working_dtype(gradient.dtype)).dtype
    is_small = root * root < _SMALL_FACTOR
    factor = ops.full((), root if is_small else root * root, precision, gradient.device)
    ops.multiply(gradient * factor if is_small else gradient, factor, out=gradient)


@no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scales the gradients down until their norm, as one vector, is at most `max_norm`.

    Returns the norm that they had, in float32 or more. Finite gradients are scaled correctly even
    if that overflows.
    """
    max_norm, order = float(max_norm), float(norm_type)
    if not max_norm >= 0:
        raise ValueError(f"clip_grad_norm_: max_norm must not be negative, but is {max_norm}")
    gradients = _gradients(parameters)
    if not gradients:
        return ops.zeros(())
    total = _joint_norm(gradients, order)
    if total.device == "meta":
        return total
    size, unit = float(total), 1.0
    if size == math.inf:
        size, unit = float(_joint_norm((widened(x) * _ROOM for x in gradients), order)), _ROOM
    if error_if_nonfinite and not math.isfinite(size):
        raise RuntimeError(
            f"clip_grad_norm_: the gradients' norm of order {order} is non-finite ({size}), so "
            "they can't be clipped"
        )
    size += 1e-6 * unit  # as in PyTorch
    if not size <= max_norm * unit:
        for gradient in gradients:
            _scale(gradient, math.sqrt(max_norm) / math.sqrt(size) * math.sqrt(unit))
    return total


@no_grad()
def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Brings each element of the gradients, or each part of a complex one, within ±`clip_value`."""
    bound = float(clip_value)
    if not bound >= 0:
        raise ValueError(f"clip_grad_value_: clip_value must not be negative, but is {bound}")
    for gradient in _gradients(parameters):
        if gradient.dtype.kind == "c":
            parts = (ops.clip(part, -bound, bound) for part in (gradient.real, gradient.imag))
            gradient[...] = ops.complex(*parts)
        else:
            ops.clip(gradient, -bound, bound, out=gradient)
