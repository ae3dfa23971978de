"""What runs when a compiled program reaches a call. It must not use JAX, which waits for it."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from opforge_core import _C
from opforge_core._dtypes import DType, kind_of, read_dtype
from opforge_core._faces.jax.calls import Call, from_text
from opforge_core._faces.jax.traits import models_of, name_of, parameters_of
from opforge_core._faces.steps.blocks import FusedForward
from opforge_core._faces.steps.elementwise import ElementwiseStep
from opforge_core._faces.steps.lengths import Dims
from opforge_core._faces.steps.step import OpStep

Array = npt.NDArray[Any]

X64_ADVICE = 'allow 64 bits with jax.config.update("jax_enable_x64", True)'
_LOG = logging.getLogger("opforge")


def kernel_of(call: Call) -> _C.Kernel | None:
    """The loop that is all there is to the call, if one is."""
    step = call.step
    if call.checks or call.guarded or _narrowed(call):
        return None
    return step.kernel if isinstance(step, ElementwiseStep) else None


def plan(text: str) -> tuple[Any, ...]:
    """As src/xla/routines.c reads it."""
    call = from_text(text)
    return _Routine(call), kernel_of(call), call.boxes


class _Routine:
    """Runs a step on a call's buffers. With groups, it sees each axis of the batch as two."""

    def __init__(self, call: Call) -> None:
        self._call, self._step = call, call.step
        factor = 2 if call.grouped else 1
        self._depth, mapped = factor * call.depth, factor * call.mapped
        self._looped = mapped if call.loops else 0
        boxes = (*call.boxes, *(output.box for output in call.outputs))
        self._boxes = [read_dtype(box) if box else None for box in boxes]
        self._parameters = parameters_of(call.step)
        self._narrowed = _narrowed(call)
        # The step gives a gradient the shape of its input, so each sample and group needs its own.
        is_spread = call.loops or bool(models_of(call.step))
        axes = range(self._depth if is_spread else 0)
        self._apart = [axis for axis in axes if axis < mapped or (call.grouped and axis % 2 == 0)]

    def __call__(self, *buffers: Array) -> None:
        arrays = map(self._without_padding, buffers) if self._call.grouped else buffers
        unboxed = [
            a if box is None else _unboxed(a, box)
            for a, box in zip(arrays, self._boxes, strict=True)
        ]
        inputs, outputs = unboxed[: len(self._call.boxes)], unboxed[len(self._call.boxes) :]
        if self._apart:
            fixed = () if self._looped else self._parameters
            inputs = [
                each if index in fixed else _spread(each, outputs[0].shape, self._apart)
                for index, each in enumerate(inputs)
            ]
        if not self._looped:
            self._run_sample(inputs, outputs)
            return
        for sample in np.ndindex(outputs[0].shape[: self._looped]):
            index = (*sample, ...)
            self._run_sample([each[index] for each in inputs], [each[index] for each in outputs])

    def _without_padding(self, buffer: Array) -> Array:
        """One that the whole batch shares has come with no batch axes."""
        if buffer.ndim < self._call.grouped:
            return buffer.reshape((1,) * self._depth + buffer.shape)
        return buffer.reshape(buffer.shape[self._call.grouped - self._depth :])

    def _run_sample(self, inputs: list[Array], outputs: list[Array]) -> None:
        step, depth, flags = self._step, self._depth - self._looped, None
        if isinstance(step, ElementwiseStep) and not outputs[0].size:
            return
        is_op = isinstance(step, OpStep)
        if self._call.guarded:
            flags = (outputs if is_op else inputs).pop()
        for index in self._parameters:
            inputs[index] = inputs[index][(0,) * depth + (...,)]
        tensors = [_C.from_array(each, "cpu") for each in inputs]
        failed: Any = False
        try:
            self._run_step(tensors, outputs)
        except Exception as error:
            if not self._gives_nan(error, outputs):
                raise
            is_by_block = isinstance(step, FusedForward) and isinstance(error, IndexError)
            failed = _C.to_array(step.bad_blocks(tensors)) if is_by_block else True  # type: ignore[attr-defined]
        if flags is not None and is_op:
            flags[...] = failed
        if failed is True:
            _give_nan(outputs, np.ones([1] * depth, bool))
        elif flags is not None and (failed is not False or not is_op) and flags.any():
            _give_nan(outputs, flags)

    def _gives_nan(self, error: Exception, outputs: Sequence[Array]) -> bool:
        results = outputs[: len(outputs) - self._step.saved]
        has_nan = all(kind_of(result.dtype) in "fc" for result in results)
        if has_nan and isinstance(error, IndexError | np.linalg.LinAlgError):
            return self._call.gives_nan != "never"
        if self._call.gives_nan != "for any error":
            return False
        # Not a warning, which a filter could turn into the exception that this avoids.
        _LOG.error(
            "%s: %s. A program for several devices can't raise, so the results are invalid.",
            type(error).__name__,
            error,
        )
        return True

    def _run_step(self, inputs: Sequence[_C.Tensor], outputs: Sequence[Array]) -> None:
        targets = list(outputs)
        for index in self._narrowed:
            targets[index] = np.empty(outputs[index].shape, self._step.outputs[index])
        try:
            self._step.run(inputs, [_C.from_array(each, "cpu") for each in targets])
        finally:  # if some blocks fail, the others' results stand
            for index in self._narrowed:
                outputs[index][...] = targets[index]
        for index in self._narrowed:
            check_fit(targets[index], outputs[index].dtype, name_of(self._step))


def _unboxed(array: Array, dtype: DType) -> Array:
    if array.shape[-1]:
        return array.view(dtype)[..., 0]
    shape = array.shape[:-1]
    return np.ndarray(shape, dtype, bytes(dtype.itemsize), 0, (0,) * len(shape))


def _spread(array: Array, lengths: Dims, axes: Sequence[int]) -> Array:
    shape = tuple([lengths[axis] if axis in axes else n for axis, n in enumerate(array.shape)])
    return array if shape == array.shape else np.broadcast_to(array, shape)


def _give_nan(outputs: Sequence[Array], flags: Array) -> None:
    """In each block that is flagged, or that is a sum over one."""
    for output in outputs:
        batch = output.shape[: flags.ndim]
        summed = tuple([axis for axis, length in enumerate(batch) if length == 1])
        chosen = np.broadcast_to(flags.any(summed, keepdims=True), batch)
        output[chosen] = _invalid(output.dtype)


def _invalid(dtype: DType) -> float:
    """As jax.numpy.take fills in for an index out of range."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min or np.iinfo(dtype).max
    return True if dtype.kind == "b" else np.nan


def _narrowed(call: Call) -> list[int]:
    """The outputs whose integers JAX keeps in fewer bits."""
    pairs = enumerate(zip(call.step.outputs, call.outputs, strict=False))
    return [
        index
        for index, (own, kept) in pairs
        if own.kind in "iu" and not np.can_cast(own, kept.box or kept.dtype)
    ]


def check_fit(array: Array, dtype: DType, name: str) -> None:
    if not array.size:
        return
    advice = ""
    if (array.dtype.kind, array.itemsize, dtype.itemsize) == (dtype.kind, 8, 4):
        advice = f"; {X64_ADVICE}"
    limits = np.iinfo(dtype)
    for value in (int(array.min()), int(array.max())):
        if not limits.min <= value <= limits.max:
            raise OverflowError(f"{name}: the integer {value} is out of bounds for {dtype}{advice}")
