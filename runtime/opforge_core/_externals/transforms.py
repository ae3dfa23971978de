"""Fourier transforms, on NumPy's."""

import importlib
from contextvars import Context
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from opforge_core import _shapes
from opforge_core._externals.arrays import Array

Dims = tuple[int, ...]
_ROOM = 2.0**40
_REAL_FORWARD, _REAL_INVERSE = "rfft", "irfft"

# As under np.errstate(over="raise"), which costs as much as a small transform.
_RAISING = Context()
_RAISING.run(np.seterr, all="ignore", over="raise")


class _Pass(NamedTuple):
    """A transform along one axis."""

    name: str
    length: int
    axis: int
    norm: str
    ufunc: Any
    scale: Array
    shape: Dims
    dtype: np.dtype[Any]


def _ufunc(name: str, length: int) -> Any:
    """What NumPy's function of this name calls, if it is where NumPy 2.0 to 2.4 have it.

    The function passes the integer 1 as a scale, which casts single precision to double and back.
    """
    try:
        module = importlib.import_module("numpy.fft._pocketfft_umath")
    except ImportError:
        return None
    parity = "_n_odd" if length % 2 else "_n_even"
    found = getattr(module, name + parity if name == _REAL_FORWARD else name, None)
    return found if getattr(found, "nin", None) == 2 else None


@lru_cache(maxsize=256)
def _passes(
    name: str, shape: Dims, dtype: np.dtype[Any], s: Dims | None, axes: Dims | None, norm: str
) -> list[_Pass]:
    axes = _shapes.transform_axes(len(shape), s, axes)
    lengths = _shapes.transform_lengths(shape, s, axes, name == _REAL_INVERSE)
    is_inverse, complex_dtype = name.startswith("i"), np.result_type(dtype, np.complex64)
    real_dtype = np.finfo(complex_dtype).dtype
    power = 0.5 if norm == "ortho" else (norm == "backward") == is_inverse
    passes = []
    # The real transform is that of the last axis: it comes first, or last in an inverse.
    for place in range(len(axes))[:: 1 if name == _REAL_INVERSE else -1]:
        own = name if place == len(axes) - 1 else "ifft" if is_inverse else "fft"
        length, axis = lengths[place], axes[place]
        shape = _shapes.transformed(shape, (length,), (axis,), own == _REAL_FORWARD)
        scale = np.array(1 / length**power, real_dtype)
        result = real_dtype if own == _REAL_INVERSE else complex_dtype
        passes.append(_Pass(own, length, axis, norm, _ufunc(own, length), scale, shape, result))
    return passes


def _run(passes: list[_Pass], x: Array, context: Context | None = None) -> Array:
    for name, length, axis, norm, ufunc, scale, shape, dtype in passes:
        out = np.empty_like(x, dtype, shape=shape)
        if ufunc is None:
            call = partial(getattr(np.fft, name), x, length, axis, norm, out)
        else:
            call = partial(ufunc, x, scale, out, axes=[(axis,), (), (axis,)])
        x = call() if context is None else context.run(call)
    return x


def _transform(name: str, x: Array, s: Dims | None, axes: Dims | None, norm: str) -> Array:
    passes = _passes(name, x.shape, x.dtype, s, axes, norm)
    if not x.size and passes:  # NumPy leaves padded results unwritten
        return np.zeros(passes[-1].shape, passes[-1].dtype)
    if x.dtype.char == "e":
        x = x.astype(np.float32)
    try:
        return _run(passes, x, _RAISING.copy())
    except FloatingPointError:  # a sum may overflow before the norm divides it
        found = _run(passes, x)
        return np.where(np.isfinite(found), found, _run(passes, x / _ROOM) * _ROOM)


fftn, ifftn = partial(_transform, "fft"), partial(_transform, "ifft")
rfftn, irfftn = partial(_transform, _REAL_FORWARD), partial(_transform, _REAL_INVERSE)
