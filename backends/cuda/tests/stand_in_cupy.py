"""What the CuPy face uses of CuPy, on the driver alone. It records what it allocates."""

import threading
import weakref
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace

import numpy as np
from cuda.bindings import driver

from opforge_cuda.driver import GPU

_gpu = cache(GPU)
_wait = driver.cuStreamSynchronize  # kept, since the tests take these away from opforge
_to_gpu, _to_host = driver.cuMemcpyHtoDAsync, driver.cuMemcpyDtoHAsync
allocations = []
pointers = weakref.WeakSet()  # those that are still held


class _Current(threading.local):
    device = stream = 0


_current = _Current()


def _call(function, *arguments):
    return _gpu(_current.device).call("serve the stand-in", function, *arguments)


class MemoryPointer:
    def __init__(self, ptr):
        self.ptr = ptr


def _alloc(nbytes):
    allocations.append(int(_call(driver.cuMemAlloc, nbytes)))
    pointers.add(pointer := MemoryPointer(allocations[-1]))
    return pointer


cuda = SimpleNamespace(
    alloc=_alloc,
    get_current_stream=lambda: SimpleNamespace(ptr=_current.stream),
    runtime=SimpleNamespace(getDevice=lambda: _current.device),
)


@contextmanager
def new_stream(device=0, handle=None):
    before, _current.device = (_current.device, _current.stream), device
    _current.stream = handle or int(_call(driver.cuStreamCreate, 1))
    try:
        yield
    finally:
        _current.device, _current.stream = before


def captured(function):
    """Its result, and a function that replays its work."""
    mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL
    _call(driver.cuStreamBeginCapture, _current.stream, mode)
    try:
        result = function()
    finally:
        graph = _call(driver.cuStreamEndCapture, _current.stream)
    executable = _call(driver.cuGraphInstantiate, graph, 0)
    return result, lambda: _call(driver.cuGraphLaunch, executable, _current.stream)


class ndarray:
    def __init__(self, shape, dtype, memptr, strides=None):
        self.shape, self.dtype, self.data, self.ndim = shape, np.dtype(dtype), memptr, len(shape)
        self.strides, self.size = strides or np.empty(shape, dtype).strides, int(np.prod(shape))
        self.device = SimpleNamespace(id=_current.device)

    @property
    def __cuda_array_interface__(self):
        layout = {"shape": self.shape, "typestr": self.dtype.str, "strides": self.strides}
        return layout | {
            "version": 3,
            "data": (self.data.ptr, False),
            "stream": _current.stream or 1,
        }

    def _mirror(self):
        """Host bytes for all that it reaches over, the address of the first, and it among them."""
        reaches = [
            (n - 1) * step * bool(self.size)
            for n, step in zip(self.shape, self.strides, strict=True)
        ]
        below = -sum(min(each, 0) for each in reaches)
        span = np.empty(sum(map(abs, reaches)) + self.dtype.itemsize, np.uint8)
        mirror = np.ndarray(self.shape, self.dtype, span, below, self.strides)
        return span, self.data.ptr - below, mirror

    def viewed(self, take):
        """`take` makes the same view of an ndarray, or else a copy."""
        model = self._mirror()[2]
        if (view := take(model)).size and not np.may_share_memory(view, model):
            return asarray(take(self.get()))
        pointer = MemoryPointer(self.data.ptr + view.ctypes.data - model.ctypes.data)
        return ndarray(view.shape, view.dtype, pointer, view.strides)

    def __getitem__(self, key):
        key = key if isinstance(key, tuple) else (key,)
        return self.viewed(lambda model: model[key if ... in key else (*key, ...)])

    def reshape(self, shape):
        return self.viewed(lambda model: model.reshape(shape))

    def transpose(self, axes):
        return self.viewed(lambda model: model.transpose(axes))

    def diagonal(self, offset, axis1, axis2):
        return self.viewed(lambda model: model.diagonal(offset, axis1, axis2))

    def copy(self):
        return asarray(self.get())

    def _read(self):
        span, start, mirror = self._mirror()
        if self.size:
            _call(_to_host, span.ctypes.data, start, span.size, _current.stream)
        _call(_wait, _current.stream)
        return span, start, mirror

    def set(self, values):
        span, start, mirror = self._read()
        mirror[...] = values
        if self.size:
            _call(_to_gpu, start, span.ctypes.data, span.size, _current.stream)
        _call(_wait, _current.stream)
        return self

    def get(self):
        return self._read()[2].copy()


def empty(shape, dtype):
    model = np.empty(shape, dtype)
    return ndarray(model.shape, dtype, _alloc(max(model.nbytes, 1)))


def asarray(values):
    if interface := getattr(values, "__cuda_array_interface__", None):
        pointer = MemoryPointer(interface["data"][0])
        return ndarray(interface["shape"], interface["typestr"], pointer, interface["strides"])
    return empty(np.shape(values), np.asarray(values).dtype).set(values)


def broadcast_to(array, shape):
    return array.viewed(lambda model: np.broadcast_to(model, shape))


def moveaxis(array, source, destination):
    return array.viewed(lambda model: np.moveaxis(model, source, destination))


def copyto(target, source, casting="same_kind"):
    target.set(source.get().astype(target.dtype, casting=casting))
