"""Tensors from other things, and from tensors on other devices."""

from collections import UserList, deque
from contextlib import suppress
from typing import Any

import numpy as np
import numpy.typing as npt

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._devices import cuda_memory, dlpack
from opforge_core._devices.memory import write
from opforge_core._devices.registry import installed, loaded
from opforge_core._dtypes import converted, is_foreign, is_held, kind_of
from opforge_core._tensor.rules import cast

Array = npt.NDArray[Any]
SEQUENCES = (list, tuple, range, deque, UserList)


def asarray(
    obj: object,
    /,
    dtype: npt.DTypeLike | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """A tensor from a number, a nested sequence, an array, a buffer or another tensor.

    Memory is shared where it can be; `copy=True` always copies, and `copy=False` raises instead
    of copying. A tensor keeps its history unless `requires_grad` is False. Where it is True and
    there is no history, the result is a new leaf.
    """
    wanted = None if dtype is None else _C.empty((), dtype, "meta").dtype
    if isinstance(obj, Tensor):
        tensor, copied = obj, False
    elif _stays_on_gpu(obj, device):
        read = dlpack.read_on_gpu if dlpack.is_on_gpu(obj) else cuda_memory.from_interface
        tensor, copied = read(obj), False
    else:
        array, copied = _read_array(obj, wanted, device, copy)
        tensor = _C.from_array(array, "cpu")
        if wanted is None and device is not None and _C.empty((), bool, device).device in loaded:
            default = loaded[device].default_for(tensor.dtype)
            wanted = default if default != tensor.dtype and is_untyped(obj) else None
        if device in ("numpy", "meta"):
            tensor = _C.from_array(array, device)
    moves = device is not None and device != tensor.device
    converts = wanted is not None and wanted != tensor.dtype
    if copy is False and (moves or converts or copied):
        raise ValueError("asarray: this needs a copy, and copy is False")
    # Casts happen on the host's side of a move, since a plug-in may lack one of the two dtypes.
    if moves and tensor.device in loaded:
        tensor = to_device(tensor, str(device))
    if converts or (copy and not copied and not moves):
        tensor = cast(tensor, tensor.dtype if wanted is None else wanted)
    if device is not None:
        tensor = to_device(tensor, device)
    if requires_grad is not None and requires_grad != tensor.requires_grad:
        tensor = tensor.data
        tensor.requires_grad = requires_grad
    return tensor


def _stays_on_gpu(value: object, device: str | None) -> bool:
    """Without the plug-in, an array that can copy itself to the host does so, as JAX's can."""
    cuda = cuda_memory.DEVICE
    is_usual = isinstance(value, np.ndarray | int | float | list)  # which is the quicker test
    if is_usual or device not in (None, cuda) or not hasattr(value, "__cuda_array_interface__"):
        return False
    return cuda in loaded or cuda in installed() or not hasattr(value, "__array__")


def is_untyped(value: object) -> bool:
    """Whether it is a Python number or sequences of them, which bring no dtype of their own."""
    if isinstance(value, SEQUENCES):
        return all(map(is_untyped, value))
    return isinstance(value, int | float | complex) and not isinstance(value, np.generic)


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """A tensor on the memory of any object with `__dlpack__`; `copy` is as for `asarray`.

    Memory on the first NVIDIA GPU gives a `cuda` tensor. With another `device`, memory that the
    host can't reach is copied by the library that owns it.
    """
    if device in (None, cuda_memory.DEVICE) and not isinstance(x, Tensor) and dlpack.is_on_gpu(x):
        return asarray(dlpack.read_on_gpu(x), copy=copy)
    if isinstance(x, Tensor):
        dlpack.require_exportable(x, device is not None)
        moves = device not in (None, x.device)
    else:
        moves = device is not None and _C.empty((), bool, device).device in loaded
    if moves and copy is False:
        raise dlpack.CopyError(f"from_dlpack: a move to {device!r} needs a copy, and copy is False")
    if isinstance(x, Tensor):
        return asarray(x.data, device=device, copy=copy)
    return asarray(dlpack.read(x, device is not None, copy), device=device)


def _shared_array(obj: Any) -> tuple[Array, bool]:
    """An ndarray on the object's memory; or a copy, and True."""
    if isinstance(obj, np.ndarray) or not hasattr(obj, "__array__"):
        return np.asarray(obj, copy=False), False
    with suppress(TypeError):
        return np.asarray(obj.__array__(copy=False)), False
    # It takes no `copy`, as in PyTorch. But two copies that are both alive can't overlap.
    array = np.asarray(obj)
    return array, array.size > 0 and not np.may_share_memory(array, np.asarray(obj))


def _read_array(
    obj: object, dtype: np.dtype[Any] | None, device: str | None, copy: bool | None
) -> tuple[Array, bool]:
    """An ndarray that a tensor can wrap, and whether it is known to be a copy."""
    if isinstance(obj, np.ndarray) and hasattr(obj, "mask"):
        raise TypeError("asarray: a masked array would lose its mask; use its filled() first")
    if not isinstance(obj, (int, float, complex, np.generic, *SEQUENCES)):
        if not isinstance(obj, np.ndarray) and dlpack.is_only_way_into(obj):
            array, copied = dlpack.read(obj, device is not None, copy), bool(copy)
        else:
            array, copied = _shared_array(obj) if copy is False else (np.asarray(obj), False)
        if array.dtype.isnative:
            return array, copied
        return array.astype(array.dtype.newbyteorder("=")), True
    array = np.array(obj)
    is_castable = kind_of(array.dtype) in "biuf" or all(type(item) is int for item in array.flat)
    if dtype is not None and is_castable and dtype != array.dtype:
        # From the numbers themselves, so that an int that doesn't fit raises rather than wraps.
        with np.errstate(all="ignore"):
            array = np.array(obj, dtype) if not is_foreign(dtype) else _rounded(array, dtype)
    return array, True


def _rounded(array: Array, dtype: np.dtype[Any]) -> Array:
    return converted(array if is_held(array.dtype) else array.astype(np.float64), dtype)


def to_device(tensor: Tensor, device: str) -> Tensor:
    origin = tensor.device
    if device == origin:
        return tensor
    moved = _C.empty(tensor.shape, tensor.dtype, device)
    if device in loaded:
        write(moved, _C.to_array(tensor))
    elif device != "meta":
        _C.copy_into(moved, _C.from_array(_C.to_array(tensor), device))
    if tensor.requires_grad and _C.grad_mode.get():

        def backward(node: _C.Node, grads: Any, needed: Any) -> tuple[Tensor]:
            return (to_device(grads[0], origin),)

        _C.record("to_device", backward, (tensor,), (moved,), ())
        if (tape := _C.tape.get()) is not None:  # as when an op in a branch falls back to cpu
            tape.append((lambda x: to_device(x, device), (tensor,), (moved,)))
    return moved


def make_operand(op: str, name: str, value: object, device: str) -> Tensor:
    try:
        return asarray(value, device=device)
    except (TypeError, ValueError) as error:
        if isinstance(value, Tensor):
            raise
        raise TypeError(
            f"{op}: argument '{name}' must be a tensor, an array or a number; this "
            f"{type(value).__name__} isn't one ({error})"
        ) from None
