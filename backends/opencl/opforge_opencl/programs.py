"""OpenCL C around the kernels that opforge emits, and running it over strided views."""

import math
import threading
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import numpy as np
import pyopencl as cl

from opforge.backends import View

DType = np.dtype[Any]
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


class Program:
    """Runs `body` once for each element of some views, which have one shape.

    The layout holds the size, the number of axes, each view's offset, and for each axis from the
    last its length and each view's stride. Any `extras` come first, where `body` can read them.
    """

    def __init__(
        self, queue: Any, options: list[str], functions: str, body: str, views: int
    ) -> None:
        def each(line: str) -> str:
            return " ".join(line.format(i=i) for i in range(views))

        source = f"""
            __kernel void run({each("__global char *buffer{i},")} __global const long *extras,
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
        package = files("opforge_opencl")
        headers = (package / "prelude.cl", package / "registration" / "primitives.h")
        text = "\n".join([*(header.read_text("utf-8") for header in headers), functions, source])
        self._kernel = cl.Kernel(cl.Program(queue.context, text).build(options), "run")
        self._queue = queue
        largest = cl.kernel_work_group_info.WORK_GROUP_SIZE
        self._group = min(_WORK_GROUP, self._kernel.get_work_group_info(largest, queue.device))
        self._lock = threading.Lock()  # a kernel object holds its arguments

    def run(self, views: Sequence[View], extras: Sequence[int] = ()) -> None:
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
            self._kernel(self._queue, (size + -size % self._group,), (self._group,), *arguments)
