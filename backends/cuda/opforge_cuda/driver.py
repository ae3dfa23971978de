"""GPUs through NVIDIA's driver: their contexts, streams, and a pool of memory."""

import gc
import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from cuda.bindings import driver as cuda

from opforge_core._devices.loans import DEFAULT_STREAM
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
    """One that CUDA_VISIBLE_DEVICES leaves. It shares the context that PyTorch and CuPy use."""

    def __init__(self, number: int) -> None:
        _start_driver()
        self._process = os.getpid()
        self.device = _checked("find a GPU", *cuda.cuDeviceGet(number))
        major = self.attribute(_Attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        minor = self.attribute(_Attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
        # A cubin also runs on the later GPUs of its major version.
        self.runnable = [f"sm_{major}{older}" for older in range(minor, -1, -1)]
        known = compiler.architectures()
        if not (usable := [each for each in self.runnable if each in known]):
            raise CUDAError(
                f"this GPU is {self.runnable[0]}, and the installed NVRTC compiles only for "
                f"{', '.join(known)}"
            )
        self.architecture = usable[0]

    def attribute(self, attribute: Any) -> int:
        return int(_checked("query the GPU", *cuda.cuDeviceGetAttribute(attribute, self.device)))

    @cached_property
    def _context(self) -> Any:
        """Opened late, since it takes memory on a GPU that the process may never use."""
        return _checked("open the GPU", *cuda.cuDevicePrimaryCtxRetain(self.device))

    def call(self, doing: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """In this GPU's context. The thread's own is left as it was, for other libraries."""
        if os.getpid() != self._process:
            raise CUDAError("CUDA doesn't survive a fork; start the process with 'spawn'")
        _checked(doing, *cuda.cuCtxPushCurrent(self._context))
        try:
            return _checked(doing, *function(*arguments))
        finally:
            cuda.cuCtxPopCurrent()


class Stream:
    def __init__(self, gpu: GPU, handle: int) -> None:
        self.gpu, self.handle = gpu, cuda.CUstream(handle)

    def call(self, doing: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Of a function whose last parameter is the stream."""
        return self.gpu.call(doing, function, *arguments, self.handle)

    def wait(self) -> None:
        self.call("finish its work", cuda.cuStreamSynchronize)

    def follow(self, other: "Stream") -> None:
        """Its later work waits for all that the other has by now. The host doesn't."""
        doing, call = "order two streams", self.gpu.call
        event = call(doing, cuda.cuEventCreate, cuda.CUevent_flags.CU_EVENT_DISABLE_TIMING.value)
        try:
            other.call(doing, cuda.cuEventRecord, event)
            call(doing, cuda.cuStreamWaitEvent, self.handle, event, 0)
        finally:
            call(doing, cuda.cuEventDestroy, event)

    def refuse_if_captured(self, reason: str) -> None:
        status = self.call("query a stream", cuda.cuStreamIsCapturing)
        if status != cuda.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_NONE:
            raise CUDAError(f"this call can't be captured in a CUDA graph: {reason}")


class Pool:
    """The memory of opforge's own tensors, and the stream that they are used in.

    That is the default one of PyTorch and CuPy too, so memory that they share is used in order.
    """

    def __init__(self, gpu: GPU) -> None:
        if not gpu.attribute(_Attribute.CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED):
            raise CUDAError("this GPU has no stream-ordered memory pools, which opforge needs")
        self.stream = Stream(gpu, DEFAULT_STREAM)
        self._dropped: deque[int] = deque()
        properties = cuda.CUmemPoolProps()
        properties.allocType = cuda.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = cuda.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = int(gpu.device)
        self._pool = gpu.call("make a memory pool", cuda.cuMemPoolCreate, properties)
        # It keeps what is freed. The default pool gives that back at every wait.
        threshold = _RELEASE_THRESHOLD, cuda.cuuint64_t(2**64 - 1)
        gpu.call("make a memory pool", cuda.cuMemPoolSetAttribute, self._pool, *threshold)

    def release_unused_memory(self) -> None:
        self._take_back()
        self.stream.wait()
        self.stream.gpu.call("release memory", cuda.cuMemPoolTrimTo, self._pool, 0)

    def allocate(self, nbytes: int) -> int:
        self._take_back()
        request = "allocate", cuda.cuMemAllocFromPoolAsync, nbytes, self._pool
        try:
            return int(self.stream.call(*request))
        except MemoryError:
            gc.collect()  # tensors in cycles
            self.release_unused_memory()
        try:
            return int(self.stream.call(*request))
        except MemoryError:
            free, total = self.stream.gpu.call("measure its memory", cuda.cuMemGetInfo)
            raise MemoryError(
                f"cannot allocate {nbytes:,} bytes on cuda, where {free:,} of {total:,} are free"
            ) from None

    def free(self, address: int) -> None:
        """It calls no driver: the collector may run it during a capture, which that would end."""
        self._dropped.append(address)

    def _take_back(self) -> None:
        """Each is reused once the work that is enqueued has run."""
        with suppress(IndexError):  # another thread took the last
            while self._dropped:
                self.stream.call("free memory", cuda.cuMemFreeAsync, self._dropped.popleft())
