"""`x[key] = value`."""

from typing import Any

from opforge_core import _C, _layouts
from opforge_core._C import Tensor
from opforge_core._creation import make_operand
from opforge_core._parameters import index_key
from opforge_core._plugins.memory import write
from opforge_core._plugins.registry import loaded
from opforge_core._registration import builtin_op

_NAME = "item assignment"


def _fill(target: Tensor, value: Any) -> None:
    """As in NumPy, the value may have further leading axes of length 1."""
    if isinstance(value, list | tuple):
        value = make_operand(_NAME, "value", value, target.device)
    extra = getattr(value, "ndim", 0) - target.ndim
    if extra > 0 and tuple(value.shape[:extra]) == (1,) * extra:
        value = value[(*[0] * extra, ...)]
    _C.assign(_NAME, target, value)


def set_item(target: Tensor, key: Any, value: object) -> None:
    key = index_key(key)
    if not _layouts.arrays_in(key):
        _fill(target[key], value)
        return
    # Written to a copy first, which checks, converts and broadcasts the value.
    values = target.data[key]
    _fill(values, value)
    if _C.grad_mode.get() and (target.requires_grad or values.requires_grad):
        _C.assign(_NAME, target, builtin_op("_put")(target, values, key))
        return
    _C.assign(_NAME, target, target)  # moves nothing, but checks the target and counts the write
    if target.device in loaded:
        changed = _C.to_array(target).copy()
        changed[key] = _C.to_array(values).copy()
        write(target, changed)
    elif target.device != "meta":
        _C.to_array(target)[key] = _C.to_array(values).copy()
