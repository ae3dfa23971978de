"""Losses, as functions."""

import warnings

import opforge_ops as ops
from opforge.nn._class_losses import counts_every_target, plain_losses, soft_losses, weighted_losses
from opforge.nn.functional._operands import beside, narrowed, widened
from opforge_core import _C, Tensor
from opforge_core._catalogue import builtin_op
from opforge_core._dtypes import kind_of

__all__ = [
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "huber_loss",
    "l1_loss",
    "mse_loss",
    "nll_loss",
    "smooth_l1_loss",
]


def chosen_reduction(
    function: str, size_average: bool | None, reduce: bool | None, reduction: str
) -> str:
    """PyTorch's two deprecated flags still hold their places, and prevail."""
    if size_average is not None or reduce is not None:
        if not all(isinstance(flag, int | None) for flag in (size_average, reduce)):
            raise TypeError(
                f"{function}: size_average and reduce are bools, not {size_average!r} and "
                f"{reduce!r}; pass the later arguments, such as reduction, by keyword"
            )
        averages, reduces = (flag is None or flag for flag in (size_average, reduce))
        reduction = ("mean" if averages else "sum") if reduces else "none"
        problem = f"{function}: size_average and reduce are deprecated; use reduction={reduction!r}"
        warnings.warn(problem, stacklevel=3)
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(
            f"{function}: reduction must be 'mean', 'sum' or 'none', not {reduction!r}"
        )
    return reduction


def _reduced(losses: Tensor, reduction: str, weights: Tensor | None = None) -> Tensor:
    """The losses already have the weights as factors."""
    if reduction == "mean":
        return losses.mean() if weights is None else losses.mean() / weights.mean()
    return losses.sum() if reduction == "sum" else losses


def _shaped_as(input: Tensor, function: str, name: str, value: object) -> Tensor:
    """Broadcasting a target is a usual slip."""
    tensor = beside(input, function, name, value)
    if input.shape != tensor.shape:
        raise ValueError(
            f"{function}: the input has shape {input.shape}, the {name} {tensor.shape}"
        )
    return tensor


def _refuse_complex(function: str, *operands: Tensor | None) -> None:
    if any(x is not None and x.dtype.kind == "c" for x in operands):
        raise TypeError(f"{function}: takes real values, not complex ones")


def _weighted(function: str, losses: Tensor, weight: Tensor | None, reduction: str) -> Tensor:
    if weight is None:
        return _reduced(losses, reduction)
    weight = widened(_shaped_as(losses, function, "weight", weight))
    return _reduced(losses * weight, reduction, weight)


def _finished(loss: Tensor, *operands: Tensor | None) -> Tensor:
    return narrowed(loss, *(x for x in operands if isinstance(x, Tensor)))


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """`abs(input - target) ** 2`, of equal shapes. The mean divides by the sum of `weight`."""
    target = _shaped_as(input, "mse_loss", "target", target)
    reduction = chosen_reduction("mse_loss", size_average, reduce, reduction)
    operands, summed = (widened(input), widened(target)), builtin_op("_squared_deviations")
    if weight is not None:
        loss = _weighted("mse_loss", summed(*operands, ()), weight, reduction)
    elif reduction == "mean":
        loss = builtin_op("_squared_deviations_over")(*operands, divisor=input.size)
    else:
        loss = summed(*operands, None if reduction == "sum" else ())
    return _finished(loss, input, target, weight)


def _distances(function: str, input: Tensor, target: Tensor, knee: float, is_huber: bool) -> Tensor:
    if not knee and "c" in (input.dtype.kind, target.dtype.kind):
        return ops.abs(input - target)
    _refuse_complex(function, input, target)
    distances: Tensor = builtin_op("_smooth_distance")(
        widened(input), widened(target), knee, is_huber
    )
    return distances


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """`abs(input - target)`, of equal shapes. The mean divides by the sum of `weight`."""
    target = _shaped_as(input, "l1_loss", "target", target)
    reduction = chosen_reduction("l1_loss", size_average, reduce, reduction)
    losses = _distances("l1_loss", input, target, 0, False)
    return _finished(_weighted("l1_loss", losses, weight, reduction), input, target, weight)


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """For a distance `d` below `beta`, `d**2 / (2 * beta)`; and beyond it, `d - beta / 2`."""
    target = _shaped_as(input, "smooth_l1_loss", "target", target)
    reduction = chosen_reduction("smooth_l1_loss", size_average, reduce, reduction)
    if not beta >= 0:
        raise ValueError(f"smooth_l1_loss: beta must not be negative, but is {beta}")
    losses = _distances("smooth_l1_loss", input, target, beta, False)
    return narrowed(_reduced(losses, reduction), input, target)


def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """`delta` times `smooth_l1_loss`. As in PyTorch, the mean doesn't divide by `weight`'s."""
    target = _shaped_as(input, "huber_loss", "target", target)
    reduction = chosen_reduction("huber_loss", None, None, reduction)
    if not delta > 0:
        raise ValueError(f"huber_loss: delta must be positive, not {delta}")
    losses = _distances("huber_loss", input, target, delta, True)
    if weight is not None:
        losses = losses * _shaped_as(input, "huber_loss", "weight", weight)
    return _finished(_reduced(losses, reduction), input, target, weight)


def _spread_over(input: Tensor, function: str, name: str, value: object) -> Tensor | None:
    if value is None:
        return None
    tensor = beside(input, function, name, value)
    pairs = zip(reversed(tensor.shape), reversed(input.shape), strict=False)
    if tensor.ndim > input.ndim or any(own not in (1, wanted) for own, wanted in pairs):
        raise ValueError(
            f"{function}: {name} of shape {tensor.shape} doesn't broadcast to {input.shape}"
        )
    return tensor


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """The loss of the probabilities `sigmoid(input)`, against `target` of the same shape.

    `weight` is a factor of each loss, and `pos_weight` of its positive term. Both broadcast.
    """
    name = "binary_cross_entropy_with_logits"
    target = _shaped_as(input, name, "target", target)
    reduction = chosen_reduction(name, size_average, reduce, reduction)
    weight = _spread_over(input, name, "weight", weight)
    pos_weight = _spread_over(input, name, "pos_weight", pos_weight)
    _refuse_complex(name, input, target, weight, pos_weight)
    losses = builtin_op("_logistic_loss")(widened(input), target, pos_weight)
    loss = _reduced(losses if weight is None else losses * weight, reduction)
    return _finished(loss, input, target, weight, pos_weight)


def _check_classes(function: str, input: Tensor, weight: Tensor | None, has_indices: bool) -> int:
    """Gives their number."""
    classes = input.shape[min(1, input.ndim - 1)]
    if weight is not None and weight.shape != (classes,):
        raise ValueError(f"{function}: weight has shape {weight.shape}, for {classes} classes")
    if has_indices and kind_of(input.dtype) != "f":
        raise TypeError(f"{function}: the input must be real floats, not {input.dtype}")
    return classes


@_C.Replayed
def _plain_loss(entry: str, input: Tensor, target: Tensor, reduction: str) -> Tensor:
    return narrowed(_reduced(plain_losses(entry, input, target), reduction), input)


@_C.Replayed
def _nll_targets(input: Tensor, target: object, weight: Tensor | None) -> tuple[Tensor, int]:
    """And the number of classes."""
    labels, axis = beside(input, "nll_loss", "target", target), min(1, input.ndim - 1)
    labels = labels.reshape(()) if input.ndim == 1 and labels.shape == (1,) else labels
    expected = input.shape[:axis] + input.shape[axis + 1 :]
    if not input.ndim or labels.shape != expected or labels.dtype.kind not in "iu":
        raise ValueError(
            f"nll_loss: an input of shape {input.shape} needs integer classes without the class "
            f"axis; got {labels.dtype} of shape {labels.shape}"
        )
    return labels, _check_classes("nll_loss", input, weight, True)


@_C.Replayed
def _entropy_targets(
    input: Tensor, target: object, weight: Tensor | None
) -> tuple[Tensor, int, bool]:
    """And the number of classes, and whether the targets are their indices."""
    given, axis = beside(input, "cross_entropy", "target", target), min(1, input.ndim - 1)
    has_indices = given.dtype.kind in "iu"
    expected = input.shape[:axis] + input.shape[axis + has_indices :]
    if not input.ndim or given.shape != expected or given.dtype.kind in "bc":
        raise ValueError(
            f"cross_entropy: logits of shape {input.shape} need integer classes without the class "
            f"axis, or probabilities with it; got {given.dtype} of shape {given.shape}"
        )
    return given, _check_classes("cross_entropy", input, weight, has_indices), has_indices


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability of each target. The classes lie along axis 1, or the only axis.

    `weight` has a factor for each class. The mean divides by the sum of the targets' factors.
    """
    target, classes = _nll_targets(input, target, weight)
    reduction = chosen_reduction("nll_loss", size_average, reduce, reduction)
    if weight is None and counts_every_target(target, classes, ignore_index):
        loss: Tensor = _plain_loss("_picked_loss", input, target, reduction)
        return loss
    factors = None if weight is None else widened(weight)
    losses, weights = weighted_losses(
        "nll_loss", "_picked_loss", input, target, factors, ignore_index
    )
    return _finished(_reduced(losses, reduction, weights), input, weight)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The loss of logits whose classes lie along axis 1, or along the only axis.

    `target` holds class indices, or has the input's shape and holds probabilities. `weight` has a
    factor for each class.
    """
    target, classes, has_indices = _entropy_targets(input, target, weight)
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"cross_entropy: label_smoothing {label_smoothing} is not from 0 to 1")
    reduction = chosen_reduction("cross_entropy", size_average, reduce, reduction)
    is_plain = has_indices and weight is None and counts_every_target(target, classes, ignore_index)
    if is_plain and not label_smoothing:
        loss: Tensor = _plain_loss("_row_loss", input, target, reduction)
        return loss
    given = [x for x in (input, target, weight) if x is not None and kind_of(x.dtype) == "f"]
    weight = None if weight is None else widened(weight)  # or it couldn't hold its sums
    if not has_indices:
        losses = soft_losses(input, target, weight, None, label_smoothing)
        return narrowed(_reduced(losses, reduction), *given)

    if is_plain:
        losses, weights = plain_losses("_row_loss", input, target), None
    else:
        settings = weight, ignore_index
        losses, weights = weighted_losses("cross_entropy", "_row_loss", input, target, *settings)
    if label_smoothing:
        spread = soft_losses(input, None, weight, target != ignore_index, label_smoothing)
        losses = (1 - label_smoothing) * losses + spread
    return narrowed(_reduced(losses, reduction, weights), *given)
