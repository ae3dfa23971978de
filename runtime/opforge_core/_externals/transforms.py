"""Fourier transforms, on NumPy's."""

from collections.abc import Callable
from functools import partial

import numpy as np

from opforge_core import _shapes
from opforge_core._externals.arrays import Array

Dims = tuple[int, ...]
_ROOM = 2.0**40


def _transform(
    function: Callable[..., Array], x: Array, s: Dims | None, axes: Dims | None, norm: str
) -> Array:
    axes = _shapes.transform_axes(x.ndim, s, axes)
    lengths = _shapes.transform_lengths(x.shape, s, axes, function is np.fft.irfftn)
    if x.dtype == np.float16:
        x = x.astype(np.float32)  # or NumPy would round the scale to float16
    if not x.size:  # NumPy leaves padded results unwritten
        x = np.zeros(_shapes.transformed(x.shape, lengths, axes, False), x.dtype)
    try:
        with np.errstate(over="raise"):
            return function(x, lengths, axes, norm)
    except FloatingPointError:  # a sum may overflow before the norm divides it
        found = function(x, lengths, axes, norm)
        return np.where(np.isfinite(found), found, function(x / _ROOM, lengths, axes, norm) * _ROOM)


fftn, ifftn = partial(_transform, np.fft.fftn), partial(_transform, np.fft.ifftn)
rfftn, irfftn = partial(_transform, np.fft.rfftn), partial(_transform, np.fft.irfftn)
