"""What generated formulas need besides ops. A `model` lends its precision and device."""

from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._registration import builtin_op

Value = Tensor | complex


def cast(x: Tensor, dtype: np.dtype[Any]) -> Tensor:
    """Differentiable, and always a copy."""
    result: Tensor = builtin_op("astype")(x, dtype)
    return result


def _precision(model: Tensor) -> np.dtype[Any]:
    return np.finfo(model.dtype if model.dtype.kind in "fc" else np.float64).dtype


def constant(value: complex, model: Tensor) -> Tensor:
    """A real number stays real, also beside a complex model."""
    like = _precision(model) if model.dtype.kind == "c" else model.dtype
    dtype = np.dtype(bool) if isinstance(value, bool) else np.result_type(like, value)
    result: Tensor = builtin_op("full")((), value, dtype, model.device)
    return result


def limit(name: str, model: Tensor) -> Tensor:
    limits = np.finfo(_precision(model))
    value = {"eps": limits.eps, "tiny": limits.tiny, "huge": limits.max}[name]
    return _C.from_array(np.array(value), model.device)


def _convert(value: Value, dtype: np.dtype[Any], model: Tensor) -> Tensor:
    tensor = value if isinstance(value, Tensor) else constant(value, model)
    if tensor.dtype.kind == "c" and dtype.kind != "c":
        tensor = builtin_op("real")(tensor)
    return tensor if tensor.dtype == dtype else cast(tensor, dtype)


def as_real(value: Value, model: Tensor) -> Tensor:
    return _convert(value, _precision(model), model)


def as_complex(value: Value, model: Tensor) -> Tensor:
    return _convert(value, np.result_type(_precision(model), 1j), model)


def select(condition: Tensor, then: Value, otherwise: Value, model: Tensor) -> Tensor:
    if not isinstance(then, Tensor) and not isinstance(otherwise, Tensor):
        then = constant(then, model)
    result: Tensor = builtin_op("where")(condition, then, otherwise)
    return result


def within(condition: Tensor, value: Tensor) -> Tensor:
    """`value` for use in the branch that `condition` picks: no gradient returns from elsewhere."""
    return select(condition, value, 1, value) if value.requires_grad else value


def outside(condition: Tensor, value: Tensor) -> Tensor:
    return select(condition, 1, value, value) if value.requires_grad else value
