"""The sums of short rows, which pooling needs. They have a form on tensors, for any device."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

from opforge_core._C import Tensor
from opforge_core._catalogue import core_op


def row_sums(x: npt.NDArray[Any]) -> Any:
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    totals = np.empty(x.shape[:-1], x.dtype)
    np.matmul(rows, np.ones(x.shape[-1], x.dtype), out=totals.reshape(-1))
    return totals


def row_sums_tensor(x: Tensor) -> Tensor:
    totals: Tensor = core_op("sum")(x.data, -1)
    return totals


ON_TENSORS: dict[Callable[..., Any], Callable[..., Tensor]] = {row_sums: row_sums_tensor}
