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


class _Scattered:
    """The backward of a write at indices, for the values and the target."""

    overwrites_gradient = True  # unless grad mode is on

    def __init__(self, key: tuple[object, ...]) -> None:
        self._key = key

    def __call__(self, node: _C.Node, grads: Any, needed: Any) -> tuple[Tensor, Tensor]:
        (grad,), key = grads, self._key
        if not _C.grad_mode.get():
            return _C.extract(grad, key), grad
        written = core_op("_last_written")(grad, key)
        zeros = _C.empty(written.shape, grad.dtype, grad.device, True)
        return written, core_op("_put")(grad, zeros, key)


def set_item(target: Tensor, key: Any, value: object) -> None:
    key = index_key(key)
    if not layouts.arrays_in(key):
        _fill(target[key], value)
        return
    # Written to a copy first, which checks, converts and broadcasts the value.
    values = target.data[key]
    _fill(values, value)
    is_recorded = _C.grad_mode.get() and (target.requires_grad or values.requires_grad)
    is_on_host = target.device != "meta" and target.device not in loaded
    if is_on_host or not is_recorded:
        _C.assign(_NAME, target, target)  # moves nothing, but checks the target and counts it
    if is_recorded:
        if not (is_on_host and _C.record_scatter("write", _Scattered(key), target, values, key)):
            _C.assign(_NAME, target, core_op("_put")(target, values, key))
    elif is_on_host:
        _C.scatter("set", target, values, key)
    elif target.device != "meta":
        write(target, _C.scatter("set", _C.to_array(target).copy(), _C.to_array(values), key))
