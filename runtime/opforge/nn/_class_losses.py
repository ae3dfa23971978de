"""The losses of logits, or of log-probabilities, against class indices or probabilities."""

import opforge_ops as ops
from opforge_core import _C, Tensor
from opforge_core._catalogue import builtin_op
from opforge_core._dtypes import working_dtype
from opforge_core._tensor.blocks import gather
from opforge_core._tensor.rules import cast, copy_to_save


def _is_outside(target: Tensor, classes: int) -> Tensor:
    return ops.logical_or(target < 0, target >= classes)


def _is_positive(count: Tensor) -> bool:
    return count.device != "meta" and bool(count.item())


def _refuse_target(function: str, target: Tensor, is_wrong: Tensor, classes: int) -> None:
    if _is_positive(is_wrong.sum()):
        wrong = target.to_device("cpu")[is_wrong.to_device("cpu")][0].item()
        raise IndexError(f"{function}: the target {wrong} is not one of {classes} classes")


@_C.Replayed
def _count_outside(target: Tensor, classes: int) -> Tensor:
    """By a sum, which every device has."""
    return _is_outside(target, classes).sum()


def counts_every_target(target: Tensor, classes: int, ignore_index: int) -> bool:
    """Whether each is a class, and none can be ignored."""
    return not (0 <= ignore_index < classes or _is_positive(_count_outside(target, classes)))


def _is_recorded(input: Tensor) -> bool:
    return input.requires_grad and _C.grad_mode.get()


def plain_losses(entry: str, input: Tensor, target: Tensor) -> Tensor:
    """Each target's loss, never of half precision. `entry` names the op that gives a row's."""
    if _is_recorded(input):  # backward reads the targets, and the caller may reuse its own
        target = cast(target, target.dtype)
        input = copy_to_save(input) if input.dtype == "float16" else input
    one = ops.ones((), working_dtype(input.dtype), input.device)  # which widens the loss
    losses: Tensor = builtin_op(entry)(input, target, one, min(1, input.ndim - 1))
    return losses


def weighted_losses(
    function: str,
    entry: str,
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
) -> tuple[Tensor, Tensor]:
    """The same with weights, or with targets to ignore; and each target's weight."""
    classes = input.shape[axis := min(1, input.ndim - 1)]
    target = cast(target, target.dtype)
    if _is_recorded(input):
        input = copy_to_save(input)  # after such a call, the logits may be written to
    counts = target != ignore_index
    _refuse_target(function, target, ops.logical_and(counts, _is_outside(target, classes)), classes)
    shares = counts.astype(working_dtype(input.dtype))
    losses = builtin_op(entry)(input, target, shares, axis)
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
