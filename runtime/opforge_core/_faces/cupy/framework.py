"""CuPy, as the faces' common layer sees a framework."""

from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from opforge_core._devices.cuda_memory import Memory
from opforge_core._devices.loans import Loan
from opforge_core._dtypes import DType, casts_same_kind, converted, kind_of, read_dtype
from opforge_core._faces import on_cuda
from opforge_core._faces.framework import Framework
from opforge_core._faces.steps.lengths import Dims
from opforge_core._faces.steps.step import Step


class _Number(np.ndarray[Any, Any]):
    """It stays on the host, and goes to the GPU by value. A user's ndarray is refused."""


class Cupy(Framework):
    """For one call of an op."""

    tensor_name = "cupy.ndarray"

    def __init__(self, name: str, out: Any = None) -> None:
        self._name = name
        self._outs = () if out is None else out if isinstance(out, tuple) else (out,)
        for each in self._outs:
            if not isinstance(each, cupy.ndarray):
                raise TypeError(f"{name}: out must be a cupy.ndarray, not {type(each).__name__}")
            if any(n > 1 and not step for n, step in zip(each.shape, each.strides, strict=True)):
                raise ValueError(f"{name}: out overlaps itself")
        self._offered = self._outs  # for the step to write straight into

    def dtype_of(self, value: Any) -> DType | None:
        return read_dtype(value.dtype) if isinstance(value, cupy.ndarray | _Number) else None

    def setting(self, item: Any, role: str) -> Any:
        if role == "device" and item is not None:
            raise TypeError(f"{self._name}: takes no device under CuPy; use cupy.cuda.Device")
        return item.get() if isinstance(item, cupy.ndarray) else item

    def number(self, value: Any, dtype: DType, compares: bool = False) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if kind_of(dtype) in "fc":
            is_wide = type(value) is int and value.bit_length() > 63
            return converted(np.array(float(value) if is_wide else value), dtype).view(_Number)
        if dtype.kind in "iu" and not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
            if not (compares and -(2**63) <= value < 2**64):
                raise OverflowError(f"Python integer {value} is out of bounds for {dtype}")
            dtype = np.dtype(np.int64 if value < 2**63 else np.uint64)
        return np.array(value, dtype).view(_Number)

    def expanded(self, tensor: Any, shape: Dims) -> Any:
        if isinstance(tensor, _Number):
            return np.broadcast_to(tensor, shape, subok=True)
        return cupy.broadcast_to(tensor, shape)

    def moved(self, tensor: Any, source: int, destination: int) -> Any:
        self._offered = ()  # a result's axis is moved too
        return (np if isinstance(tensor, _Number) else cupy).moveaxis(tensor, source, destination)

    def apply(self, step: Step, inputs: Sequence[Any]) -> Sequence[Any]:
        device = cupy.cuda.runtime.getDevice()
        loan = Loan(device, cupy.cuda.get_current_stream().ptr, _allocate)
        given = [self._input(each, device) for each in inputs]
        targets = [self._memory(each, device) for each in self._offered]
        if targets and on_cuda.can_fill(step, given, targets):
            shapes = step.shapes([each.shape for each in given])
            if shapes[: len(targets)] == [each.shape for each in targets]:
                on_cuda.run(step, loan, given, targets)
                return self._offered
        results = on_cuda.compute(step, loan, given)
        return [cupy.ndarray(shape, dtype, pointer) for pointer, shape, dtype in results]

    def _input(self, array: Any, device: int) -> on_cuda.Input:
        return np.asarray(array) if isinstance(array, _Number) else self._memory(array, device)

    def _memory(self, array: Any, device: int) -> Memory:
        if array.device.id != device:
            raise ValueError(
                f"{self._name}: an array is on GPU {array.device.id}, but the current one is "
                f"{device}; call it within `with array.device:`"
            )
        return Memory(array.data.ptr, array.shape, array.strides, read_dtype(array.dtype))

    def write(self, results: Sequence[Any]) -> tuple[Any, ...]:
        """Everything that can refuse comes before the first write."""
        outs, name = self._outs, self._name
        if len(outs) != len(results):
            raise TypeError(f"{name}: out must be {len(results)} cupy.ndarray(s)")
        for target, result in zip(outs, results, strict=True):
            if target.shape != result.shape:
                raise ValueError(f"{name}: out has shape {target.shape}, not {result.shape}")
            if not casts_same_kind(read_dtype(result.dtype), read_dtype(target.dtype)):
                raise TypeError(f"{name}: cannot write {result.dtype} into out of {target.dtype}")
        for target, result in zip(outs, results, strict=True):
            if result is not target:
                cupy.copyto(target, result, "unsafe")
        return tuple(outs)


def _allocate(nbytes: int) -> tuple[Any, int]:
    pointer = cupy.cuda.alloc(nbytes)
    return pointer, pointer.ptr
