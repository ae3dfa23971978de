"""An array on its way into a call."""

from typing import NamedTuple

import jax
import numpy as np

from opforge_core._dtypes import DType, read_dtype
from opforge_core._faces.jax import avals
from opforge_core._faces.jax.avals import Array
from opforge_core._faces.steps.lengths import Dims


class Operand(NamedTuple):
    array: Array  # within JAX's rules, it may be a Python number
    box: str | None = None  # its dtype, if it is boxed as calls.py says

    @property
    def shape(self) -> Dims:
        shape: Dims = jax.typeof(self.array).shape
        return shape[:-1] if self.box else shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> DType:
        return read_dtype(self.box or jax.typeof(self.array).dtype)

    def blank(self) -> "Operand":
        array = self.array[..., :0] if self.box else avals.blank(self.array)
        return Operand(array, self.dtype.name)

    def ones(self) -> "Operand":
        """With its shape, dtype and sharding, even if it is a blank."""
        return Operand(jax.numpy.all(self.blank().array, -1).astype(self.dtype))

    def with_axes(self, ndim: int) -> "Operand":
        """With as many of length 1 in front as that takes."""
        added = (1,) * (ndim - self.ndim)
        return Operand(self.array.reshape(added + self.array.shape), self.box) if added else self


def boxed(number: np.ndarray[tuple[()], DType]) -> Operand:
    return Operand(number.reshape(1).view(np.uint8), number.dtype.name)


def zeros(shape: Dims, dtype: DType) -> Operand:
    return Operand(avals.no_bytes(shape), dtype.name)
