"""The layers and losses as functions."""

from collections.abc import Sequence
from functools import lru_cache

import opforge_ops as ops
from opforge_core import Tensor
from opforge_core._catalogue import builtin_op
from opforge_core._devices.creation import make_operand
from opforge_core._dtypes import is_half, kind_of, result_type, working_dtype
from opforge_core._tensor.rules import as_dtype

__all__ = ["cross_entropy", "embedding", "gelu", "layer_norm", "linear", "mse_loss", "relu"]


def _beside(model: Tensor, function: str, name: str, value: object) -> Tensor:
    return value if isinstance(value, Tensor) else make_operand(function, name, value, model.device)


def _widened(x: Tensor) -> Tensor:
    """Half precision holds a layer's result and its gradient, but often not the steps between."""
    return as_dtype(x, working_dtype(x.dtype))


def _narrowed(result: Tensor, *operands: Tensor) -> Tensor:
    """The result of widened operands, in the dtype that they would have given."""
    if result.dtype.char != "f":
        return result
    dtype = result_type(*(x.dtype for x in operands))
    return result.astype(dtype) if is_half(dtype) else result


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`."""
    product: Tensor = builtin_op("_linear")(input, weight)
    return product if bias is None else product + bias


def _padding_row(padding_idx: int, rows: int) -> int:
    if not -rows <= padding_idx < rows:
        raise ValueError(f"padding_idx {padding_idx} is not one of the {rows} rows")
    return padding_idx % rows


def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` at the indices. The row `padding_idx` gets no gradient."""
    indices = _beside(weight, "embedding", "input", input)
    rows = ops.take(weight, indices, 0)
    if indices.size and indices.device != "meta" and (lowest := indices.min().item()) < 0:
        raise IndexError(f"embedding: index {lowest} is negative")
    if padding_idx is None:
        return rows
    is_padding = ops.equal(indices, _padding_row(padding_idx, len(weight)))
    return ops.where(is_padding[..., None], rows.detach(), rows)


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises over the last axes, which must have `normalized_shape`."""
    shape = tuple(normalized_shape)
    if not shape or input.shape[-len(shape) :] != shape:
        raise ValueError(f"layer_norm: shape {input.shape} does not end in {shape}")
    given = [x for x in (input, weight, bias) if x is not None]
    widens = is_half(input.dtype) and all(isinstance(x, Tensor) for x in given)
    widened = _widened(input) if widens else input
    result: Tensor = builtin_op("_standardised")(widened, range(-len(shape), 0), eps)
    result = result if weight is None else result * weight
    result = result if bias is None else result + bias
    return _narrowed(result, *given) if widens else result


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return ops.relu(input, out=input if inplace else None)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    if approximate not in ("none", "tanh"):
        raise ValueError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}")
    result: Tensor = (ops.gelu if approximate == "none" else builtin_op("_tanh_gelu"))(input)
    return result


def _check_reduction(function: str, reduction: str) -> None:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(
            f"{function}: reduction must be 'mean', 'sum' or 'none', not {reduction!r}"
        )


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    return losses.mean() if reduction == "mean" else losses.sum() if reduction == "sum" else losses


def mse_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """`abs(input - target) ** 2`. The shapes must be equal, since broadcasting is a usual slip."""
    target = _beside(input, "mse_loss", "target", target)
    if input.shape != target.shape:
        raise ValueError(f"mse_loss: the input has shape {input.shape}, the target {target.shape}")
    _check_reduction("mse_loss", reduction)
    operands = _widened(input), _widened(target)
    if reduction == "mean":
        loss = builtin_op("_squared_deviations_over")(*operands, divisor=input.size)
    else:
        loss = builtin_op("_squared_deviations")(*operands, None if reduction == "sum" else ())
    return _narrowed(loss, input, target)


@lru_cache(maxsize=8)
def _class_numbers(count: int, device: str) -> Tensor:
    return ops.arange(count).to_device(device)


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
    target, axis = _beside(input, "cross_entropy", "target", target), min(1, input.ndim - 1)
    has_indices = target.dtype.kind in "iu"
    expected = input.shape[:axis] + input.shape[axis + has_indices :]
    if not input.ndim or target.shape != expected or target.dtype.kind in "bc":
        raise ValueError(
            f"cross_entropy: logits of shape {input.shape} need integer classes without the class "
            f"axis, or probabilities with it; got {target.dtype} of shape {target.shape}"
        )
    classes, trailing = input.shape[axis], (1,) * (input.ndim - axis - 1)
    if weight is not None and weight.shape != (classes,):
        raise ValueError(f"cross_entropy: weight has shape {weight.shape}, for {classes} classes")
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"cross_entropy: label_smoothing {label_smoothing} is not from 0 to 1")
    _check_reduction("cross_entropy", reduction)
    given = [x for x in (input, target, weight) if x is not None and kind_of(x.dtype) == "f"]
    if any(is_half(x.dtype) for x in given):  # which can't hold the sums of the weights
        weight = None if weight is None else _widened(weight)
        loss = cross_entropy(
            _widened(input),
            _widened(target),
            weight,
            ignore_index=ignore_index,
            reduction=reduction,
            label_smoothing=label_smoothing,
        )
        return _narrowed(loss, *given)
    factors = 1 if weight is None else weight.reshape((classes, *trailing))
    if not has_indices:
        shares = (target * (1 - label_smoothing) + label_smoothing / classes) * factors
        logs = ops.log_softmax(input, axis)
        # A share of 0 cancels an infinite logarithm, but a finite one is its gradient.
        losses = -(shares * ops.where((shares != 0) | ops.isfinite(logs), logs, 0)).sum(axis)
        return _reduced(losses, reduction)

    numbers = _class_numbers(classes, input.device)
    labels = target[:, None] if axis else target
    is_target = (numbers.reshape((classes, *trailing)) if trailing else numbers) == labels
    is_plain = weight is None and not label_smoothing and not 0 <= ignore_index < classes
    if is_plain and (input.device == "meta" or is_target.sum().item() == target.size):
        return _reduced(builtin_op("_class_loss")(input, is_target, axis), reduction)

    counts = target != ignore_index
    if input.device != "meta" and (is_wrong := counts & ~is_target.any(axis)).any():
        wrong = target[is_wrong][0].item()
        raise IndexError(f"cross_entropy: the target {wrong} is not one of {classes} classes")
    # Logits that don't count may be anything, so they are kept out of the gradient too.
    logits = ops.where(labels != ignore_index, input, 0)
    weights = (is_target.astype(input.dtype) * factors).sum(axis) * counts
    losses = weights * builtin_op("_class_loss")(logits, is_target, axis)
    if label_smoothing:
        spread = -(ops.log_softmax(logits, axis) * factors).mean(axis) * counts
        losses = (1 - label_smoothing) * losses + label_smoothing * spread
    loss = _reduced(losses, reduction)
    return loss / weights.mean() if reduction == "mean" else loss
