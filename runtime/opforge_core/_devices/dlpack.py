"""Exchanging memory by DLPack. NumPy makes and reads the capsules."""

import sys
from contextlib import suppress
from typing import Any

import numpy as np
import numpy.typing as npt

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._devices import cuda_memory
from opforge_core._devices.loans import DEFAULT_STREAM
from opforge_core._devices.registry import loaded
from opforge_core._dtypes import is_foreign, read_dtype

Pair = tuple[int, int]
_HOST, _GPU = (1, 0), (2, 0)  # kDLCPU, and the first kDLCUDA
_NO_STREAM = -1  # a consumer that orders the work itself
_UNSIGNED, _BFLOAT = 1, 4  # kDLUInt and kDLBfloat; src/tensor/dlpack.c says why one stands in
_NUMPY_HAS_VERSIONS = np.lib.NumpyVersion(np.__version__) >= "2.1.0"


class ExportError(BufferError, RuntimeError):
    """DLPack asks for a BufferError; `.numpy()` raises a RuntimeError for the same cause."""


class CopyError(BufferError, ValueError):
    """A copy is needed, and forbidden. The standard names both errors for it."""


def device_of(tensor: Tensor) -> Pair:
    if tensor.device == "meta":
        raise ExportError("a tensor on the meta device has no values")
    return loaded[tensor.device].backend.dlpack_device if tensor.device in loaded else _HOST


def require_exportable(tensor: Tensor, may_move: bool) -> None:
    if tensor.requires_grad:
        raise ExportError(
            "a tensor that requires grad can't be shared by DLPack, where its gradient would be "
            "lost; use .detach() first"
        )
    if device_of(tensor) != _HOST and not may_move and tensor.device != cuda_memory.DEVICE:
        raise ExportError(
            f"a tensor on {tensor.device!r} isn't in host memory; ask from_dlpack for "
            "device='cpu', or use .to_device('cpu') first"
        )


def export(
    tensor: Tensor,
    stream: Any,
    max_version: Pair | None,
    device: Pair | None,
    copy: bool | None,
    consumer: str,
) -> Any:
    """A capsule. `consumer` is the module that asks for it."""
    stays = device is None or tuple(device) == device_of(tensor)
    stays_on_gpu = stays and tensor.device == cuda_memory.DEVICE
    if device is not None and tuple(device) != _HOST and not stays_on_gpu:
        raise BufferError(f"a tensor can be exported to the host, {_HOST}, but not to {device}")
    require_exportable(tensor, device is not None)
    reason = None
    if tensor.device in loaded and not stays_on_gpu:
        reason = f"the tensor is on {tensor.device!r}"
    elif consumer.partition(".")[0] == "torch" and any(stride < 0 for stride in tensor.strides):
        reason = "PyTorch has no negative strides"  # and ends the process when it meets one
    if reason and copy is False:
        raise CopyError(f"{reason}, so this needs a copy, and copy is False")
    if stays_on_gpu:
        capsule = _gpu_capsule(tensor, stream, max_version, bool(reason or copy))
    else:
        array = _C.to_array(tensor)
        bits = array.view(np.uint16) if is_foreign(array.dtype) else array
        capsule = _capsule(bits, stream, max_version, bool(reason or copy))
    if is_foreign(tensor.dtype) and not _C.recode_capsule(capsule, 16, _UNSIGNED, _BFLOAT):
        raise BufferError(
            f"bfloat16 can't be exported with NumPy {np.__version__}'s DLPack version"
        )
    return capsule


def _gpu_capsule(tensor: Tensor, stream: Any, max_version: Pair | None, copies: bool) -> Any:
    if stream is not None and (type(stream) is not int or stream == 0 or stream < _NO_STREAM):
        raise ValueError(f"stream must be None, -1, 1, 2 or a CUDA stream's handle, not {stream!r}")
    if copies:
        tensor = _C.copy_into(_C.empty(tensor.shape, tensor.dtype, tensor.device), tensor)
    if stream not in (None, _NO_STREAM):
        cuda_memory.backend().order(DEFAULT_STREAM, stream)
    # The buffer, and not the tensor, whose `.data` may be replaced.
    interface, buffer = cuda_memory.interface_of(tensor), tensor._storage.owner
    capsule = _capsule(cuda_memory.stand_in(interface, buffer), None, max_version, False)
    if not _C.relocate_capsule(capsule, _HOST[0], _GPU[0]):
        raise BufferError(f"NumPy {np.__version__}'s DLPack version can't export CUDA memory")
    return capsule


def cuda_interface(tensor: Tensor) -> dict[str, Any]:
    if tensor.device != cuda_memory.DEVICE:
        raise AttributeError(f"a tensor on {tensor.device!r} has no __cuda_array_interface__")
    if is_foreign(tensor.dtype):
        raise AttributeError("__cuda_array_interface__ has no bfloat16; use DLPack")
    require_exportable(tensor, False)
    return cuda_memory.interface_of(tensor)


def _capsule(array: npt.NDArray[Any], stream: Any, max_version: Pair | None, copies: bool) -> Any:
    if not _NUMPY_HAS_VERSIONS:
        return (array.copy() if copies else array).__dlpack__(stream=stream)
    return array.__dlpack__(stream=stream, max_version=max_version, copy=copies)


class _Request:
    """Passes options on to a producer. np.from_dlpack can't before NumPy 2.1, nor to an old one."""

    def __init__(self, producer: Any, options: dict[str, Any]) -> None:
        if _is_lazily_negated(producer) and not options.get("copy"):
            raise BufferError(
                "DLPack would lose the sign of a PyTorch tensor with the negative bit set; "
                "use .resolve_neg() first"
            )
        self._export, self._options = producer.__dlpack__, options
        self.was_understood = self.is_bfloat16 = False

    def __dlpack__(self, **numpys: Any) -> Any:
        capsule = self._ask(numpys)
        if "stream" in self._options:
            _C.relocate_capsule(capsule, _GPU[0], _HOST[0])
        self.is_bfloat16 = _C.recode_capsule(capsule, 16, _BFLOAT, _UNSIGNED)
        return capsule

    def _ask(self, numpys: dict[str, Any]) -> Any:
        options = {name: v for name, v in (numpys | self._options).items() if v is not None}
        with suppress(TypeError):  # from a producer that is older than these options
            capsule = self._export(**options)
            self.was_understood = True
            return capsule
        return self._export(**{name: v for name, v in options.items() if name == "stream"})


def _is_torch_bfloat16(producer: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and getattr(producer, "dtype", None) is torch.bfloat16


def _is_lazily_negated(producer: Any) -> bool:
    """As `z.conj().imag` is. PyTorch exports its memory as it lies."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(producer, torch.Tensor) and producer.is_neg()


def is_only_way_into(producer: Any) -> bool:
    """Whether it has DLPack, and gives no ndarray."""
    return hasattr(producer, "__dlpack__") and (
        not hasattr(producer, "__array__") or _is_torch_bfloat16(producer)
    )


def read(producer: Any, to_host: bool, copy: bool | None) -> npt.NDArray[Any]:
    request = _Request(producer, {"dl_device": _HOST if to_host else None, "copy": copy})
    array = np.from_dlpack(request)
    if request.is_bfloat16:
        array = array.view(read_dtype("bfloat16"))
    return (
        array.copy() if copy and not (request.was_understood and array.flags.writeable) else array
    )


def is_on_gpu(producer: Any) -> bool:
    """Whether it is on the GPU of opforge's own tensors."""
    return hasattr(producer, "__dlpack_device__") and tuple(producer.__dlpack_device__()) == _GPU


def read_on_gpu(producer: Any) -> Tensor:
    request = _Request(producer, {"stream": DEFAULT_STREAM})
    stand_in = np.from_dlpack(request)
    dtype = read_dtype("bfloat16" if request.is_bfloat16 else stand_in.dtype)
    return cuda_memory.adopted(stand_in, dtype, stand_in.base)
