"""Memory on an NVIDIA GPU, and loading and starting kernels on it."""

import sys
from array import array
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from cuda.bindings import driver as cuda

from opforge.backends import GPUBackend
from opforge_codegen.build.registrations import load_registration
from opforge_cuda import compiler
from opforge_cuda.driver import GPU, CUDAError

registration = load_registration(Path(__file__).with_name("cuda.yaml"))

_NEAR_WORDS = 127  # as in prelude.cuh
_LARGEST_NUMBER = 16  # bytes


class Buffer:
    __slots__ = ("address", "backend")

    def __init__(self, address: int, backend: "CUDABackend") -> None:
        self.address, self.backend = address, backend

    def __del__(self) -> None:
        if sys and not sys.is_finalizing():
            self.backend.gpu.free(self.address)


class CUDABackend(GPUBackend):
    registration = registration
    dlpack_device = (2, 0)  # kDLCUDA
    prelude = compiler.PRELUDE

    def __init__(self) -> None:
        self.gpu = GPU()
        major, minor = self.gpu.capability
        # A cubin also runs on the later GPUs of its major version.
        self._runnable = [f"sm_{major}{older}" for older in range(minor, -1, -1)]
        known = compiler.architectures()
        if not (usable := [each for each in self._runnable if each in known]):
            raise CUDAError(
                f"this GPU is {self._runnable[0]}, and the installed NVRTC compiles only for "
                f"{', '.join(known)}"
            )
        self.architecture = usable[0]

    def allocate(self, nbytes: int) -> Buffer:
        return Buffer(self.gpu.allocate(max(nbytes, 1)), self)

    def upload(self, buffer: Buffer, offset: int, data: npt.NDArray[np.uint8]) -> None:
        gpu, address = self.gpu, buffer.address + offset
        if data.size > _LARGEST_NUMBER:
            copy = cuda.cuMemcpyHtoDAsync, address, data.ctypes.data, data.size, gpu.stream
            try:
                gpu.call("copy to the GPU", *copy)
            finally:
                gpu.wait()
            return
        # A number goes by value, so that `x * 2` needn't wait for the GPU.
        is_aligned = (address | data.size) % 4 == 0
        fill, size = (cuda.cuMemsetD32Async, 4) if is_aligned else (cuda.cuMemsetD8Async, 1)
        for i, value in enumerate(data.view(f"u{size}").tolist()):
            gpu.call("copy to the GPU", fill, address + i * size, value, 1, gpu.stream)

    def download(self, buffer: Buffer, offset: int, data: npt.NDArray[np.uint8]) -> None:
        gpu, address = self.gpu, buffer.address + offset
        copy = cuda.cuMemcpyDtoHAsync, data.ctypes.data, address, data.size, gpu.stream
        try:
            gpu.call("copy from the GPU", *copy)
        finally:
            gpu.wait()

    def compile(
        self, header: str, source: str, names: Sequence[str], folder: Path | None
    ) -> Mapping[str, Any]:
        (name,) = names
        built = (compiler.cubin_path(folder, name, each) for each in self._runnable if folder)
        cubin = next(filter(None, map(compiler.read_cubin, built)), None)
        cubin = cubin or compiler.cached_cubin(header, source, name, self.architecture)
        module = self.gpu.call(f"load {name}", cuda.cuModuleLoadData, cubin)
        function = self.gpu.call(f"load {name}", cuda.cuModuleGetFunction, module, name.encode())
        return {name: (f"launch {name}", function)}

    def enqueue(
        self,
        kernel: Any,
        blocks: int,
        threads: int,
        buffers: Sequence[Buffer],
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
        doing, function = kernel
        grid, shared_bytes = (blocks, 1, 1, threads, 1, 1), 0
        arguments = *grid, shared_bytes, self.gpu.stream, addresses.buffer_info()[0], 0
        self.gpu.call(doing, cuda.cuLaunchKernel, function, *arguments)
