"""What generated formulas need besides ops. A `model` lends its precision and device."""

from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._catalogue import core_op
from opforge_core._dtypes import kind_of, limits_of, read_dtype, result_type

Value = Tensor | complex
_FLOAT64 = np.dtype(np.float64)
_WORTH_DEFERRING = 1 << 14  # elements


def cast(x: Tensor, dtype: np.dtype[Any]) -> Tensor:
    """Differentiable, and always a copy."""
    result: Tensor = core_op("astype")(x, dtype)
    return result


def copy_to_save(x: Tensor) -> Tensor:
    """A differentiable copy. Of a large tensor, it takes no time or memory until a write."""
    is_deferred = x.size >= _WORTH_DEFERRING and _C.tape.get() is None  # a tape holds only ops
    if not is_deferred or (copy := _C.deferred_copy(x)) is None:
        return cast(x, x.dtype)
    if x.requires_grad and _C.grad_mode.get():
        _C.record("astype", lambda node, grads, needed: grads, (x,), (copy,), ())
    return copy


def as_dtype(x: Tensor, dtype: np.dtype[Any]) -> Tensor:
    return x if x.dtype == dtype else cast(x, dtype)


def saturated_int64(x: Tensor) -> Tensor:
    """From uint64. A plain cast would turn a huge index into a valid negative one."""
    return cast(core_op("minimum")(x, 2**63 - 1), np.dtype(np.int64))


def int_as_float(x: Tensor) -> Tensor:
    return cast(x, np.dtype(np.float64)) if x.dtype.kind in "iu" else x


def joined(items: Any) -> list[Any]:
    """The tensors of nested tuples and lists, less the absent ones."""
    if not isinstance(items, tuple):
        return [] if items is None else [items]
    return [tensor for item in items for tensor in joined(item)]


def _precision(model: Tensor) -> np.dtype[Any]:
    return limits_of(model.dtype).dtype if kind_of(model.dtype) in "fc" else _FLOAT64


def constant(value: complex, model: Tensor) -> Tensor:
    """A real number stays real, also beside a complex model."""
    like = _precision(model) if model.dtype.kind == "c" else model.dtype
    dtype = np.dtype(bool) if isinstance(value, bool) else result_type(like, value)
    if type(value) is int and dtype == np.int64 and value >= 2**63:
        dtype = np.dtype(np.uint64)
    result: Tensor = core_op("full")((), value, dtype, model.device)
    return result


def limit(name: str, model: Tensor, holder: Tensor | None = None) -> Tensor:
    """The model's limit, in the precision and on the device of `holder` if there is one."""
    holder = model if holder is None else holder
    value = getattr(limits_of(_precision(model)), name)
    return _C.from_array(np.array(value, _precision(holder)), holder.device)


def float64_model(model: Tensor, on_device: bool = False) -> Tensor:
    """The model for what depends only on parameters. A device may lack float64, but cpu doesn't."""
    if _precision(model).itemsize == 8:
        return model
    return _C.empty((), np.float64, model.device if on_device else "cpu")


def model_on(device: str | None) -> Tensor:
    return _C.empty((), np.float64, device or "cpu")


def model_for(dtype: Any, model: Tensor, takes_ints: bool) -> Tensor:
    """The model for numbers on their way into `dtype`, which must keep each digit that it holds."""
    if dtype is None or (kind := kind_of(dtype := read_dtype(dtype))) == "b":
        return model
    if kind in "iu":
        wanted = np.dtype(np.int64) if takes_ints else _FLOAT64
    else:
        own = _precision(model) if kind_of(model.dtype) in "fc" else np.dtype(np.float32)
        wanted = result_type(own, limits_of(dtype).dtype)
    return model if wanted == model.dtype else _C.empty((), wanted, model.device)


def rounded(value: Value, model: Tensor) -> Value:
    """What was computed with `float64_model`, in the precision and on the device of the model."""
    precision = _precision(model)
    if not isinstance(value, Tensor) or precision.itemsize == 8:
        return value
    dtype = {"f": precision, "c": result_type(precision, 1j)}.get(kind_of(value.dtype), value.dtype)
    if value.device == model.device:
        return as_dtype(value, dtype)
    result: Tensor = core_op("full")((), value.item(), dtype, model.device)
    return result


def _convert(value: Value, dtype: np.dtype[Any], model: Tensor) -> Tensor:
    tensor = value if isinstance(value, Tensor) else constant(value, model)
    if tensor.dtype.kind == "c" and dtype.kind != "c":
        tensor = core_op("real")(tensor)
    return as_dtype(tensor, dtype)


def as_real(value: Value, model: Tensor) -> Tensor:
    return _convert(value, _precision(model), model)


def as_complex(value: Value, model: Tensor) -> Tensor:
    return _convert(value, result_type(_precision(model), 1j), model)


def converted(value: Value, dtype: str, model: Tensor) -> Tensor:
    if not isinstance(value, Tensor):
        value = core_op("full")((), value, None, model.device)
    assert isinstance(value, Tensor)
    return as_dtype(value, np.dtype(dtype))


def select(condition: Tensor, then: Value, otherwise: Value, model: Tensor) -> Tensor:
    if not isinstance(then, Tensor) and not isinstance(otherwise, Tensor):
        then = constant(then, model)
    result: Tensor = core_op("where")(condition, then, otherwise)
    return result


def _has_gradient(value: Value) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def within(condition: Tensor, value: Value) -> Value:
    """`value` for use in the branch that `condition` picks: no gradient returns from elsewhere."""
    return select(condition, value, 1, condition) if _has_gradient(value) else value


def outside(condition: Tensor, value: Value) -> Value:
    return select(condition, 1, value, condition) if _has_gradient(value) else value
