"""Everything that the C core calls by name: the rare paths, and the wordier errors."""

from typing import Any, NoReturn

import numpy as np
from numpy.linalg import LinAlgError

from opforge_core import _C
from opforge_core._autograd.absence import absent_gradient
from opforge_core._autograd.anomaly import capture_origin, check_for_nan
from opforge_core._autograd.backward import conform_gradient
from opforge_core._autograd.hooks import (
    check_assigned_grad,
    pack_saved,
    run_gradient_hooks,
    unpack_saved,
)
from opforge_core._autograd.pieces import record_pieces
from opforge_core._autograd.view_history import derive_view, record_copy, record_view_write
from opforge_core._C import Tensor
from opforge_core._catalogue import core_op, keyword_notes, python_signature
from opforge_core._devices.creation import make_operand
from opforge_core._devices.folds import reduce_on_plugin
from opforge_core._devices.memory import (
    allocate_buffer,
    clear_on_plugin,
    copy_on_plugin,
    download_from_plugin,
    launch_on_plugin,
    upload_to_plugin,
)
from opforge_core._devices.numpy_device import array_as, reduce_by_halves, run_python_kernel
from opforge_core._devices.registry import load_plugin
from opforge_core._devices.routing import divert_from_plugin
from opforge_core._devices.support import accepted_names
from opforge_core._dispatch.externals import (
    call_widened,
    check_result_shape,
    checked_shapes,
    detached_as,
    empty_results,
    external_function,
    external_on_plugin,
    fresh_array,
    quiet_errstate,
)
from opforge_core._dispatch.scripts import record_script
from opforge_core._dispatch.stand_ins import bare_launch
from opforge_core._dispatch.views import only_reshapes
from opforge_core._tensor.lists import TensorList
from opforge_core._tensor.rules import cast, saturated_int64

__all__ = [
    "TensorList",
    "absent_gradient",
    "allocate_buffer",
    "array_as",
    "bare_launch",
    "call_widened",
    "capture_origin",
    "cast",
    "check_assigned_grad",
    "check_for_nan",
    "check_result_shape",
    "checked_shapes",
    "clear_on_plugin",
    "conform_gradient",
    "copy_on_plugin",
    "core_op",
    "derive_view",
    "detached_as",
    "divert_from_plugin",
    "download_from_plugin",
    "empty_results",
    "external_function",
    "external_on_plugin",
    "fresh_array",
    "launch_on_plugin",
    "load_plugin",
    "make_operand",
    "only_reshapes",
    "pack_saved",
    "python_signature",
    "quiet_errstate",
    "record_copy",
    "record_pieces",
    "record_script",
    "record_view_write",
    "reduce_by_halves",
    "reduce_on_plugin",
    "run_gradient_hooks",
    "run_python_kernel",
    "saturated_int64",
    "unpack_saved",
    "upload_to_plugin",
]


def name_error(op: str, error: Exception) -> None:
    prefix = f"{op.lstrip('_')}: "
    is_plain = type(error) in (ValueError, TypeError, IndexError, LinAlgError)
    if is_plain and not str(error).startswith(prefix):
        # The loop of an op with random arguments has a name that no user wrote.
        error.args = (prefix + str(error).removeprefix(f"{op.lstrip('_')}_drawn: "),)


def list_items(op: str, name: str, value: Any) -> tuple[object, ...]:
    """A tensor or an array stands for its rows."""
    if not isinstance(value, tuple | list) and not getattr(value, "ndim", 0):
        raise TypeError(
            f"{op}: argument '{name}' must be a list or tuple of tensors, "
            f"not {type(value).__name__}"
        )
    return tuple(value)


def refuse_keyword(op: _C.Op, keyword: str) -> NoReturn:
    problem = f"{op.__name__}() got an unexpected keyword argument {keyword!r}"
    meant, note = keyword_notes.get((op, keyword), ("", ""))
    if note and not meant:
        raise TypeError(f"{problem}. {note}")
    is_own = any(parameter.name == meant for parameter in op._definition.parameters)
    raise TypeError(f"{problem}; write {meant}=. {note}" if is_own else problem)


def refuse_dtype(op: _C.Op, dtype: np.dtype[Any], is_requested: bool) -> NoReturn:
    definition = op._definition
    supported = ", ".join(
        definition.signatures.names if is_requested else accepted_names(definition)
    )
    raise TypeError(f"{op.__name__}: dtype {dtype} is not supported; it supports {supported}")


def refuse_shapes(op: str, operands: tuple[Tensor, ...]) -> NoReturn:
    shapes = " and ".join(str(operand.shape) for operand in operands)
    raise ValueError(f"{op}: shapes {shapes} do not broadcast together")


def refuse_broadcast(op: str, value: Tensor, shape: tuple[int, ...]) -> NoReturn:
    raise ValueError(f"{op}: cannot broadcast shape {value.shape} to {shape}")


def refuse_out_shape(op: str, out: Tensor, shape: tuple[int, ...]) -> NoReturn:
    raise ValueError(f"{op}: out has shape {out.shape}, but the result has shape {shape}")


def elements_collide(*tensors: Tensor) -> bool:
    """Whether any two elements, of one tensor or of two, share a byte."""
    starts, ends = [], []
    for tensor in tensors:
        on_host = tensor.device in ("cpu", "numpy")
        on_device = tensor._storage.gpu_address + tensor._offset
        addresses = np.array(_C.to_array(tensor).ctypes.data if on_host else on_device)
        for length, stride in zip(tensor.shape, tensor.strides, strict=True):
            addresses = np.add.outer(addresses, np.arange(length) * stride)
        starts.append(np.ravel(addresses))
        ends.append(starts[-1] + tensor.dtype.itemsize)
    return bool((np.sort(np.concatenate(starts))[1:] < np.sort(np.concatenate(ends))[:-1]).any())


def sign_of_difference(op: str, left: Tensor | int, right: Tensor | int, device: str) -> Tensor:
    """For integers that no one dtype holds, which NumPy compares exactly."""
    tensors = tuple(operand for operand in (left, right) if isinstance(operand, Tensor))
    try:
        shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
    except ValueError:
        refuse_shapes(op, tensors)
    if device == "meta":
        return _C.empty(shape, np.int8, device)
    a, b = (_C.to_array(x) * np.uint8(1) if isinstance(x, Tensor) else x for x in (left, right))
    return _C.from_array(np.asarray(np.int8(a > b) - np.int8(a < b)), device)
