"""The types that generated stubs refer to, one for each type of parameter."""

from collections.abc import Sequence
from typing import Any, NamedTuple, SupportsIndex, TypeAlias

import numpy as np
import numpy.typing as npt

from opforge_core._C import Tensor

__all__ = ["NamedTuple", "Tensor"]

Tensors: TypeAlias = tuple[Tensor, ...]
Operand: TypeAlias = Tensor | complex | np.generic | npt.NDArray[Any] | Sequence[Any]
Operands: TypeAlias = Sequence[Operand] | Tensor
Float: TypeAlias = float
Number: TypeAlias = complex
Bool: TypeAlias = bool
Copy: TypeAlias = bool
Int: TypeAlias = SupportsIndex
Axis: TypeAlias = SupportsIndex
Axes: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Shape: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Dtype: TypeAlias = npt.DTypeLike
Device: TypeAlias = str
Index: TypeAlias = object
Indices: TypeAlias = Sequence[object]
Ints: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | Tensor | npt.NDArray[Any]
Str: TypeAlias = str
Value: TypeAlias = complex | str | Sequence[Any] | None
