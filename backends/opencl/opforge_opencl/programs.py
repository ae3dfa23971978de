"""OpenCL C around the kernels that opforge emits, and running it over strided views."""

import math
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from opforge.backends import View
from opforge_codegen.build.registrations import load_registration

registration = load_registration(Path(__file__).with_name("opencl.yaml"))

DType = np.dtype[Any]
_HEADERS = (Path(__file__).with_name("prelude.cl"), Path(registration.__path__[0], "primitives.h"))
_WORK_GROUP = 64
_TYPES = {"b": "uchar", "i": "int{}_t", "u": "uint{}_t", "c": "of_c{}"}


def stored_type(dtype: DType) -> str:
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return _TYPES[dtype.kind].format(8 * dtype.itemsize)


def value_type(dtype: DType) -> str:
    return "bool" if dtype.kind == "b" else stored_type(dtype)


def element(operand: int, dtype: DType, step: str = "0") -> str:
    """The current element of an operand, or one that is `step` bytes further."""
    return f"*(__global {stored_type(dtype)} *)(buffer{operand} + at{operand} + {step})"


def entry(name: str, body: str, views: int) -> str:
    """A kernel that runs `body` once for each element of some views, which have one shape.

    The layout holds the size, the number of axes, each view's offset, and for each axis from the
    last its length and each view's stride. Any `extras` come first, where `body` can read them.
    """

    def each(line: str) -> str:
        return " ".join(line.format(i=i) for i in range(views))

    return f"""
        __kernel void run_{name}({each("__global char *buffer{i},")} __global const long *extras,
                                 long extra_count)
        {{
            __global const long *layout = extras + extra_count;
            long rest = get_global_id(0);
            if (rest >= layout[0])
                return;
            {each("long at{i} = layout[2 + {i}];")}
            __global const long *axis = layout + 2 + {views};
            for (long left = layout[1]; left > 0; left--, axis += 1 + {views}) {{
                const long index = left > 1 ? rest % axis[0] : rest;
                rest = left > 1 ? rest / axis[0] : 0;
                {each("at{i} += index * axis[1 + {i}];")}
            }}
            {body}
        }}"""


class Program:
    """Source with entries, compiled after opforge's primitives."""

    def __init__(self, queue: Any, options: list[str], source: str) -> None:
        text = "\n".join([*(header.read_text("utf-8") for header in _HEADERS), source])
        self._program = cl.Program(queue.context, text).build(options)
        self._queue = queue
        self._kernels: dict[str, tuple[Any, int]] = {}
        self._lock = threading.Lock()  # a kernel object holds its arguments

    def _kernel(self, name: str) -> tuple[Any, int]:
        if name not in self._kernels:
            kernel = cl.Kernel(self._program, f"run_{name}")
            query = cl.kernel_work_group_info.WORK_GROUP_SIZE
            largest = kernel.get_work_group_info(query, self._queue.device)
            self._kernels[name] = kernel, min(_WORK_GROUP, largest)
        return self._kernels[name]

    def run(self, name: str, views: Sequence[View], extras: Sequence[int] = ()) -> None:
        shape, size = views[0].shape, math.prod(views[0].shape)
        if not size:
            return
        layout = [*extras, size, len(shape), *(view.offset for view in views)]
        for axis in reversed(range(len(shape))):
            layout += [shape[axis], *(view.strides[axis] for view in views)]
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        table = cl.Buffer(self._queue.context, flags, hostbuf=np.array(layout, np.int64))
        arguments = [*(view.buffer.memory for view in views), table, np.int64(len(extras))]
        with self._lock:
            kernel, group = self._kernel(name)
            kernel(self._queue, (size + -size % group,), (group,), *arguments)
