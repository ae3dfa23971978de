"""Normalisation, as functions."""

import math
from collections.abc import Sequence

import numpy as np

import opforge_ops as ops
from opforge.nn._constants import constant
from opforge.nn.functional._operands import narrowed, widened
from opforge_core import _C, Tensor
from opforge_core._catalogue import builtin_op
from opforge_core._dtypes import DType, is_half, kind_of, result_type, working_dtype
from opforge_core._modes import no_grad
from opforge_core._tensor.rules import as_dtype

__all__ = ["batch_norm", "group_norm", "layer_norm", "rms_norm"]

_LONG_CHANNEL = 128  # elements
_FEW_CHANNELS = 64  # in the whole batch


def _on_rows(
    op: str, x: Tensor, shape: tuple[int, ...], eps: float, *affine: Tensor | None
) -> Tensor:
    """`affine` is a weight and any bias, each of the shape or None."""
    operands = [x, *affine]
    if len(shape) > 1:
        length = math.prod(shape)
        operands = [
            None if each is None else each.reshape((*each.shape[: -len(shape)], length))
            for each in operands
        ]
    result: Tensor = builtin_op(op)(*operands, eps)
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
        return _on_rows("_row_norm", input, shape, eps, weight, bias)
    widens = is_half(input.dtype) and all(isinstance(x, Tensor) for x in given)
    result = _on_rows("_row_norm", widened(input) if widens else input, shape, eps, None, None)
    result = result if weight is None else result * weight
    result = result if bias is None else result + bias
    return narrowed(result, *given) if widens else result


def _common_dtype(
    function: str, input: Tensor, shape: tuple[int, ...], **others: Tensor | None
) -> DType:
    """It checks that the input is floating, and that each of the others has the shape."""
    if kind_of(input.dtype) not in "fc":
        raise TypeError(f"{function}: the input must be floating, not {input.dtype}")
    dtypes = {input.dtype}
    for name, other in others.items():
        if other is None:
            continue
        if not isinstance(other, Tensor):
            raise TypeError(f"{function}: '{name}' must be a Tensor, not {type(other).__name__}")
        if other.shape != shape:
            raise ValueError(
                f"{function}: '{name}' has shape {other.shape}, but an input of shape "
                f"{input.shape} needs {shape}"
            )
        dtypes.add(other.dtype)
    return result_type(*dtypes) if len(dtypes) > 1 else input.dtype


def _like_half(result: Tensor, input: Tensor) -> Tensor:
    """Float32 weights and statistics serve a half-precision input, and don't widen the result."""
    is_mixed = is_half(input.dtype) and result.dtype == np.float32
    return result.astype(input.dtype) if is_mixed else result


def _channels(function: str, input: Tensor) -> int:
    if input.ndim < 2:
        raise ValueError(f"{function}: the input must have shape (N, C, ...), not {input.shape}")
    return input.shape[1]


def _require_several(function: str, count: int, input: Tensor) -> None:
    if count == 1:
        raise ValueError(
            f"{function}: Expected more than 1 value per channel when training, got input size "
            f"{input.shape}"
        )


def _check_statistic(name: str, statistic: Tensor, input: Tensor, moves: bool) -> None:
    """Before either has moved."""
    if statistic.requires_grad:
        raise RuntimeError(f"batch_norm: it is not differentiable with respect to '{name}'")
    if moves and kind_of(statistic.dtype) not in "fc":
        raise TypeError(f"batch_norm: '{name}' must be floating, not {statistic.dtype}")
    if moves and statistic._readonly:
        raise ValueError(f"batch_norm: training updates '{name}', which is read-only")
    if statistic.device != input.device:
        raise ValueError(
            f"batch_norm: '{name}' is on '{statistic.device}', but the input on '{input.device}'"
        )


@_C.Replayed
def _check_batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    eps: float,
) -> tuple[DType, tuple[int, ...]]:
    """Gives the dtype to compute in, and the axes of a channel."""
    running = {"running_mean": running_mean, "running_var": running_var}
    shape = (_channels("batch_norm", input),)
    dtype = _common_dtype("batch_norm", input, shape, weight=weight, bias=bias, **running)
    if not (eps > 0 if training else eps >= 0):
        wanted = "positive during training" if training else "non-negative"
        raise ValueError(f"batch_norm: eps must be {wanted}, but got {eps}")
    if (running_mean is None) != (running_var is None):
        raise ValueError("batch_norm: give both running_mean and running_var, or neither")
    for name, statistic in running.items():
        if statistic is not None:
            _check_statistic(name, statistic, input, training)
    if training and input.size:
        _require_several("batch_norm", input.size // shape[0], input)
    return working_dtype(dtype), (0, *range(2, input.ndim))


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each channel, along axis 1, by the running statistics.

    In training it uses the batch's own instead, and moves the running ones toward them in place.
    """
    dtype, axes = _check_batch_norm(input, running_mean, running_var, weight, bias, training, eps)
    weight = constant(1, dtype, input.device) if weight is None else as_dtype(weight, dtype)
    bias = constant(0, dtype, input.device) if bias is None else bias
    if training and not input.size:  # it has no statistics
        result = builtin_op("_channel_map")(input, 0.0, weight, bias, axis=axes)
    elif training:
        result, *statistics = builtin_op("_channel_norm")(input, weight, bias, eps, axis=axes)
        if running_mean is not None:
            with no_grad():
                for old, new in zip((running_mean, running_var), statistics, strict=True):
                    builtin_op("_running_mean")(old, new, momentum, out=old)
    elif running_mean is None or running_var is None:
        raise ValueError("batch_norm: running_mean and running_var are needed unless training")
    else:
        factor = weight * ops.rsqrt(as_dtype(running_var, dtype) + eps)
        centre = running_mean.astype(dtype)  # a copy, since training may move it before backward
        result = builtin_op("_channel_map")(input, centre, factor, bias, axis=axes)
    return _like_half(result, input)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each sample's groups of channels, then scales and shifts each channel."""
    result: Tensor = _group_norm(input, num_groups, weight, bias, eps)
    return result


@_C.Replayed
def _group_norm(
    input: Tensor, num_groups: int, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    channels = _channels("group_norm", input)
    dtype = _common_dtype("group_norm", input, (channels,), weight=weight, bias=bias)
    if num_groups < 1 or channels % num_groups:
        raise ValueError(f"group_norm: {channels} channels don't make {num_groups} equal groups")
    _require_several("group_norm", input.size // num_groups, input)
    groups, places = (num_groups, channels // num_groups), math.prod(input.shape[2:])
    # Many short channels: a sum for each would cost more than a weight for each place.
    if places < _LONG_CHANNEL and input.shape[0] * channels > _FEW_CHANNELS:
        op, core = "_row_norm", [num_groups, groups[1] * places]
        affine = [
            None
            if each is None
            else ops.broadcast_to(widened(each).reshape((-1, 1)), (channels, places)).reshape(core)
            for each in (weight, bias)
        ]
    else:
        op, core, dtype = "_group_norm", [*groups, places], working_dtype(dtype)
        affine = [
            ops.broadcast_to(constant(default, dtype, input.device), groups[1:])
            if each is None
            else as_dtype(each, dtype).reshape(groups)
            for each, default in ((weight, 1), (bias, 0))
        ]
    result = builtin_op(op)(input.reshape((input.shape[0], *core)), *affine, eps)
    return _like_half(result.reshape(input.shape), input)


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """Gives the last axes, which must have `normalized_shape`, a root mean square of 1.

    By default `eps` is the precision of the input's dtype, or of float32 for a narrower one.
    """
    shape = tuple(normalized_shape)
    if not shape or input.shape[-len(shape) :] != shape:
        raise ValueError(f"rms_norm: shape {input.shape} does not end in {shape}")
    _common_dtype("rms_norm", input, shape, weight=weight)
    if eps is None:
        eps = float(np.finfo(working_dtype(input.dtype)).eps)
    return _like_half(_on_rows("_rms_norm", input, shape, eps, weight), input)
