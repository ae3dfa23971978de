"""Memory on an OpenCL device, and compiling and starting kernels on it."""

import os
import threading
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyopencl as cl

from opforge.backends import GPUBackend
from opforge_codegen.build.registrations import load_registration

registration = load_registration(Path(__file__).with_name("opencl.yaml"))

_THREADS = 64  # which any GPU allows, however many registers a kernel needs


class Buffer(NamedTuple):
    memory: Any
    backend: "OpenCLBackend"


def _choose_device() -> Any:
    """As PYOPENCL_CTX says, or else the first GPU, or else the first device."""
    if "PYOPENCL_CTX" in os.environ:
        return cl.create_some_context(interactive=False).devices[0]
    try:
        devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    except cl.Error:
        devices = []
    if not devices:
        raise RuntimeError("no OpenCL device was found; install a driver, such as pocl-opencl-icd")
    return min(devices, key=lambda device: not device.type & cl.device_type.GPU)


class OpenCLBackend(GPUBackend):
    registration = registration
    dlpack_device = (4, 0)  # kDLOpenCL
    prelude = Path(__file__).with_name("prelude.cl").read_text("utf-8")
    compiles_together = True

    def __init__(self) -> None:
        device = _choose_device()
        self._context = cl.Context([device])  # on Intel's runtime, a queue doesn't keep it alive
        self._queue = cl.CommandQueue(self._context)
        self._process = os.getpid()
        self._lock = threading.Lock()  # a kernel object holds its arguments
        self.threads = min(_THREADS, 1 << device.max_work_group_size.bit_length() - 1)
        # A CPU gains nothing, and PoCL can take minutes to compile the barriers.
        self.shares_blocks = not device.type & cl.device_type.CPU
        self._has_double = bool(device.double_fp_config) and not os.environ.get(
            "OPFORGE_OPENCL_NO_DOUBLE"
        )
        self._options = ["-w", "-DOF_NO_ARRAY_PRIMITIVES"]
        if self._has_double:
            self._options.append("-DOF_HAS_DOUBLE")
        if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            self._options.append("-cl-fp32-correctly-rounded-divide-sqrt")

    @property
    def queue(self) -> Any:
        if os.getpid() != self._process:  # the driver's threads are gone, and a call would hang
            raise RuntimeError("OpenCL doesn't survive a fork; start the process with 'spawn'")
        return self._queue

    def lacking_dtypes(self) -> Collection[str]:
        return () if self._has_double else ("float64", "complex128")

    def allocate(self, nbytes: int) -> Buffer:
        if nbytes > self.queue.device.max_mem_alloc_size:
            raise MemoryError(f"cannot allocate {nbytes} bytes for a tensor on opencl")
        return Buffer(cl.Buffer(self.queue.context, cl.mem_flags.READ_WRITE, max(nbytes, 1)), self)

    def upload(self, buffer: Buffer, offset: int, data: npt.NDArray[np.uint8]) -> None:
        cl.enqueue_copy(self.queue, buffer.memory, data, dst_offset=offset)

    def download(self, buffer: Buffer, offset: int, data: npt.NDArray[np.uint8]) -> None:
        cl.enqueue_copy(self.queue, data, buffer.memory, src_offset=offset)

    def compile(
        self, header: str, source: str, names: Sequence[str], folder: Path | None
    ) -> Mapping[str, Any]:
        program = cl.Program(self.queue.context, f"{header}\n{source}").build(self._options)
        return {name: cl.Kernel(program, name) for name in names}

    def enqueue(
        self,
        kernel: Any,
        blocks: int,
        threads: int,
        buffers: Sequence[Buffer],
        table: npt.NDArray[np.int64],
    ) -> None:
        queue, flags = self.queue, cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        words = cl.Buffer(queue.context, flags, hostbuf=table)
        with self._lock:
            for place, memory in enumerate([*(buffer.memory for buffer in buffers), words]):
                kernel.set_arg(place, memory)
            cl.enqueue_nd_range_kernel(queue, kernel, (blocks * threads,), (threads,))
