"""Writing random numbers into a tensor, as its methods and `nn.init` do.

They are drawn on cpu, so that any plug-in gets the same ones; half precision is rounded once.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import opforge_ops as ops
from opforge._random import rand, randn
from opforge_core import Tensor
from opforge_core._devices.creation import asarray
from opforge_core._dtypes import DType, kind_of, limits_of, working_dtype
from opforge_core._generators import Generator


def _inexact_dtype(function: str, tensor: Tensor) -> DType:
    if kind_of(tensor.dtype) not in "fc":
        raise TypeError(
            f"{function}: cannot draw random values for a tensor of dtype {tensor.dtype}"
        )
    return tensor.dtype


def _drawn(
    draw: Callable[..., Tensor], like: Tensor, dtype: DType, generator: Generator | None
) -> Tensor:
    device = "meta" if like.device == "meta" else "cpu"
    return draw(like.shape, dtype=dtype, device=device, generator=generator)


def _written(tensor: Tensor, values: Tensor) -> Tensor:
    tensor[...] = asarray(values, tensor.dtype, device=tensor.device)
    return tensor


def uniform_(
    tensor: Tensor, a: float = 0.0, /, to: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill with uniform numbers from `a` to below `to`, in each part of a complex one."""
    dtype, low, high = _inexact_dtype("uniform_", tensor), float(a), float(to)
    limits, wide = limits_of(dtype), working_dtype(dtype)
    if not -limits.huge <= low <= high <= limits.huge:
        raise ValueError(f"uniform_: needs ends a <= b that {dtype} can hold, not {a} and {to}")
    # The distance between the ends may be out of range, but half of it isn't.
    scale = 1 if high - low <= limits_of(wide).huge else 2
    first, end = asarray([low, high], limits.dtype)
    last = float(ops.nextafter(end, first))  # since rounding may reach the upper end

    def spread(shares: Tensor) -> Tensor:
        shares *= high / scale - low / scale
        shares += low / scale
        if scale != 1:
            shares *= scale
        return ops.minimum(shares, last, out=shares)

    values = _drawn(rand, tensor, wide, generator)
    if kind_of(dtype) == "c":
        parts = (spread(ops.astype(part, part.dtype)) for part in (values.real, values.imag))
        return _written(tensor, ops.complex(*parts))
    return _written(tensor, spread(values))


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill with normal numbers. The parts of a complex one share the variance."""
    dtype = _inexact_dtype("normal_", tensor)
    if not std >= 0:
        raise ValueError(f"normal_: std must not be negative or NaN, but is {std}")
    values = _drawn(randn, tensor, working_dtype(dtype), generator)
    values *= float(std)
    values += mean
    return _written(tensor, values)


def bernoulli_(tensor: Tensor, p: Any = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fill with ones, each with the probability `p`, which may be a tensor; and zeros elsewhere."""
    chances = asarray(p, np.float64).data
    if tensor.device != "meta":
        chances = chances.to_device("cpu")
        if not ((chances >= 0) & (chances <= 1)).all():
            raise ValueError(f"bernoulli_: the probability p must be from 0 to 1, not {p}")
    chances = ops.broadcast_to(chances, tensor.shape)
    noise = _drawn(rand, tensor, chances.dtype, generator)
    return _written(tensor, noise < chances.to_device(noise.device))
