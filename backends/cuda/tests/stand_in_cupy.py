"""What the CuPy face uses of CuPy, on the driver alone. It records what it allocates."""

import math
import threading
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


class _Current(threading.local):
    device = stream = 0


_current = _Current()


def _call(function, *arguments):
    return _gpu(_current.device).call("serve the stand-in", function, *arguments)


def _alloc(nbytes):
    allocations.append(int(_call(driver.cuMemAlloc, nbytes)))
    return SimpleNamespace(ptr=allocations[-1])


cuda = SimpleNamespace(
    alloc=_alloc,
    get_current_stream=lambda: SimpleNamespace(ptr=_current.stream),
    runtime=SimpleNamespace(getDevice=lambda: _current.device),
)


@contextmanager
def new_stream(device=0):
    before, _current.device = (_current.device, _current.stream), device
    _current.stream = int(_call(driver.cuStreamCreate, 1))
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
        self.strides = strides or np.empty(shape, dtype).strides
        self.device = SimpleNamespace(id=_current.device)

    def viewed(self, take):
        """`take` makes the same view of an ndarray."""
        model = np.empty(self.shape, self.dtype)
        view = take(model)
        pointer = SimpleNamespace(ptr=self.data.ptr + view.ctypes.data - model.ctypes.data)
        return ndarray(view.shape, view.dtype, pointer, view.strides)

    def set(self, values):
        values = np.array(values, self.dtype, order="C")
        _call(_to_gpu, self.data.ptr, values.ctypes.data, values.nbytes, _current.stream)
        _call(_wait, _current.stream)
        return self

    def get(self):
        values = np.empty(self.shape, self.dtype)
        if values.size:
            _call(_to_host, values.ctypes.data, self.data.ptr, values.nbytes, _current.stream)
        _call(_wait, _current.stream)
        return values


def asarray(values):
    values = np.asarray(values)
    pointer = _alloc(max(math.prod(values.shape), 1) * values.itemsize)
    return ndarray(values.shape, values.dtype, pointer).set(values)


def broadcast_to(array, shape):
    return array.viewed(lambda model: np.broadcast_to(model, shape))


def moveaxis(array, source, destination):
    return array.viewed(lambda model: np.moveaxis(model, source, destination))


def copyto(target, source):
    target.set(source.get())
