"""The dtypes as NumPy and ml_dtypes describe them, so that the runtime's tables are not trusted.

ml_dtypes is slow to import, so it is imported only for an op that has bfloat16.
"""

from functools import cache
from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]

NUMPY_DTYPES = [np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()]
_STEMS = {"b": "bool", "i": "int", "u": "uint", "f": "float", "bf": "bfloat", "c": "complex"}


def dtype_named(name: Any) -> DType:
    if isinstance(name, str) and name == "bfloat16":
        import ml_dtypes  # noqa: F401 (which tells NumPy the name)
    return np.dtype(name)  # type: ignore[no-any-return]


def dtype_of_suffix(suffix: str) -> DType:
    stem = suffix.rstrip("0123456789")
    return dtype_named(_STEMS[stem] + suffix.removeprefix(stem))


def is_bfloat16(dtype: DType) -> bool:
    return dtype.type.__name__ == "bfloat16"


def is_half(dtype: DType) -> bool:
    return dtype.itemsize == 2 and kind_of(dtype) == "f"


@cache
def kind_of(dtype: DType) -> str:
    return "f" if is_bfloat16(dtype) else dtype.kind


@cache
def finfo(dtype: DType) -> Any:
    if not is_bfloat16(np.dtype(dtype)):
        return np.finfo(dtype)
    import ml_dtypes

    return ml_dtypes.finfo(dtype)
