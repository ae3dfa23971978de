"""The dtypes that tensors can have. Python's view of the tables in src/tensor/dtype.c.

A foreign dtype, such as bfloat16, is one that another package adds to NumPy. That package is slow
to import, so tables hold names, and nothing here imports it until the dtype is asked for.
NumPy's `kind`, `finfo`, promotion and casts are missing or differ for it, so use those below.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from opforge_core import _C
from opforge_core._C import (
    casts_same_kind,
    is_foreign,
    kind_of,
    read_dtype,
    result_type,
    working_dtype,
)
from opforge_core._constants import DTYPE_NAMES, FLOAT_LIMITS, FOREIGN_DTYPE_NAMES

__all__ = [
    "NUMPY_DTYPES",
    "DType",
    "casts_same_kind",
    "converted",
    "is_foreign",
    "is_half",
    "is_held",
    "kind_of",
    "limits_of",
    "read_dtype",
    "result_type",
    "working_dtype",
]

DType = np.dtype[Any]
NUMPY_DTYPES: tuple[DType, ...] = tuple(
    np.dtype(name) for name in DTYPE_NAMES if name not in FOREIGN_DTYPE_NAMES
)


def is_held(dtype: DType) -> bool:
    """Whether tensors can have it."""
    return dtype in NUMPY_DTYPES or is_foreign(dtype)


def is_half(dtype: DType) -> bool:
    """Whether it is computed in a wider dtype."""
    return working_dtype(dtype).itemsize > dtype.itemsize


def converted(array: npt.NDArray[Any], dtype: DType) -> npt.NDArray[Any]:
    """A copy by the runtime's own casts, which round once."""
    return _C.to_array(
        _C.copy_into(_C.empty(array.shape, dtype, "cpu"), _C.from_array(array, "cpu"))
    )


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
    return Limits(read_dtype(part), **limits)
