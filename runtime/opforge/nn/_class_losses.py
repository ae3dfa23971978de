"""The losses of logits, or of log-probabilities, against class indices or probabilities."""

import opforge_ops as ops
from opforge.nn._constants import constant
from opforge_core import _C, Tensor
from opforge_core._catalogue import builtin_op
from opforge_core._dtypes import kind_of, working_dtype
from opforge_core._tensor.blocks import gather
from opforge_core._tensor.rules import cast, copy_to_save


def _holds_anywhere(mask: Tensor) -> bool:
    """By a sum, which every device has."""
    return mask.device != "meta" and bool(mask.sum().item())


def _refuse_target(function: str, target: Tensor, is_wrong: Tensor, classes: int) -> None:
    if _holds_anywhere(is_wrong):
        wrong = target.to_device("cpu")[is_wrong.to_device("cpu")][0].item()
        raise IndexError(f"{function}: the target {wrong} is not one of {classes} classes")


def class_losses(
    function: str,
    entry: str,
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
) -> tuple[Tensor, Tensor | None]:
    """Each target's weighted loss, never of half precision; and its weight, unless all are 1.

    `entry` names the op that gives a row's loss.
    """
    axis, dtype = min(1, input.ndim - 1), working_dtype(input.dtype)
    if kind_of(dtype) != "f":
        raise TypeError(f"{function}: the input must be real floats, not {input.dtype}")
    classes, row_loss = input.shape[axis], builtin_op(entry)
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
    _refuse_target(function, target, ops.logical_and(counts, is_outside), classes)
    shares = counts.astype(dtype)
    losses = row_loss(input, target, shares, axis)
    if weight is None:
        return losses, shares
    weights = ops.where(counts, gather(0, weight, target.astype("int64")), 0)
    return weights * losses, weights


def soft_losses(
    input: Tensor,
    target: Tensor | None,
    weight: Tensor | None,
    counts: Tensor | None,
    smoothing: float,
) -> Tensor:
    """Each row's loss, never of half precision. With no target, only the smoothing's part."""
    axis, dtype, device = min(1, input.ndim - 1), working_dtype(input.dtype), input.device
    classes = input.shape[axis]
    target = ops.zeros(classes, dtype, device) if target is None else target
    weight = ops.ones(classes, dtype, device) if weight is None else weight
    counts = ops.ones((), "bool", device) if counts is None else counts
    losses: Tensor = builtin_op("_soft_loss")(input, target, weight, counts, smoothing, axis)
    return losses
