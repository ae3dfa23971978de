"""The array API standard's functions on dtypes and shapes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from opforge_core import Tensor, _dtypes, _shapes

DType = np.dtype[Any]
Kind = DType | str | tuple[DType | str, ...]


@dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        return self.smallest_normal


@dataclass(frozen=True)
class IntegerInfo:
    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(value: Tensor | npt.DTypeLike) -> DType:
    dtype = value.dtype if isinstance(value, Tensor | np.ndarray) else _dtypes.read_dtype(value)
    if not _dtypes.is_held(dtype):
        raise TypeError(f"dtype {dtype} is not one that tensors can have")
    return dtype


def finfo(type: Tensor | npt.DTypeLike, /) -> FloatInfo:
    """The limits of a floating dtype, or of a complex one's parts."""
    dtype, eps, tiny, huge = _dtypes.limits_of(_dtype_of(type))
    return FloatInfo(8 * dtype.itemsize, eps, huge, -huge, tiny, dtype)


def iinfo(type: Tensor | npt.DTypeLike, /) -> IntegerInfo:
    """The limits of an integer dtype."""
    info = np.iinfo(_dtype_of(type))
    return IntegerInfo(info.bits, info.max, info.min, info.dtype)


def can_cast(from_: Tensor | npt.DTypeLike, to: npt.DTypeLike, /) -> bool:
    """Whether promoting the two dtypes gives the second."""
    return _dtypes.result_type(_dtype_of(from_), _dtype_of(to)) == _dtype_of(to)


def isdtype(dtype: npt.DTypeLike, kind: Kind) -> bool:
    """Whether the dtype is of the kind, or of one in a tuple.

    A kind is a dtype, "bool", "signed integer", "unsigned integer", "integral", "real floating",
    "complex floating" or "numeric".
    """
    given, kinds = _dtypes.read_dtype(dtype), kind if isinstance(kind, tuple) else (kind,)
    return any([_is_of_kind(given, one) for one in kinds])  # noqa: C419 (every kind is checked)


def _is_of_kind(dtype: DType, kind: DType | str) -> bool:
    """NumPy refuses a foreign dtype, so it is asked about the working one."""
    if isinstance(kind, str):
        return np.isdtype(
            _dtypes.working_dtype(dtype) if _dtypes.is_foreign(dtype) else dtype, kind
        )
    other = np.dtype(kind)
    is_foreign = _dtypes.is_foreign(dtype) or _dtypes.is_foreign(other)
    return dtype == other if is_foreign else np.isdtype(dtype, kind)


def result_type(*arrays_and_dtypes: Tensor | npt.DTypeLike | complex) -> DType:
    """The dtype that these promote to. Python numbers are weak."""
    given: list[Any] = list(arrays_and_dtypes)
    if not given:
        raise ValueError("result_type: at least one tensor, dtype or number is required")
    weak = (bool, int, float, complex)
    return _dtypes.result_type(*(each if type(each) in weak else _dtype_of(each) for each in given))


def broadcast_shapes(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    """The shape that all of these broadcast to."""
    return _shapes.broadcast_all([tuple(shape) for shape in shapes])
