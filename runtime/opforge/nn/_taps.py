"""Which elements of an axis go into each of a resized one, and with what weights.

The tables depend only on shapes and settings, so recent ones are kept. They are worked out on
`cpu`, since not every device has float64.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import opforge_ops as ops
from opforge_core import Tensor
from opforge_core._devices.creation import asarray
from opforge_core._dtypes import DType

_RADII = {"linear": 1, "cubic": 2, "lanczos": 3}


class Resizing(NamedTuple):
    """Of one axis."""

    length: int
    count: int  # type: ignore[assignment]  # the new length
    factor: float | None  # if it was given, it places the samples, whatever the count came to

    def step(self, align_corners: bool = False) -> float:
        """From one sample to the next, in elements of the input."""
        if align_corners:
            return (self.length - 1) / (self.count - 1) if self.count > 1 else 0.0
        return 1 / self.factor if self.factor else self.length / self.count

    def samples(self, dtype: str = "float64") -> Tensor:
        return ops.arange(self.count, dtype=dtype, device="cpu")


@lru_cache(maxsize=64)
def nearest(axis: Resizing, is_exact: bool, is_double: bool, is_small: bool, device: str) -> Tensor:
    """The index of each sample.

    Rounding decides where one lies on a boundary, so this rounds at the steps that PyTorch's CPU
    kernels do. The one for small images works in float32, and has shortcuts for two ratios.
    """
    dtype = "float64" if is_double and not is_small else "float32"
    step = ops.full((), axis.step(), dtype, "cpu")
    if is_small and not is_exact and axis.count in (axis.length, 2 * axis.length):
        places = axis.samples() * (axis.length / axis.count)
    elif not is_exact:
        places = axis.samples(dtype) * step
    elif is_small:
        places = (axis.samples() + 0.5) * step
    else:
        places = ((axis.samples() + 0.5) * step - 0.5).astype(dtype) + 0.5
    index = ops.minimum(places.astype("float32").astype("int64"), axis.length - 1)
    return asarray(index, device=device)


def _filter(name: str, distance: Tensor, sharpness: float) -> Tensor:
    """`sharpness` is minus the cubic's slope at 1."""
    d = abs(distance)
    if name == "linear":
        weight = 1 - d
    elif name == "cubic":
        near = (1 - d) * (1 + d - (2 - sharpness) * d * d)
        weight = ops.where(d < 1, near, sharpness * (1 - d) * (2 - d) ** 2)
    else:
        weight = ops.sinc(d) * ops.sinc(d / 3)
    return ops.where(d < _RADII[name], weight, 0.0)


def _offsets(count: int) -> Tensor:
    return ops.arange(count, dtype="float64", device="cpu")[:, None]


def _interpolating(axis: Resizing, name: str, align_corners: bool) -> tuple[Tensor, Tensor]:
    """Taps beyond an end repeat the element there."""
    step, radius = axis.step(align_corners), _RADII[name]
    places = axis.samples() * step if align_corners else (axis.samples() + 0.5) * step - 0.5
    if name == "linear":
        places = ops.maximum(places, 0.0)
    taps = ops.floor(places) + (_offsets(2 * radius) + 1 - radius)
    return taps, _filter(name, taps - places, 0.75)


def _antialiasing(axis: Resizing, name: str, align_corners: bool) -> tuple[Tensor, Tensor]:
    """The filter widens as the axis shrinks. Taps beyond an end are dropped."""
    step = axis.step(align_corners)
    width, centres = max(step, 1.0), (axis.samples() + 0.5) * step
    reach = _RADII[name] * width
    first = ops.maximum(ops.floor(centres - reach + 0.5), 0.0)
    taps = first + _offsets(2 * math.ceil(min(reach, axis.length / 2)))
    weights = ops.where(taps < axis.length, _filter(name, (taps + 0.5 - centres) / width, 0.5), 0.0)
    # An idle tap must not bring in a NaN from further off.
    taps = ops.where(taps + 0.5 <= centres + reach, taps, first)
    total = weights.sum(0)
    return taps, weights / ops.where(total == 0, 1.0, total)


@lru_cache(maxsize=64)
def weighted(
    axis: Resizing, name: str, align_corners: bool, antialias: bool, dtype: DType, device: str
) -> list[tuple[Tensor, Tensor]]:
    """The indices and the weights, two taps at a time, each of shape (2, count)."""
    taps, weights = (_antialiasing if antialias else _interpolating)(axis, name, align_corners)
    index = asarray(ops.clip(taps, 0, axis.length - 1).astype("int64"), device=device)
    weights = asarray(weights, dtype, device=device)
    return [(index[i : i + 2], weights[i : i + 2]) for i in range(0, len(index), 2)]
