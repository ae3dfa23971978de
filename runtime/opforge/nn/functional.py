"""The layers and losses as functions."""

import math
from collections.abc import Sequence

import opforge_ops as ops
from opforge.nn._class_losses import along_classes, class_losses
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
    if result.dtype.char != "f" or operands[0].dtype.char == "f":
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


def _standardised(x: Tensor, shape: tuple[int, ...], eps: float, *affine: Tensor | None) -> Tensor:
    """`affine` is a weight and a bias, each of the shape or None."""
    operands = [x, *affine]
    if len(shape) > 1:
        length = math.prod(shape)
        operands = [
            None if each is None else each.reshape((*each.shape[: -len(shape)], length))
            for each in operands
        ]
    result: Tensor = builtin_op("_row_norm")(*operands, eps)
    return result.reshape(x.shape) if len(shape) > 1 else result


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
    if kind_of(input.dtype) not in "fc":
        raise TypeError(f"layer_norm: the input must be floating, not {input.dtype}")
    if all(isinstance(x, Tensor) and x.shape == shape for x in given[1:]):
        return _standardised(input, shape, eps, weight, bias)
    widens = is_half(input.dtype) and all(isinstance(x, Tensor) for x in given)
    result = _standardised(_widened(input) if widens else input, shape, eps, None, None)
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
    classes = input.shape[axis]
    if weight is not None and weight.shape != (classes,):
        raise ValueError(f"cross_entropy: weight has shape {weight.shape}, for {classes} classes")
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"cross_entropy: label_smoothing {label_smoothing} is not from 0 to 1")
    _check_reduction("cross_entropy", reduction)
    given = [x for x in (input, target, weight) if x is not None and kind_of(x.dtype) == "f"]
    weight = None if weight is None else _widened(weight)  # or it couldn't hold its sums
    factors = 1 if weight is None else along_classes(weight, input)
    if label_smoothing or not has_indices:
        input = _widened(input)
    if not has_indices:
        shares = (_widened(target) * (1 - label_smoothing) + label_smoothing / classes) * factors
        logs = ops.log_softmax(input, axis)
        # A share of 0 cancels an infinite logarithm, but a finite one is its gradient.
        losses = -(shares * ops.where((shares != 0) | ops.isfinite(logs), logs, 0)).sum(axis)
        return _narrowed(_reduced(losses, reduction), *given)

    losses, weights = class_losses(input, target, weight, ignore_index)
    if label_smoothing:
        counts = target != ignore_index
        logits = ops.where(counts[:, None] if axis else counts, input, 0)
        spread = -(ops.log_softmax(logits, axis) * factors).mean(axis) * counts
        losses = (1 - label_smoothing) * losses + label_smoothing * spread
    loss = _reduced(losses, reduction)
    if reduction == "mean" and weights is not None:
        loss = loss / weights.mean()
    return _narrowed(loss, *given)
