"""Memory on an NVIDIA GPU, and loading and starting kernels on it."""

import threading
from array import array
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from cuda.bindings import driver as cuda

from opforge.backends import GPUBackend
from opforge_codegen.build.registrations import load_registration
from opforge_core._devices.loans import DEFAULT_STREAM, current
from opforge_cuda import compiler
from opforge_cuda.driver import GPU, Pool, Stream

registration = load_registration(Path(__file__).with_name("cuda.yaml"))

_NEAR_WORDS = 127  # as in prelude.cuh
# The most bytes that go by value, a word at a time. A framework's call may be in a graph.
_MOST_BY_VALUE, _MOST_BY_VALUE_ON_LOAN = 16, 4096
_MUST_WAIT = (
    "it must wait for the GPU, as when the host finishes a kernel that can widen, an index is "
    "checked for an integer result, or a value is read on the host; call it outside the graph"
)


class Buffer:
    """Memory that its `owner` keeps alive, or else the caller."""

    __slots__ = ("address", "backend", "owner")

    def __init__(self, address: int, backend: "CUDABackend", owner: object = None) -> None:
        self.address, self.backend, self.owner = address, backend, owner


class _Pooled(Buffer):
    __slots__ = ()

    def __del__(self) -> None:
        self.backend.pool.free(self.address)


class Constant:
    """It is put on the GPU only if a kernel reads it."""

    def __init__(self, data: bytes, backend: "CUDABackend") -> None:
        self.data, self.backend = np.frombuffer(data, np.uint8), backend

    @cached_property
    def address(self) -> int:
        self._placed = self.backend.allocate(self.data.size)
        self.backend.upload(self._placed, 0, self.data)
        return self._placed.address


class _Kernel:
    """It is compiled and loaded for each GPU at its first launch there."""

    def __init__(self, header: str, source: str, name: str, folder: Path | None) -> None:
        self._header, self._source, self._folder = header, source, folder
        self.name = name
        self._functions: dict[GPU, Any] = {}
        self._loading = threading.Lock()

    def function(self, stream: Stream) -> Any:
        with self._loading:
            if stream.gpu not in self._functions:
                stream.refuse_if_captured("its kernel isn't loaded yet; run it once beforehand")
                self._functions[stream.gpu] = self._load(stream.gpu)
            return self._functions[stream.gpu]

    def _load(self, gpu: GPU) -> Any:
        name, folder = self.name, self._folder
        built = (compiler.cubin_path(folder, name, each) for each in gpu.runnable if folder)
        cubin = next(filter(None, map(compiler.read_cubin, built)), None)
        cubin = cubin or compiler.cached_cubin(self._header, self._source, name, gpu.architecture)
        module = gpu.call(f"load {name}", cuda.cuModuleLoadData, cubin)
        return gpu.call(f"load {name}", cuda.cuModuleGetFunction, module, name.encode())


class CUDABackend(GPUBackend):
    """It uses the first GPU and its default stream, unless a framework has lent it others."""

    registration = registration
    dlpack_device = (2, 0)  # kDLCUDA
    prelude = compiler.PRELUDE

    def __init__(self) -> None:
        self._gpus = {0: GPU(0)}
        self._pool: Pool | None = None
        self._opening = threading.Lock()

    @property
    def pool(self) -> Pool:
        if self._pool is None:
            with self._opening:
                self._pool = self._pool or Pool(self._gpus[0])
        return self._pool

    def _stream(self) -> Stream:
        if (loan := current.loan) is None:
            return self.pool.stream
        gpu = self._gpus.get(loan.device) or self._gpus.setdefault(loan.device, GPU(loan.device))
        # A setting of cuda.bindings can make 0 mean the thread's own default stream.
        return Stream(gpu, loan.stream or DEFAULT_STREAM)

    def allocate(self, nbytes: int) -> Buffer:
        if (loan := current.loan) is None:
            return _Pooled(self.pool.allocate(max(nbytes, 1)), self)
        owner, address = loan.allocate(max(nbytes, 1))
        return Buffer(address, self, owner)

    def borrow(self, address: int, owner: object) -> Buffer:
        return Buffer(address, self, owner)

    def require_own(self, address: int) -> None:
        ordinal = cuda.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        if number := self._gpus[0].call(
            "locate an array", cuda.cuPointerGetAttribute, ordinal, address
        ):
            raise ValueError(f"the array is on GPU {number}, and `cuda` tensors are on GPU 0")

    def order(self, earlier: int, later: int) -> None:
        if earlier != later:
            Stream(self._gpus[0], later).follow(Stream(self._gpus[0], earlier))

    def constant(self, data: bytes) -> Constant:
        return Constant(data, self)

    def upload(self, buffer: Buffer, offset: int, data: npt.NDArray[np.uint8]) -> None:
        stream, address, doing = self._stream(), buffer.address + offset, "copy to the GPU"
        if data.size <= (_MOST_BY_VALUE_ON_LOAN if current.loan else _MOST_BY_VALUE):
            is_aligned = (address | data.size) % 4 == 0
            fill, size = (cuda.cuMemsetD32Async, 4) if is_aligned else (cuda.cuMemsetD8Async, 1)
            for value, run in groupby(data.view(f"u{size}").tolist()):
                stream.call(doing, fill, address, value, count := len(list(run)))
                address += count * size
        elif not data.any():
            stream.call(doing, cuda.cuMemsetD8Async, address, 0, data.size)
        else:
            stream.refuse_if_captured("it copies an array from the host")
            try:
                stream.call(doing, cuda.cuMemcpyHtoDAsync, address, data.ctypes.data, data.size)
            finally:
                stream.wait()

    def download(self, buffer: Buffer | Constant, offset: int, data: npt.NDArray[np.uint8]) -> None:
        if isinstance(buffer, Constant):
            data[:] = buffer.data[offset : offset + data.size]
            return
        stream, address = self._stream(), buffer.address + offset
        stream.refuse_if_captured(_MUST_WAIT)
        copy = cuda.cuMemcpyDtoHAsync, data.ctypes.data, address, data.size
        try:
            stream.call("copy from the GPU", *copy)
        finally:
            stream.wait()

    def compile(
        self, header: str, source: str, names: Sequence[str], folder: Path | None
    ) -> Mapping[str, Any]:
        return {name: _Kernel(header, source, name, folder) for name in names}

    def enqueue(
        self,
        kernel: Any,
        blocks: int,
        threads: int,
        buffers: Sequence[Buffer | Constant],
        table: npt.NDArray[np.int64],
    ) -> None:
        values = array("q", [buffer.address for buffer in buffers])
        values.frombytes(table[:_NEAR_WORDS].tobytes().ljust(8 * (_NEAR_WORDS + 1), b"\0"))
        if table.size > _NEAR_WORDS:
            whole = self.allocate(table.nbytes)  # and freed after the launch, in the stream's order
            self.upload(whole, 0, table.view(np.uint8))
            values[-1] = whole.address
        first = values.buffer_info()[0]
        addresses = array("Q", range(first, first + 8 * (len(buffers) + 1), 8))  # of each parameter
        stream = self._stream()
        grid, shared_bytes = (blocks, 1, 1, threads, 1, 1), 0
        arguments = *grid, shared_bytes, stream.handle, addresses.buffer_info()[0], 0
        stream.gpu.call(
            f"launch {kernel.name}", cuda.cuLaunchKernel, kernel.function(stream), *arguments
        )
