"""Which elements of an axis go into each of a resized one, and with what weights.

The tables depend only on shapes and settings, so recent ones are kept.
"""

import math
from functools import lru_cache
from typing import NamedTuple

from opforge_core import Tensor
from opforge_core._catalogue import builtin_op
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


@lru_cache(maxsize=64)
def nearest(axis: Resizing, is_exact: bool, is_double: bool, is_small: bool, device: str) -> Tensor:
    """The index of each sample, as one row."""
    dtype = "float64" if is_double and not is_small else "float32"
    index: Tensor = builtin_op("_nearest_taps")(
        axis.length, axis.count, axis.step(), is_exact, is_small, dtype, device
    )
    return index[None]


@lru_cache(maxsize=64)
def weighted(
    axis: Resizing, name: str, align_corners: bool, antialias: bool, dtype: DType, device: str
) -> tuple[Tensor, Tensor]:
    """The indices and the weights, with a row for each of an even number of taps."""
    samples = axis.length, axis.count, (step := axis.step(align_corners))
    if antialias:
        width = 2 * math.ceil(min(_RADII[name] * max(step, 1), axis.length / 2))
        index, weight = builtin_op("_antialiasing_taps")(*samples, name, width, dtype, device)
    else:
        index, weight = builtin_op("_interpolating_taps")(
            *samples, name, align_corners, dtype, device
        )
    return index, weight
