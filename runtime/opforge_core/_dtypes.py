"""The dtypes that tensors can have. Python's view of the tables in src/tensor/dtype.c."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from opforge_core._C import casts_same_kind, result_type, working_dtype
from opforge_core._constants import DTYPE_NAMES, FLOAT_LIMITS

__all__ = ["DTYPES", "DType", "casts_same_kind", "limits_of", "result_type", "working_dtype"]

DType = np.dtype[Any]
DTYPES = tuple(map(np.dtype, DTYPE_NAMES))


class Limits(NamedTuple):
    dtype: DType  # of a complex number's parts
    eps: float
    tiny: float
    huge: float


@cache
def limits_of(dtype: DType) -> Limits:
    if dtype.name not in FLOAT_LIMITS:
        raise ValueError(f"dtype {dtype} is not a floating or complex one")
    part, limits = FLOAT_LIMITS[dtype.name]
    return Limits(np.dtype(part), **limits)
