"""One GPU through NVIDIA's driver: its context, a stream, and a pool of memory."""

import gc
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from cuda.bindings import driver as cuda

from opforge_cuda import compiler

_Result = cuda.CUresult
_Attribute = cuda.CUdevice_attribute
_RELEASE_THRESHOLD = cuda.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
_LEAST_DRIVERS = {13: 580}  # by CUDA's major version
# After one of these, the driver refuses every call until the process ends.
_FAULTS = (
    _Result.CUDA_ERROR_ILLEGAL_ADDRESS,
    _Result.CUDA_ERROR_MISALIGNED_ADDRESS,
    _Result.CUDA_ERROR_ILLEGAL_INSTRUCTION,
    _Result.CUDA_ERROR_LAUNCH_FAILED,
    _Result.CUDA_ERROR_LAUNCH_TIMEOUT,
)


class CUDAError(RuntimeError):
    """The driver refused a call, or reported that an earlier kernel failed."""


def _checked(doing: str, status: Any, value: Any = None, *rest: Any) -> Any:
    if status == _Result.CUDA_SUCCESS:
        return (value, *rest) if rest else value
    _, words = cuda.cuGetErrorString(status)
    message = f"CUDA couldn't {doing}: {(words or b'unknown error').decode()} ({status.name})"
    if status in _FAULTS:
        message += (
            ". A kernel failed, perhaps an earlier one, and this process can't use the GPU again. "
            "CUDA_LAUNCH_BLOCKING=1 makes the launch that fails raise"
        )
    raise (MemoryError if status == _Result.CUDA_ERROR_OUT_OF_MEMORY else CUDAError)(message)


def _start_driver() -> None:
    try:
        answer = cuda.cuDriverGetVersion()
    except (RuntimeError, OSError) as error:
        raise CUDAError(f"no NVIDIA driver was found; install one. ({error})") from None
    version, needed = _checked("find the driver's version", *answer), compiler.version()[0]
    if version // 1000 < needed:
        raise CUDAError(
            f"the NVIDIA driver is too old: it has CUDA {version // 1000}.{version % 1000 // 10}, "
            f"and these kernels need {needed}.0. Install release {_LEAST_DRIVERS[needed]} or later"
        )
    (status,) = cuda.cuInit(0)
    if status == _Result.CUDA_ERROR_NO_DEVICE:
        raise CUDAError("the NVIDIA driver found no GPU; check CUDA_VISIBLE_DEVICES and nvidia-smi")
    _checked("start", status)


class GPU:
    """The first that CUDA_VISIBLE_DEVICES leaves. It shares the context that PyTorch would use."""

    def __init__(self) -> None:
        _start_driver()
        self._process = os.getpid()
        self._device = _checked("find a GPU", *cuda.cuDeviceGet(0))
        self.capability = (
            self._attribute(_Attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
            self._attribute(_Attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
        )
        if not self._attribute(_Attribute.CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED):
            raise CUDAError("this GPU has no stream-ordered memory pools, which opforge needs")
        self._context = _checked("open the GPU", *cuda.cuDevicePrimaryCtxRetain(self._device))
        flags = cuda.CUstream_flags.CU_STREAM_NON_BLOCKING
        self.stream = self.call("make a stream", cuda.cuStreamCreate, flags)
        self._pool = self._new_pool()

    def _attribute(self, attribute: Any) -> int:
        return int(_checked("query the GPU", *cuda.cuDeviceGetAttribute(attribute, self._device)))

    def _new_pool(self) -> Any:
        """One that keeps what is freed. The default pool gives it back at every wait."""
        properties = cuda.CUmemPoolProps()
        properties.allocType = cuda.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = cuda.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = int(self._device)
        pool = self.call("make a memory pool", cuda.cuMemPoolCreate, properties)
        threshold = _RELEASE_THRESHOLD, cuda.cuuint64_t(2**64 - 1)
        self.call("make a memory pool", cuda.cuMemPoolSetAttribute, pool, *threshold)
        return pool

    def call(self, doing: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """In this GPU's context. The thread's own is left as it was, for other libraries."""
        if os.getpid() != self._process:
            raise CUDAError("CUDA doesn't survive a fork; start the process with 'spawn'")
        _checked(doing, *cuda.cuCtxPushCurrent(self._context))
        try:
            return _checked(doing, *function(*arguments))
        finally:
            cuda.cuCtxPopCurrent()

    def wait(self) -> None:
        self.call("finish its work", cuda.cuStreamSynchronize, self.stream)

    def release_unused_memory(self) -> None:
        self.wait()
        self.call("release memory", cuda.cuMemPoolTrimTo, self._pool, 0)

    def allocate(self, nbytes: int) -> int:
        request = "allocate", cuda.cuMemAllocFromPoolAsync, nbytes, self._pool, self.stream
        try:
            return int(self.call(*request))
        except MemoryError:
            gc.collect()  # tensors in cycles
            self.release_unused_memory()
        try:
            return int(self.call(*request))
        except MemoryError:
            free, total = self.call("measure its memory", cuda.cuMemGetInfo)
            raise MemoryError(
                f"cannot allocate {nbytes:,} bytes on cuda, where {free:,} of {total:,} are free"
            ) from None

    def free(self, address: int) -> None:
        """Once the work that is enqueued has run. A broken context has nothing to free."""
        with suppress(CUDAError):
            self.call("free memory", cuda.cuMemFreeAsync, address, self.stream)
