"""JAX, as the faces' common layer sees a framework."""

import warnings
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from opforge_core import _C
from opforge_core._dtypes import DType, converted, kind_of, read_dtype
from opforge_core._faces.framework import Framework
from opforge_core._faces.jax import arguments, operands, primitive, traits
from opforge_core._faces.jax.arguments import Number, stored
from opforge_core._faces.jax.calls import Call, Output
from opforge_core._faces.jax.operands import Operand
from opforge_core._faces.steps.blocks import FusedForward
from opforge_core._faces.steps.elementwise import ElementwiseStep
from opforge_core._faces.steps.lengths import Dims
from opforge_core._faces.steps.step import BlockStep, Step


class Jax(Framework):
    """For one call of an op."""

    tensor_name = "jax.Array"

    def __init__(self, op: _C.Op, values: Sequence[Any]) -> None:
        self._op = op
        pairs = zip(op._definition.parameters, values, strict=True)
        self._has_traced_parameters = any(p.convert and isinstance(v, Number) for p, v in pairs)
        self.checks_early = not self._has_traced_parameters

    def dtype_of(self, value: object) -> DType | None:
        if isinstance(value, Operand) or arguments.is_array(value):
            return read_dtype(value.dtype)  # type: ignore[attr-defined]
        if isinstance(value, jax.Array | np.ndarray | np.generic):
            raise TypeError
        return None

    def number_type(self, value: object) -> type | None:
        if isinstance(value, Number):
            return value.kind
        return arguments.number_type(value) or super().number_type(value)

    def is_hidden(self, value: object) -> bool:
        return isinstance(value, Number)

    def known(self, value: Any, op_name: str, parameter: str) -> Any:
        if isinstance(value, Number):
            raise arguments.static_error(op_name, parameter)
        return value

    def setting(self, item: Any, role: str) -> Any:
        name = self._op.__name__
        if role == "device" and item is not None:
            raise TypeError(f"{name}: takes no device under JAX; use jax.device_put")
        is_named = role == "dtype" and not any(item is t for t in (None, int, float, complex))
        if is_named and stored(dtype := read_dtype(item)) != dtype:
            message = f"{name}: gives {stored(dtype)} for {dtype}, since jax_enable_x64 is off"
            warnings.warn(message, stacklevel=2)
        return item

    def number(self, value: Any, dtype: DType, compares: bool = False) -> Any:
        if isinstance(value, Number):
            return arguments.cast_number(self._op, value.array, dtype, compares)
        value = self.number_type(value)(value)  # type: ignore[misc]
        if kind_of(dtype) in "fc":
            is_wide = type(value) is int and value.bit_length() > 63
            return operands.boxed(converted(np.array(float(value) if is_wide else value), dtype))
        if dtype.kind in "iu" and not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
            if not (compares and -(2**63) <= value < 2**64):
                raise OverflowError(f"Python integer {value} is out of bounds for {dtype}")
            dtype = np.dtype(np.int64 if value < 2**63 else np.uint64)
        return operands.boxed(np.array(value, dtype))

    def expanded(self, tensor: Any, shape: Dims) -> Any:
        """The common layer expands only zeros."""
        return operands.zeros(shape, tensor.dtype) if shape else tensor

    def moved(self, tensor: Any, source: int, destination: int) -> Any:
        return jax.numpy.moveaxis(tensor, source, destination)

    def apply(self, step: Step, inputs: Sequence[Any]) -> Sequence[Any]:
        if not step.outputs:
            return []
        given = [each if isinstance(each, Operand) else Operand(each) for each in inputs]
        shapes = step.shapes([each.shape for each in given], self)
        has_batch = traits.has_batch(step)
        ranks = [0] * len(given)
        if isinstance(step, BlockStep):
            pairs = zip(given, step.ranks, strict=True)
            ranks = [rank if has_batch and rank is not None else each.ndim for each, rank in pairs]
        depth = max(0, *(each.ndim - rank for each, rank in zip(given, ranks, strict=True)))
        given = [each.with_axes(depth + rank) for each, rank in zip(given, ranks, strict=True)]
        results = len(step.outputs) - step.saved
        outputs = [
            _output(tuple(shape[depth:]), dtype, is_saved=index >= results)
            for index, (shape, dtype) in enumerate(zip(shapes, step.outputs, strict=True))
        ]
        checks = self._has_traced_parameters and self._op._definition.requires is not None
        guarded = isinstance(step, FusedForward) and step.checks_indices
        guarded |= checks and traits.is_differentiable(step)
        call = Call(
            step,
            depth,
            tuple([each.box for each in given]),
            (*outputs, Output((), "bool")) if guarded else tuple(outputs),
            loops=not has_batch,
            guarded=guarded,
            checks=checks,
            in_place=isinstance(step, ElementwiseStep),
        )
        return primitive.bind(call, [each.array for each in given])[:results]


def _output(core: Dims, dtype: DType, is_saved: bool) -> Output:
    if is_saved and stored(dtype) != dtype:
        return Output((*core, dtype.itemsize), "uint8", box=dtype.name)
    return Output(core, stored(dtype).name)
