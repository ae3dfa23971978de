"""Tensors that stand for the arguments that a layer or loss wasn't given."""

from functools import lru_cache

import opforge_ops as ops
from opforge_core import Tensor
from opforge_core._dtypes import DType


@lru_cache(maxsize=16)
def constant(value: float, shape: tuple[int, ...], dtype: DType, device: str) -> Tensor:
    return ops.broadcast_to(ops.full((), value, dtype, device), shape)
