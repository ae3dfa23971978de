"""Pooling and resampling, by the routines of src/images/."""

import math
from collections.abc import Callable
from typing import Any

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._catalogue import builtin_op, core_op
from opforge_core._externals.arrays import Array
from opforge_core._modes import call_with
from opforge_core._shapes.axes import Dims
from opforge_core._shapes.pooling import axes_for_routines


def pooled_peaks(x: Array, shape: Dims, windows: Any) -> tuple[Array, Array]:
    return _C.window_peaks(x, axes_for_routines(x.shape, windows, False))


def unpooled(x: Array, indices: Array, shape: Dims, first: int) -> Array:
    return _C.unpool(x, indices, shape[first:])


def pooled_means(x: Array, shape: Dims, windows: Any, counts_padding: bool, divisor: int) -> Array:
    axes = axes_for_routines(x.shape, windows, counts_padding)
    if x.dtype.kind == "c":
        return _by_parts(_C.window_means, x, axes, divisor)
    return _C.window_means(x, axes, divisor)


def spread_means(x: Array, shape: Dims, windows: Any, counts_padding: bool, divisor: int) -> Array:
    axes = axes_for_routines(shape, windows, counts_padding)
    if x.dtype.kind == "c":
        return _by_parts(_C.spread_means, x, axes, divisor)
    return _C.spread_means(x, axes, divisor)


def _by_parts(function: Callable[..., Array], x: Array, *settings: Any) -> Array:
    result = function(x.real, *settings).astype(x.dtype)
    result.imag = function(x.imag, *settings)
    return result


def resampled(x: Array, index: Array, weight: Array | None, axis: int) -> Array:
    return _C.resample(x, index, weight, axis)


def resampled_back(x: Array, index: Array, weight: Array | None, axis: int, length: int) -> Array:
    return _C.resample(x, index, weight, axis, length)


def sampled(x: Array, positions: Array, dx: int, dy: int, dz: int) -> Array:
    return _C.sample_points(x, positions, dx, dy, dz)


def splatted(x: Array, positions: Array, lengths: Dims, dx: int, dy: int, dz: int) -> Array:
    return _C.sample_points(x, positions, dx, dy, dz, lengths)


def _adjoint(linear: Callable[[Tensor], Tensor], shape: Dims, x: Tensor) -> Tensor:
    """No formula can scatter on a plug-in, but the gradient of a kernel that gathers does."""
    zeros = _C.empty(shape, x.dtype, x.device, True).requires_grad_()
    image = call_with(_C.grad_mode, True, linear, zeros)
    seed = core_op("reshape")(x, image.shape)
    (found,) = call_with(_C.grad_mode, False, _C.run_backward, (image,), (seed,), (zeros,), False)
    assert isinstance(found, Tensor)
    return found.data


def _unpooled_on_tensors(x: Tensor, indices: Tensor, shape: Dims, first: int) -> Tensor:
    def rows(image: Tensor) -> Tensor:
        return image.reshape((*shape[:first], math.prod(image.shape[first:])))

    return _adjoint(lambda y: builtin_op("_picked")(rows(y), rows(indices)), shape, x)


def _spread_means_on_tensors(x: Tensor, shape: Dims, **settings: Any) -> Tensor:
    means = builtin_op("_pooled_means")._definition.facts.portable
    assert means
    return _adjoint(lambda y: means(y, x.shape, *settings.values()), shape, x)


ON_TENSORS: dict[Callable[..., Any], Callable[..., Tensor]] = {
    unpooled: _unpooled_on_tensors,
    spread_means: _spread_means_on_tensors,
}
