"""Tensors in a plug-in's memory: moving them, copying them and running kernels on them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import numpy.typing as npt

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._devices.interface import Kernel, Library, View
from opforge_core._devices.libraries import name_of
from opforge_core._devices.loans import current
from opforge_core._devices.registry import loaded
from opforge_core._dtypes import working_dtype
from opforge_core._tensor import layouts

Array = npt.NDArray[Any]
_MOST_UPLOADED_ZEROS = 4096  # more are copies of one


def view_of(tensor: Tensor) -> View:
    return View(tensor._storage.owner, tensor._offset, tensor.shape, tensor.strides, tensor.dtype)


def allocate_buffer(device: str, nbytes: int) -> Any:
    given, current.next_buffer = current.next_buffer, None
    return loaded[device].backend.allocate(nbytes) if given is None else given


def tensor_over(buffer: Any, count: int, dtype: np.dtype[Any], device: str) -> Tensor:
    """The first elements of a buffer that exists already."""
    current.next_buffer = buffer
    try:
        return _C.empty((count,), dtype, device)
    finally:
        current.next_buffer = None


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
    if tensor.size > _MOST_UPLOADED_ZEROS and tensor.dtype in loaded[tensor.device].dtypes:
        copy_on_plugin(tensor, upload_to_plugin(np.zeros((), tensor.dtype), tensor.device))
    else:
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

    name = f"{name_of(source.dtype)}_to_{name_of(target.dtype)}"
    _run(_kernel(plugin.casts, name, on_arrays), (source, target))


def _kernel(library: Library, name: str, on_arrays: Callable[..., Any]) -> Kernel:
    return Kernel(name, *library.signatures[name], library, on_arrays)


def _on_cpu(kernel: _C.Kernel, *arrays: Array) -> Array | tuple[Array, ...]:
    results = [_C.empty(arrays[0].shape, dtype, "cpu") for dtype in kernel.dtypes[kernel.inputs :]]
    kernel(*(_C.from_array(array, "cpu") for array in arrays), *results)
    return tuple(map(_C.to_array, results)) if results[1:] else _C.to_array(results[0])


def launch_on_plugin(kernel: _C.Kernel, operands: Sequence[Tensor]) -> None:
    device, inputs = operands[0].device, kernel.inputs
    plugin = loaded[device]

    def fits(given: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
        """The GPU schedule converts half precision as it loads and stores."""
        is_converted = plugin.schedule and given in plugin.dtypes
        return (working_dtype(given) if is_converted else given) == wanted

    fitting = [
        tensor if fits(tensor.dtype, dtype) else _C.empty(tensor.shape, dtype, device)
        for tensor, dtype in zip(operands, kernel.dtypes, strict=True)
    ]
    for converted, tensor in zip(fitting[:inputs], operands, strict=False):
        _C.copy_into(converted, tensor)
    on_arrays = partial(_on_cpu, kernel) if plugin.schedule else kernel.function
    _run(_kernel(*plugin.find(kernel), on_arrays), fitting)
    for converted, tensor in zip(fitting[inputs:], operands[inputs:], strict=True):
        _C.copy_into(tensor, converted)


def spread_view(tensor: Tensor, shape: tuple[int, ...]) -> View:
    return view_of(tensor if tensor.shape == shape else layouts.broadcast(tensor, shape))


def _run(kernel: Kernel, operands: Sequence[Tensor]) -> None:
    """With the operands broadcast, and with axes merged where all of them step evenly."""
    shape, plugin = operands[-1].shape, loaded[operands[-1].device]
    if plugin.schedule:  # which merges them itself
        plugin.backend.launch(kernel, [spread_view(tensor, shape or (1,)) for tensor in operands])
        return
    strides = [spread_view(tensor, shape).strides for tensor in operands]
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
    plugin.backend.launch(kernel, views)
