"""Tensors in a plug-in's memory: moving them, copying them and running kernels on them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._devices.interface import Kernel, View
from opforge_core._devices.registry import loaded
from opforge_core._tensor import layouts

Array = npt.NDArray[Any]


def view_of(tensor: Tensor) -> View:
    return View(tensor._storage.owner, tensor._offset, tensor.shape, tensor.strides, tensor.dtype)


def allocate_buffer(device: str, nbytes: int) -> Any:
    return loaded[device].backend.allocate(nbytes)


def write(target: Tensor, values: Array) -> None:
    """Counts no write, and records no history."""
    if not target.size:
        return
    if target._contiguous:
        start, data = target._offset, np.ascontiguousarray(values).reshape(-1).view(np.uint8)
    else:
        start, data, elements = _span(target)
        elements[...] = values
    loaded[target.device].backend.upload(target._storage.owner, start, data)


def _span(tensor: Tensor) -> tuple[int, Array, Array]:
    """A copy of all the bytes that the tensor reaches over: where they start, they, and it."""
    reaches = [(n - 1) * stride for n, stride in zip(tensor.shape, tensor.strides, strict=True)]
    below = -sum(reach for reach in reaches if reach < 0)
    data = np.empty(sum(map(abs, reaches)) + tensor.dtype.itemsize, np.uint8)
    loaded[tensor.device].backend.download(tensor._storage.owner, tensor._offset - below, data)
    elements = np.ndarray(tensor.shape, tensor.dtype, data.data, below, tensor.strides)
    return tensor._offset - below, data, elements


def upload_to_plugin(array: Array, device: str) -> Tensor:
    tensor = _C.empty(array.shape, array.dtype, device)
    write(tensor, array.astype(tensor.dtype, copy=False))
    return tensor


def download_from_plugin(tensor: Tensor) -> Array:
    """A copy. It is read-only, so that a write meant for the tensor is an error."""
    array = _span(tensor)[2] if tensor.size else np.empty(tensor.shape, tensor.dtype)
    array.flags.writeable = False
    return array


def clear_on_plugin(tensor: Tensor) -> None:
    write(tensor, np.zeros(tensor.shape, tensor.dtype))


def _cast_on_host(array: Array, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    return _C.to_array(_C.copy_into(_C.empty(shape, dtype, "cpu"), _C.from_array(array, "cpu")))


def copy_on_plugin(target: Tensor, source: Tensor) -> None:
    plugin, dtypes = loaded[target.device], (source.dtype, target.dtype)
    if not plugin.dtypes.issuperset(dtypes):  # it can hold them, but not compute
        write(target, _cast_on_host(download_from_plugin(source), target.shape, target.dtype))
        return

    def on_arrays(array: Array) -> Array:
        return _cast_on_host(array, array.shape, dtypes[1])

    name = f"{source.dtype.name}_to_{target.dtype.name}"
    _run(plugin.kernel("__casts", name, on_arrays), (source, target))


def launch_on_plugin(kernel: _C.Kernel, operands: Sequence[Tensor]) -> None:
    function, device, inputs = kernel.function, operands[0].device, kernel.inputs
    op, name = function.__module__.rpartition(".")[2], function.__name__.removeprefix("_")
    fitting = [
        tensor if tensor.dtype == dtype else _C.empty(tensor.shape, dtype, device)
        for tensor, dtype in zip(operands, kernel.dtypes, strict=True)
    ]
    for converted, tensor in zip(fitting[:inputs], operands, strict=False):
        _C.copy_into(converted, tensor)
    _run(loaded[device].kernel(op, name, function), fitting)
    for converted, tensor in zip(fitting[inputs:], operands[inputs:], strict=True):
        _C.copy_into(tensor, converted)


def _run(kernel: Kernel, operands: Sequence[Tensor]) -> None:
    """With the operands broadcast, and with axes merged where all of them step evenly."""
    shape = operands[-1].shape
    strides = [(t if t.shape == shape else layouts.broadcast(t, shape)).strides for t in operands]
    axes: list[tuple[int, tuple[int, ...]]] = []
    for length, steps in zip(shape, zip(*strides, strict=True), strict=True):
        if axes and axes[-1][1] == tuple(step * length for step in steps):
            axes[-1] = axes[-1][0] * length, steps
        elif length != 1:
            axes.append((length, steps))
    lengths, by_axis = zip(*(axes or [(1, (0,) * len(operands))]), strict=True)
    views = [
        View(tensor._storage.owner, tensor._offset, lengths, own, tensor.dtype)
        for tensor, own in zip(operands, zip(*by_axis, strict=True), strict=True)
    ]
    loaded[operands[-1].device].backend.launch(kernel, views)
