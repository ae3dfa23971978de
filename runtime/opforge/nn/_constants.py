"""Tensors that stand for the arguments that a loss wasn't given."""

from functools import lru_cache

import opforge_ops as ops
from opforge_core import Tensor
from opforge_core._dtypes import DType


@lru_cache(maxsize=16)
def constant(value: float, dtype: DType, device: str) -> Tensor:
    return ops.full((), value, dtype, device)
