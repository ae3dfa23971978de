"""What runs when a compiled program reaches a call. It must not use JAX, which waits for it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import numpy.typing as npt

from opforge_core import _C
from opforge_core._dtypes import DType, kind_of, read_dtype
from opforge_core._faces.jax.calls import Call, from_text
from opforge_core._faces.steps.blocks import FusedForward
from opforge_core._faces.steps.calls import WholeForward
from opforge_core._faces.steps.derivatives import BlockDerivative
from opforge_core._faces.steps.elementwise import ElementwiseStep
from opforge_core._faces.steps.step import BlockStep, Dims, OpStep, Step, bits

Array = npt.NDArray[Any]


def name_of(step: Step) -> str:
    return step.op_name.rpartition(":")[2]


def parameters_of(step: Step) -> Sequence[int]:
    """The inputs that the step takes with no batch."""
    if isinstance(step, BlockStep):
        return [index for index, rank in enumerate(step.ranks) if rank is None]
    return bits(step.parameters)


def has_batch(step: Step) -> bool:
    if isinstance(step, WholeForward) and step.form.has_models:
        return False  # a model has the shape of the whole output
    return not isinstance(step, BlockStep) or step.has_batch


def models_of(step: Step) -> Sequence[int]:
    return step.models if isinstance(step, BlockDerivative) else ()


def kernel_of(call: Call) -> _C.Kernel | None:
    """The loop that is all there is to the call, if one is."""
    step = call.step
    pairs = zip(step.outputs, call.outputs, strict=False)
    if call.checks or any(_may_overflow(own, read_dtype(kept.dtype)) for own, kept in pairs):
        return None
    return step.kernel if isinstance(step, ElementwiseStep) else None


def plan(text: str) -> tuple[Any, ...]:
    """As src/xla/routines.c reads it."""
    call = from_text(text)
    order = memory_order(call, call.groups + call.depth)
    return partial(_run, call), kernel_of(call), bytes(order[::-1]), call.boxes


def memory_order(call: Call, ndim: int) -> Dims:
    """A buffer's axes, the slowest first. Each axis of groups lies beside the one it came from."""
    if not call.groups:
        return tuple(range(ndim))
    padding, end = call.groups - call.depth, call.groups + call.depth
    pairs = zip(range(padding, call.groups), range(call.groups, end), strict=True)
    return (*range(padding), *(axis for pair in pairs for axis in pair), *range(end, ndim))


def _run(call: Call, *buffers: Array) -> None:
    arrays = [_as_it_lies(call, buffer) for buffer in buffers]
    inputs = list(map(_unboxed, arrays, call.boxes))
    outputs = arrays[len(inputs) :]
    depth, mapped = call.depth, call.mapped
    if call.groups:
        depth, mapped = 2 * depth, 2 * mapped
    if models_of(call.step) or call.loops:
        # The step gives a gradient the shape of its input, so each sample and group needs its own.
        apart = [axis < mapped or bool(call.groups and axis % 2 == 0) for axis in range(depth)]
        fixed = () if call.loops else parameters_of(call.step)
        inputs = [
            each if index in fixed else _spread(each, outputs[0].shape, apart)
            for index, each in enumerate(inputs)
        ]
    looped = mapped if call.loops else 0
    for sample in np.ndindex(outputs[0].shape[:looped]) if looped else [()]:
        index = (*sample, ...)
        _run_or_give_nan(
            call, depth - looped, [each[index] for each in inputs], [o[index] for o in outputs]
        )


def _as_it_lies(call: Call, buffer: Array) -> Array:
    """With two axes for each one of the batch, if the call has groups."""
    if not call.groups:
        return buffer
    if buffer.ndim < call.groups:
        return buffer.reshape((1, 1) * call.depth + buffer.shape)
    order = memory_order(call, buffer.ndim)[call.groups - call.depth :]
    return buffer.reshape([buffer.shape[axis] for axis in order])


def _unboxed(array: Array, box: str | None) -> Array:
    if box is None:
        return array
    if array.shape[-1]:
        return array.view(read_dtype(box))[..., 0]
    return np.broadcast_to(np.zeros((), read_dtype(box)), array.shape[:-1])


def _spread(array: Array, lengths: Dims, chosen: Sequence[bool]) -> Array:
    batch = [
        lengths[axis] if is_chosen else array.shape[axis] for axis, is_chosen in enumerate(chosen)
    ]
    shape = (*batch, *array.shape[len(batch) :])
    return array if shape == array.shape else np.broadcast_to(array, shape)


def _run_or_give_nan(call: Call, depth: int, inputs: list[Array], outputs: list[Array]) -> None:
    step = call.step
    is_forward = isinstance(step, OpStep)
    flags = (outputs if is_forward else inputs).pop() if call.guarded else None
    if is_forward and flags is not None:
        flags[...] = False
    if isinstance(step, ElementwiseStep) and not outputs[0].size:
        return
    for index in parameters_of(step):
        inputs[index] = inputs[index][(0,) * depth + (...,)]
    tensors = [_C.from_array(each, "cpu") for each in inputs]
    try:
        _run_step(call, tensors, outputs)
    except Exception as error:
        is_bad_data = isinstance(error, IndexError | np.linalg.LinAlgError)
        results = outputs[: len(outputs) - step.saved]
        allowed = ["for any error", "for bad data" if is_bad_data else None]
        if call.gives_nan not in allowed or any(kind_of(r.dtype) not in "fc" for r in results):
            raise
        if flags is None or not isinstance(step, FusedForward) or not isinstance(error, IndexError):
            _give_nan(outputs, np.ones([1] * depth, bool))
            return
        flags[...] = _C.to_array(step.bad_blocks(tensors))
    if flags is not None and flags.any():
        _give_nan(outputs, flags)


def _give_nan(outputs: Sequence[Array], flags: Array) -> None:
    """In each block that is flagged, or that is a sum over one."""
    for output in outputs:
        batch = output.shape[: flags.ndim]
        summed = tuple([axis for axis, length in enumerate(batch) if length == 1])
        chosen = np.broadcast_to(flags.any(summed, keepdims=True), batch)
        output[chosen] = np.nan if kind_of(output.dtype) in "fc" else 0


def _run_step(call: Call, inputs: Sequence[_C.Tensor], outputs: Sequence[Array]) -> None:
    step = call.step
    targets = [
        np.empty(output.shape, dtype) if _may_overflow(dtype, output.dtype) else output
        for output, dtype in zip(outputs, step.outputs, strict=True)
    ]
    step.run(inputs, [_C.from_array(each, "cpu") for each in targets])
    for output, target in zip(outputs, targets, strict=True):
        if target is not output:
            check_fit(target, output.dtype, name_of(step))
            output[...] = target


def _may_overflow(source: DType, target: DType) -> bool:
    return source.kind in "iu" and not np.can_cast(source, target)


def check_fit(array: Array, dtype: DType, name: str) -> None:
    advice = ""
    if (array.dtype.kind, array.itemsize, dtype.itemsize) == (dtype.kind, 8, 4):
        advice = '; allow 64 bits with jax.config.update("jax_enable_x64", True)'
    limits = np.iinfo(dtype)
    for value in (int(array.min()), int(array.max())) if array.size else ():
        if not limits.min <= value <= limits.max:
            raise OverflowError(f"{name}: the integer {value} is out of bounds for {dtype}{advice}")
