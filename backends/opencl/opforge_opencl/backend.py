"""Memory on an OpenCL device, and elementwise kernels on it."""

import os
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import numpy.typing as npt
import pyopencl as cl

from opforge.backends import Backend, Kernel, Library, View
from opforge_opencl.programs import DType, Program, element, entry, registration, value_type

T = TypeVar("T", bound=Hashable)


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


class OpenCLBackend(Backend):
    registration = registration
    dlpack_device = (4, 0)  # kDLOpenCL

    def __init__(self) -> None:
        device = _choose_device()
        self._context = cl.Context([device])  # on Intel's runtime, a queue doesn't keep it alive
        self._queue = cl.CommandQueue(self._context)
        self._process = os.getpid()
        self._programs: dict[Hashable, Program] = {}
        self._has_double = bool(device.double_fp_config) and not os.environ.get(
            "OPFORGE_OPENCL_NO_DOUBLE"
        )
        self._options = ["-w", "-DOF_NO_ARRAY_PRIMITIVES", *["-DOF_HAS_DOUBLE"] * self._has_double]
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

    def program(self, key: T, source: Callable[[T], str]) -> Program:
        """Built at first use."""
        queue = self.queue
        if (source, key) not in self._programs:
            self._programs[source, key] = Program(queue, self._options, source(key))
        return self._programs[source, key]

    def launch(self, kernel: Kernel, views: Sequence[View]) -> None:
        self.program(kernel.library, _source).run(kernel.name, views)


def _source(library: Library) -> str:
    entries = (_entry(name, *signature) for name, signature in library.signatures.items())
    return "\n".join([library.source, *entries])


def _entry(name: str, inputs: Sequence[DType], outputs: Sequence[DType]) -> str:
    results = dict(enumerate(outputs, len(inputs)))
    arguments = [element(i, dtype) for i, dtype in enumerate(inputs)]
    lines = [f"{value_type(dtype)} value{i};" for i, dtype in results.items()]
    lines.append(f"of_element_{name}({', '.join([*arguments, *(f'&value{i}' for i in results)])});")
    lines += [f"{element(i, dtype)} = value{i};" for i, dtype in results.items()]
    return entry(name, " ".join(lines), len(inputs) + len(outputs))
