"""Losses, as functions."""

import opforge_ops as ops
from opforge.nn._class_losses import along_classes, class_losses
from opforge.nn.functional._operands import beside, narrowed, widened
from opforge_core import Tensor
from opforge_core._catalogue import builtin_op
from opforge_core._dtypes import kind_of

__all__ = ["cross_entropy", "mse_loss"]


def _check_reduction(function: str, reduction: str) -> None:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(
            f"{function}: reduction must be 'mean', 'sum' or 'none', not {reduction!r}"
        )


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    return losses.mean() if reduction == "mean" else losses.sum() if reduction == "sum" else losses


def mse_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """`abs(input - target) ** 2`. The shapes must be equal, since broadcasting is a usual slip."""
    target = beside(input, "mse_loss", "target", target)
    if input.shape != target.shape:
        raise ValueError(f"mse_loss: the input has shape {input.shape}, the target {target.shape}")
    _check_reduction("mse_loss", reduction)
    operands = widened(input), widened(target)
    if reduction == "mean":
        loss = builtin_op("_squared_deviations_over")(*operands, divisor=input.size)
    else:
        loss = builtin_op("_squared_deviations")(*operands, None if reduction == "sum" else ())
    return narrowed(loss, input, target)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The loss of logits whose classes lie along axis 1, or along the only axis.

    `target` holds class indices, or has the input's shape and holds probabilities. `weight` has a
    factor for each class.
    """
    target, axis = beside(input, "cross_entropy", "target", target), min(1, input.ndim - 1)
    has_indices = target.dtype.kind in "iu"
    expected = input.shape[:axis] + input.shape[axis + has_indices :]
    if not input.ndim or target.shape != expected or target.dtype.kind in "bc":
        raise ValueError(
            f"cross_entropy: logits of shape {input.shape} need integer classes without the class "
            f"axis, or probabilities with it; got {target.dtype} of shape {target.shape}"
        )
    classes = input.shape[axis]
    if weight is not None and weight.shape != (classes,):
        raise ValueError(f"cross_entropy: weight has shape {weight.shape}, for {classes} classes")
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"cross_entropy: label_smoothing {label_smoothing} is not from 0 to 1")
    _check_reduction("cross_entropy", reduction)
    given = [x for x in (input, target, weight) if x is not None and kind_of(x.dtype) == "f"]
    weight = None if weight is None else widened(weight)  # or it couldn't hold its sums
    factors = 1 if weight is None else along_classes(weight, input)
    if label_smoothing or not has_indices:
        input = widened(input)
    if not has_indices:
        shares = (widened(target) * (1 - label_smoothing) + label_smoothing / classes) * factors
        logs = ops.log_softmax(input, axis)
        # A share of 0 cancels an infinite logarithm, but a finite one is its gradient.
        losses = -(shares * ops.where((shares != 0) | ops.isfinite(logs), logs, 0)).sum(axis)
        return narrowed(_reduced(losses, reduction), *given)

    losses, weights = class_losses(input, target, weight, ignore_index)
    if label_smoothing:
        counts = target != ignore_index
        logits = ops.where(counts[:, None] if axis else counts, input, 0)
        spread = -(ops.log_softmax(logits, axis) * factors).mean(axis) * counts
        losses = (1 - label_smoothing) * losses + label_smoothing * spread
    loss = _reduced(losses, reduction)
    if reduction == "mean" and weights is not None:
        loss = loss / weights.mean()
    return narrowed(loss, *given)
