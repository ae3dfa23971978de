"""Tensors on another library's CUDA memory, and `cuda` tensors as other libraries see them."""

from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

import numpy as np
import numpy.typing as npt

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._devices.interface import DeviceError
from opforge_core._devices.loans import DEFAULT_STREAM, Borrower
from opforge_core._devices.memory import tensor_over
from opforge_core._devices.registry import installed, load_plugin, loaded
from opforge_core._dtypes import DType, is_foreign, read_dtype

DEVICE = "cuda"
_ALIGNMENT = 16  # of a buffer, in bytes

Dims = tuple[int, ...]


class Memory(NamedTuple):
    """The strides are in bytes."""

    address: int
    shape: Dims
    strides: Dims
    dtype: DType

    @property
    def span(self) -> range:
        """The addresses from its lowest byte to its highest."""
        if 0 in self.shape:
            return range(0)
        reaches = [(n - 1) * step for n, step in zip(self.shape, self.strides, strict=True)]
        start = self.address + sum(min(each, 0) for each in reaches)
        return range(start, start + sum(map(abs, reaches)) + self.dtype.itemsize)

    def may_overlap(self, other: "Memory") -> bool:
        own, others = self.span, other.span
        return own.start < others.stop and others.start < own.stop


@cache
def backend() -> Borrower:
    if DEVICE not in installed():
        raise DeviceError("CUDA tensors need opforge's CUDA plug-in; install opforge-cuda")
    load_plugin(DEVICE)
    return cast(Borrower, loaded[DEVICE].backend)


def borrowed(memory: Memory, owner: object = None) -> Tensor:
    """A tensor on that memory, which keeps the owner alive."""
    (address, shape, given, dtype), borrow = memory, backend().borrow
    if 0 in shape:
        return _C.empty(shape, dtype, DEVICE)
    strides = tuple([step if n > 1 else 0 for n, step in zip(shape, given, strict=True)])
    if any(each % dtype.itemsize for each in (address, *strides)):
        raise ValueError(f"a GPU can't read {dtype} elements that aren't aligned; pass a copy")
    span = memory.span
    start = span.start // _ALIGNMENT * _ALIGNMENT
    whole = tensor_over(borrow(start, owner), (span.stop - start) // dtype.itemsize, dtype, DEVICE)
    return _C.strided(whole, shape, strides, address - start)


def _mark_shared(tensor: Tensor) -> int:
    """Its address. Other tensors may be on the same memory now, so overlap is told by that."""
    if not tensor.size:
        return 0
    start: int = tensor._storage.owner.address
    tensor._storage.gpu_address = start
    return start + tensor._offset


def adopted(stand_in: npt.NDArray[Any], dtype: DType, owner: object) -> Tensor:
    """A tensor at the addresses of a stand-in."""
    memory = Memory(stand_in.ctypes.data, stand_in.shape, stand_in.strides, dtype)
    tensor = borrowed(memory, owner)
    _mark_shared(tensor)
    axes = zip(memory.shape, memory.strides, strict=True)
    tensor._readonly = not stand_in.flags.writeable or any(n > 1 and not step for n, step in axes)
    return tensor


def stand_in(interface: dict[str, Any], owner: object) -> npt.NDArray[Any]:
    """An ndarray at a GPU's addresses, for NumPy to describe. Reading it would end the process."""
    if 0 in interface["shape"]:  # NumPy takes no null address
        return np.empty(interface["shape"], interface["typestr"])
    return np.asarray(SimpleNamespace(__array_interface__=interface | {"version": 3}, owner=owner))


def interface_of(tensor: Tensor) -> dict[str, Any]:
    """As `__cuda_array_interface__` has it. NumPy's type strings lack bfloat16, so that is bits."""
    address = _mark_shared(tensor)
    return {
        "version": 3,
        "shape": tensor.shape,
        "typestr": (np.dtype(np.uint16) if is_foreign(tensor.dtype) else tensor.dtype).str,
        "data": (address, tensor._readonly),
        "strides": None if tensor._contiguous else tensor.strides,
        "stream": DEFAULT_STREAM,
    }


def from_interface(producer: Any) -> Tensor:
    """On the memory of an object with `__cuda_array_interface__`."""
    interface = producer.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise TypeError("a masked array would lose its mask")
    dtype = np.dtype(interface["typestr"])
    if not dtype.isnative:
        raise TypeError(f"a GPU can't read the byte-swapped dtype {dtype}")
    if 0 not in interface["shape"]:
        backend().require_own(interface["data"][0])
    if stream := interface.get("stream"):
        backend().order(stream, DEFAULT_STREAM)
    layout = {name: interface.get(name) for name in ("shape", "typestr", "data", "strides")}
    return adopted(stand_in(layout, producer), read_dtype(dtype), producer)
