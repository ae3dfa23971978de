"""The losses of logits, or of log-probabilities, against class indices."""

import opforge_ops as ops
from opforge.nn._constants import constant
from opforge_core import _C, Tensor
from opforge_core._catalogue import builtin_op
from opforge_core._dtypes import kind_of, working_dtype
from opforge_core._tensor.blocks import gather
from opforge_core._tensor.rules import as_dtype, cast, copy_to_save


def _holds_anywhere(mask: Tensor) -> bool:
    """By a sum, which every device has."""
    return mask.device != "meta" and bool(mask.sum().item())


def _refuse_target(function: str, target: Tensor, is_wrong: Tensor, classes: int) -> None:
    if _holds_anywhere(is_wrong):
        wrong = target.to_device("cpu")[is_wrong.to_device("cpu")][0].item()
        raise IndexError(f"{function}: the target {wrong} is not one of {classes} classes")


def class_losses(
    input: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int
) -> tuple[Tensor, Tensor | None]:
    """Each target's weighted loss, never of half precision; and its weight, unless all are 1."""
    axis, dtype = min(1, input.ndim - 1), working_dtype(input.dtype)
    if kind_of(dtype) != "f":
        raise TypeError(f"cross_entropy: the logits must be real floats, not {input.dtype}")
    classes, row_loss = input.shape[axis], builtin_op("_row_loss")
    target = cast(target, target.dtype)  # backward reads it, and the caller may reuse its own
    is_outside = ops.logical_or(target < 0, target >= classes)
    is_plain = weight is None and not 0 <= ignore_index < classes
    is_plain = is_plain and not _holds_anywhere(is_outside)
    if input.requires_grad and _C.grad_mode.get() and (not is_plain or input.dtype == "float16"):
        input = copy_to_save(input)  # after such a call, the logits may be written to
    # The shares' dtype widens a loss of half precision.
    if is_plain:
        return row_loss(input, target, constant(1, dtype, input.device), axis), None
    counts = target != ignore_index
    _refuse_target("cross_entropy", target, ops.logical_and(counts, is_outside), classes)
    shares = counts.astype(dtype)
    losses = row_loss(input, target, shares, axis)
    if weight is None:
        return losses, shares
    weights = gather(0, weight, ops.where(counts, target, 0).astype("int64")) * shares
    return weights * losses, weights


def likelihood_losses(
    input: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int
) -> tuple[Tensor, Tensor]:
    """As `class_losses`, of log-probabilities; but the weights are always given."""
    axis, dtype = min(1, input.ndim - 1), working_dtype(input.dtype)
    classes, counts = input.shape[axis], target != ignore_index
    is_outside = ops.logical_or(target < 0, target >= classes)
    _refuse_target("nll_loss", target, ops.logical_and(counts, is_outside), classes)
    places = ops.where(counts, target, 0).astype("int64")
    picked = ops.take_along_axis(input, ops.expand_dims(places, axis), axis).reshape(target.shape)
    losses, weights = ops.where(counts, -as_dtype(picked, dtype), 0), counts.astype(dtype)
    if weight is None:
        return losses, weights
    weights = ops.where(counts, gather(0, weight, places), 0)
    return weights * losses, weights


def along_classes(vector: Tensor, logits: Tensor) -> Tensor:
    return vector.reshape((len(vector), *(1,) * (logits.ndim - 2))) if logits.ndim > 2 else vector
