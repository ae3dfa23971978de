"""The gradient of an unused result, as a backward formula on whole tensors sees it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._C import Tensor


class Absent(Tensor):
    """It lends its shape and dtype to the terms that drop out, and is zeros to any other op."""


def absent_gradient(shape: tuple[int, ...], dtype: np.dtype[Any], device: str) -> Absent:
    return Absent(_C.empty(shape, dtype, device, True))


def term(value: Any, *factors: Any) -> Any:
    """`value`, unless the factors that it is linear in are absent."""
    if isinstance(value, Tensor) and _are_absent(factors):
        return absent_gradient(value.shape, value.dtype, value.device)
    return value


def _are_absent(factors: tuple[Any, ...]) -> bool:
    """A number among them is a 0 that the formula states, and a tuple is a list of tensors."""
    found = [
        _are_absent(factor) if isinstance(factor, tuple) else isinstance(factor, Absent)
        for factor in factors
        if isinstance(factor, Tensor | tuple)
    ]
    return bool(found) and all(found)


def none_if_absent(formula: Callable[..., Any], *arguments: Any) -> Any:
    gradient = formula(*arguments)
    return None if isinstance(gradient, Absent) else gradient
