"""Running the generated Python kernels: the `numpy` device, and `cpu` in a pack without C."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._devices.creation import asarray
from opforge_core._dtypes import converted, is_foreign
from opforge_core._numerics.primitives import kernel_input
from opforge_core._tables import Signature
from opforge_core._tensor import layouts

_MOST_BROADCAST_DIMS = 32  # that some of NumPy's functions take, although arrays may have 64


def array_as(tensor: Tensor, dtype: np.dtype[Any]) -> npt.NDArray[Any]:
    """The runtime's own casts, which are defined for NaN, so that all devices agree."""
    if tensor.dtype != dtype:
        tensor = _C.copy_into(_C.empty(tensor.shape, dtype, tensor.device), tensor)
    return _C.to_array(tensor)


def _squeezed(arrays: list[npt.NDArray[Any]], shape: tuple[int, ...]) -> list[npt.NDArray[Any]]:
    """Views without the axes where `shape`, which they broadcast to, has length 1."""
    ones = [axis for axis in range(-len(shape), 0) if shape[axis] == 1]
    return [array.squeeze(tuple(axis for axis in ones if axis >= -array.ndim)) for array in arrays]


def store(output: npt.NDArray[Any], result: Any) -> None:
    """Where a half-precision result is rounded."""
    if is_foreign(output.dtype):
        result = converted(np.asarray(result), output.dtype)
    np.copyto(output, result, casting="unsafe")


def run_python_kernel(kernel: _C.Kernel, operands: tuple[Tensor, ...]) -> None:
    inputs = list(map(array_as, operands[: kernel.inputs], kernel.dtypes))
    outputs = list(map(_C.to_array, operands[kernel.inputs :]))
    if outputs[0].ndim > _MOST_BROADCAST_DIMS:
        inputs, outputs = _squeezed(inputs, outputs[0].shape), _squeezed(outputs, outputs[0].shape)
    with np.errstate(all="ignore"):
        results = kernel.function(*map(kernel_input, inputs))
        # Copies first: a result may be an input, which an earlier output may overwrite.
        results = [np.array(result) for result in results] if outputs[1:] else [results]
        for output, result in zip(outputs, results, strict=True):
            store(output, result)


def element_states(
    element: Callable[..., None] | None, inputs: tuple[Tensor, ...], states: list[Tensor]
) -> None:
    if element:
        element(*inputs, *states)
    else:
        for state, tensor in zip(states, inputs, strict=True):
            _C.copy_into(state, tensor)


def positions(shape: tuple[int, ...], axes_mask: int, device: str) -> Tensor:
    """Each element's index, in C order, along the axes whose bit is set."""
    lengths = tuple(length if axes_mask >> axis & 1 else 1 for axis, length in enumerate(shape))
    if device == "meta":
        return _C.empty(lengths, np.int64, device)
    return asarray(np.arange(math.prod(lengths), dtype=np.int64).reshape(lengths), device=device)


def reduce_by_halves(
    signature: Signature,
    inputs: tuple[Tensor, ...],
    shape: tuple[int, ...],
    axes_mask: int,
    results: tuple[Tensor, ...],
) -> None:
    element, combine = signature.kernels[:2]
    assert combine is not None
    states = [_C.empty(shape, result.dtype, result.device) for result in results]
    if element and element.inputs > len(inputs):
        inputs = (*inputs, positions(shape, axes_mask, states[0].device))
    element_states(element, inputs, states)
    for axis in (axis for axis in range(len(shape)) if axes_mask >> axis & 1):
        while (length := states[0].shape[axis]) > 1:
            kept = (length + 1) // 2
            lower = [layouts.along(state, axis, slice(length - kept)) for state in states]
            upper = [layouts.along(state, axis, slice(kept, None)) for state in states]
            combine(*lower, *upper, *lower)
            states = [layouts.along(state, axis, slice(kept)) for state in states]
    for result, state in zip(results, states, strict=True):
        _C.copy_into(result, layouts.reshape(state, result.shape, None))
