"""The cross-entropy of logits against class indices."""

from functools import lru_cache

import opforge_ops as ops
from opforge.nn._row_loops import constant, suits_row_loops
from opforge_core import _C, Tensor
from opforge_core._catalogue import builtin_op
from opforge_core._dtypes import working_dtype
from opforge_core._tensor.rules import as_dtype


@lru_cache(maxsize=8)
def _class_numbers(count: int, device: str) -> Tensor:
    return ops.arange(count).to_device(device)


def class_losses(
    input: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int
) -> tuple[Tensor, Tensor | None]:
    """Each target's weighted loss, never of half precision; and its weight, unless all are 1."""
    by_row = suits_row_loops(input, input.shape[min(1, input.ndim - 1)])
    return (_losses_by_row if by_row else _losses_by_mask)(input, target, weight, ignore_index)


def _refuse_target(target: Tensor, is_wrong: Tensor, classes: int) -> None:
    if target.device != "meta" and is_wrong.any():
        wrong = target[is_wrong][0].item()
        raise IndexError(f"cross_entropy: the target {wrong} is not one of {classes} classes")


def _losses_by_row(
    input: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int
) -> tuple[Tensor, Tensor | None]:
    # The shares' dtype widens a loss of half precision.
    axis, dtype = min(1, input.ndim - 1), working_dtype(input.dtype)
    classes, row_loss = input.shape[axis], builtin_op("_row_loss")
    target = +target  # backward reads it, and the caller may reuse its own
    is_outside = (target < 0) | (target >= classes)
    is_plain = weight is None and not 0 <= ignore_index < classes and not is_outside.any()
    if input.requires_grad and _C.grad_mode.get() and (not is_plain or input.dtype == "float16"):
        input = +input  # after such a call, the logits may be written to before backward
    if is_plain:
        return row_loss(input, target, constant(1, (), dtype), axis), None
    counts = target != ignore_index
    _refuse_target(target, counts & is_outside, classes)
    shares = counts.astype(dtype)
    losses = row_loss(input, target, shares, axis)
    if weight is None:
        return losses, shares
    weights = ops.take(weight, ops.where(counts, target, 0)) * shares
    return weights * losses, weights


def _losses_by_mask(
    input: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int
) -> tuple[Tensor, Tensor | None]:
    """In passes over the whole tensor."""
    logits, axis = as_dtype(input, working_dtype(input.dtype)), min(1, input.ndim - 1)
    classes, labels = input.shape[axis], target[:, None] if axis else target
    is_target = along_classes(_class_numbers(classes, input.device), input) == labels
    is_plain = weight is None and not 0 <= ignore_index < classes
    if is_plain and (input.device == "meta" or is_target.sum().item() == target.size):
        return builtin_op("_class_loss")(logits, is_target, axis), None
    counts = target != ignore_index
    _refuse_target(target, counts & ~is_target.any(axis), classes)
    # Logits that don't count may be anything, so they are kept out of the gradient too.
    logits = ops.where(labels != ignore_index, logits, 0)
    weights = counts.astype(logits.dtype)
    if weight is not None:
        weights = (is_target.astype(logits.dtype) * along_classes(weight, input)).sum(
            axis
        ) * weights
    return weights * builtin_op("_class_loss")(logits, is_target, axis), weights


def along_classes(vector: Tensor, logits: Tensor) -> Tensor:
    return vector.reshape((len(vector), *(1,) * (logits.ndim - 2))) if logits.ndim > 2 else vector
