"""`x[key] = value`."""

from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._catalogue import core_op
from opforge_core._devices.creation import SEQUENCES, make_operand
from opforge_core._devices.memory import write
from opforge_core._devices.registry import loaded
from opforge_core._dispatch.parameters import index_key
from opforge_core._dtypes import is_foreign, kind_of
from opforge_core._tensor import layouts

_NAME = "item assignment"


def _in_dtype(numbers: Any, dtype: np.dtype[Any]) -> Any:
    """Integers have no dtype until they meet the target's, which must hold each of them."""
    try:
        array = np.array(numbers)
    except (TypeError, ValueError):
        return numbers  # for make_operand to refuse
    if dtype.kind == "b" and array.size:
        return array
    if array.dtype.kind in "iu" and dtype.kind in "iu" and array.size:
        np.array([int(array.min()), int(array.max())], dtype)  # raises if they don't fit
        return array.astype(dtype)
    if array.dtype == object or (kind_of(array.dtype) == "f" and dtype.kind in "biu"):
        # NumPy makes these of integers too, where none of its integer dtypes holds them all.
        items = np.array(numbers, object)
        if all(isinstance(item, int | np.integer) for item in items.flat):
            if is_foreign(dtype):  # it takes no integer beyond 64 bits
                return items.astype(float)
            with np.errstate(over="ignore"):
                return np.array(list(map(int, items.flat)), dtype).reshape(items.shape)
        if all(isinstance(item, int | float) for item in items.flat):
            return items.astype(float)
    return array


def _fill(target: Tensor, value: Any) -> None:
    """As in NumPy, the value may have further leading axes of length 1."""
    if isinstance(value, (np.integer, *SEQUENCES)):
        value = make_operand(_NAME, "value", _in_dtype(value, target.dtype), target.device)
    extra = getattr(value, "ndim", 0) - target.ndim
    if extra > 0 and tuple(value.shape[:extra]) == (1,) * extra:
        value = value[(*[0] * extra, ...)]
    _C.assign(_NAME, target, value)


def set_item(target: Tensor, key: Any, value: object) -> None:
    key = index_key(key)
    if not layouts.arrays_in(key):
        _fill(target[key], value)
        return
    # Written to a copy first, which checks, converts and broadcasts the value.
    values = target.data[key]
    _fill(values, value)
    if _C.grad_mode.get() and (target.requires_grad or values.requires_grad):
        _C.assign(_NAME, target, core_op("_put")(target, values, key))
        return
    _C.assign(_NAME, target, target)  # moves nothing, but checks the target and counts the write
    if target.device in loaded:
        changed = _C.to_array(target).copy()
        changed[key] = _C.to_array(values).copy()
        write(target, changed)
    elif target.device != "meta":
        _C.to_array(target)[key] = _C.to_array(values).copy()
