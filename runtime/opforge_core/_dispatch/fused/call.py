"""The plan for calls of an op with a signature: where their blocks lie, and computing results."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from itertools import starmap, zip_longest
from operator import attrgetter
from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._catalogue import core_op
from opforge_core._devices.blocks import loop_on_plugin, plugin_launcher
from opforge_core._dispatch.fused.shapes import Axis, Dims, core_last
from opforge_core._dispatch.fused.tables import BlockLoop, FusedOp
from opforge_core._dtypes import DType, working_dtype
from opforge_core._modes import call_with
from opforge_core._tables import Signature
from opforge_core._tensor.rules import as_dtype

Tensors = tuple[Tensor, ...]
Launch = Callable[[Tensors], bool]
Form = tuple[Dims, DType, str]  # a shape, a dtype and a device

_shape_of = attrgetter("shape")
_is_contiguous = attrgetter("_contiguous")
_name_of = cache(attrgetter("name"))  # NumPy works it out each time


def planned_call(
    op: FusedOp, signature: Signature, device: str, operands: Tensors, settings: tuple[Any, ...]
) -> "FusedCall":
    """A plan costs more than a small call does, so recent ones are kept."""
    shapes = tuple(map(_shape_of, operands))
    spelling = repr(settings) if 0 in settings else ""  # -0.0 equals 0.0
    dtypes = signature.operands + signature.results
    return _recent_call(op, signature.dtype, dtypes, device, shapes, settings, spelling)


@lru_cache(maxsize=256)
def _recent_call(*key: Any) -> "FusedCall":
    return FusedCall(*key[:-1])


class FusedCall:
    """It holds no tensor, since calls share it. A result's gradient lies as the result does."""

    def __init__(
        self,
        op: FusedOp,
        dtype: DType,
        dtypes: Sequence[DType],
        device: str,
        shapes: tuple[Dims, ...],
        settings: tuple[Any, ...],
    ) -> None:
        """`dtypes` are those of the arguments and results."""
        self.op, self.device = op, device
        self.variant = op.variants[_name_of(dtype)]
        values = dict(zip(op.settings, settings, strict=True))
        axis = values.pop("axis") if op.takes_axis else -1
        stated = tuple([(name, values[name]) for name in op.shapes.dimensions if name in values])
        layout = op.shapes.layout(shapes, axis, stated)
        self.batch, self._merged = layout.batch, layout.merged
        self.values = with_dimensions(op, values, layout.dimensions)

        names = (*op.tensors, *op.results)
        cores = (*op.shapes.arguments, *op.shapes.results)
        self.dtypes = dict(zip(names, dtypes, strict=True))
        self.cores: dict[str, Dims] = {
            name: tuple([self.values[each] if isinstance(each, str) else each for each in core])
            for name, core in zip(names, cores, strict=True)
        }
        self.axes = dict(zip(op.tensors, layout.axes, strict=True))
        self.shapes = dict(zip(op.tensors, shapes, strict=True))
        for name in op.results:
            self.shapes[name], self.axes[name] = layout.result(self.cores[name], axis)
        self.is_empty = 0 in self.batch or all(0 in self.cores[name] for name in op.results)
        if op.assumes and not self.is_empty:
            op.assumes.check(self.values)
        self._uniforms = ((), ()) if self.is_empty else _uniforms(op, self.values)
        self.is_fused = self.has(self.variant.loop)
        self._results = [(self.shapes[name], self.dtypes[name], device) for name in op.results]
        self._saved = [(self.batch, each, device) for each in self.variant.saved.values()]

    def axis_last(self, name: str, tensor: Tensor) -> Tensor:
        if (axis := self.axes.get(self.op.grads.get(name, name))) is None:
            return tensor
        moved: Tensor = core_op("permute_dims")(tensor, core_last(axis, tensor.ndim))
        if isinstance(axis, tuple):
            shape = (*moved.shape[: -len(axis)], math.prod(self._merged))
            moved = core_op("reshape")(moved, shape)
        return moved

    def axis_back(self, name: str, tensor: Tensor) -> Tensor:
        if (axis := self.axes[name]) is None:
            return tensor
        tensor = self._split(name, tensor)
        back = tuple(map(core_last(axis, tensor.ndim).index, range(tensor.ndim)))
        moved: Tensor = core_op("permute_dims")(tensor, back)
        return moved

    def _split(self, name: str, rows: Tensor) -> Tensor:
        """With the last axis as the several that it stands for, if it does."""
        if isinstance(self.axes[name], tuple):
            rows = core_op("reshape")(rows, rows.shape[:-1] + self._merged)
        return rows

    def _store(self, name: str, result: Tensor, rows: Tensor) -> None:
        if (axis := self.axes[name]) is not None:
            result = core_op("permute_dims")(result, core_last(axis, result.ndim))
        _C.copy_into(result, self._split(name, rows))

    def working_dtype(self, name: str) -> DType:
        return working_dtype(self.dtypes[self.op.grads.get(name, name)])

    def as_formula_sees(self, name: str, tensor: Tensor) -> Tensor:
        return self.axis_last(name, as_dtype(tensor, self.working_dtype(name)))

    def _format(self, name: str) -> tuple[DType, Dims, bool]:
        if name in self.variant.saved:
            return self.variant.saved[name], (), True
        name = self.op.grads.get(name, name)
        return self.working_dtype(name), self.cores[name], name in self.variant.packed

    def has(self, loop: BlockLoop) -> bool:
        """Whether the device can run it."""
        if self.device == "cpu":
            return loop.capsule is not None
        return not self._merged and loop_on_plugin(self.device, *loop.path) is not None

    def launcher(self, loop: BlockLoop, with_axis_last: Collection[str] = ()) -> Launch:
        """It says if an index was out of range. The tensors lie as the call's do, but for the
        outputs named."""
        formats = tuple(map(self._format, (*loop.inputs, *loop.outputs)))
        axes = [self.axes.get(self.op.grads.get(name, name)) for name in loop.inputs]
        axes += [None if name in with_axis_last else self.axes.get(name) for name in loop.outputs]
        if found := loop_on_plugin(self.device, *loop.path):
            launch = plugin_launcher(self.device, found, self.batch, formats, *self._uniforms)
            return lambda tensors: launch(tuple(map(_with_axis_last, tensors, axes)))
        # The driver gathers a block of any rank into a run, which the loop takes for a row.
        block = tuple([length for length in self._merged if length != 1])
        located = tuple(
            (dtype, block, packed, -1)
            if isinstance(axis, tuple)
            else (dtype, core, packed, -1 if axis is None else axis)
            for (dtype, core, packed), axis in zip(formats, axes, strict=True)
        )
        capsules = loop.capsule, loop.in_lanes
        own = _C.BlockLauncher(capsules, self.batch, located, len(loop.inputs), *self._uniforms)
        if self._merged:
            return lambda tensors: own(tuple(map(_with_axis_last, tensors, axes)))
        return own

    @cached_property
    def _launch(self) -> Launch:
        return self.launcher(self.variant.loop)

    def bare_launch(self) -> tuple[Launch, tuple[Form, ...]] | None:
        """The loop and the form of each of its outputs, if `forward` has nothing else to do."""
        if self.is_empty or self._merged or not self.is_fused:
            return None
        return self._launch, (*self._results, *self._saved)

    def allocate(self, name: str, form: Form, inputs: Iterable[Tensor]) -> Tensor:
        """Long rows are laid out as the first input of their shape is, so that one order suits
        both."""
        made = _C.empty(*form)
        if len(self.cores[name]) != 1 or name in self.variant.packed:
            return made
        for model in inputs:
            if model.shape == form[0]:
                return made if model._contiguous else _ordered_as(model, made)
        return made

    def op_by_op(self, operands: Iterable[Tensor]) -> Sequence[Tensor]:
        """The results, with their core axes last and perhaps a smaller batch; then the flags of
        indices out of range, if it has any."""
        tensors = map(self.as_formula_sees, self.op.tensors, operands)
        found: Sequence[Tensor] = self.variant.formula(*tensors, *self.values.values())
        return found

    def forward(self, operands: Tensors, outs: Sequence[Tensor | None]) -> tuple[Tensors, Tensors]:
        """The results, and what the loop saved for backward."""
        outs = () if self.variant.checks_indices else outs  # a failure must leave them as they were
        if not (self.is_fused or outs or self.is_empty or self.device == "meta"):
            return call_with(_C.grad_mode, False, self._results_op_by_op, operands), ()
        if not outs and all(map(_is_contiguous, operands)):
            results = tuple(starmap(_C.empty, self._results))
        else:
            triples = zip_longest(self.op.results, self._results, outs)
            results = tuple(
                [
                    self.allocate(name, f, operands) if out is None or out.shape != f[0] else out
                    for name, f, out in triples
                ]
            )
        if self.is_empty or self.device == "meta":
            return results, ()
        saved = tuple(starmap(_C.empty, self._saved)) if self.is_fused else ()
        self.fill(operands, results, saved)
        return results, saved

    def fill(self, operands: Tensors, results: Tensors, saved: Tensors) -> None:
        """Of a call that isn't empty."""
        if not self.is_fused:
            call_with(_C.grad_mode, False, self._fill_op_by_op, operands, results)
        elif self._launch(operands + results + saved):
            raise self._bad_index()

    def _bad_index(self) -> IndexError:
        sizes = ", ".join(f"{name} = {self.values[name]}" for name in self.op.shapes.dimensions)
        return IndexError(f"an index is out of range{f' for {sizes}' if sizes else ''}")

    def _checked_op_by_op(self, operands: Tensors) -> Sequence[Tensor]:
        found = self.op_by_op(operands)
        if self.variant.checks_indices and _C.to_array(found[-1]).any():
            raise self._bad_index()
        return found[: len(self._results)]

    def _fill_op_by_op(self, operands: Tensors, results: Tensors) -> None:
        found = self._checked_op_by_op(operands)
        for name, result, value in zip(self.op.results, results, found, strict=True):
            self._store(name, result, value)

    def _results_op_by_op(self, operands: Tensors) -> Tensors:
        """What the formula gave is copied, unless it is whole and in memory of its own."""
        found = self._checked_op_by_op(operands)
        results: Tensors = ()
        for name, form, value in zip(self.op.results, self._results, found, strict=True):
            is_ready = self.axes[name] is None and (value.shape, value.dtype, value.device) == form
            if is_ready and _is_alone(value, operands + results):
                result = value.data  # which is no view
            else:
                result = self.allocate(name, form, operands)
                self._store(name, result, value)
            results += (result,)
        return results


def _is_alone(value: Tensor, others: Tensors) -> bool:
    if any(each._storage is value._storage for each in others) or value._readonly:
        return False
    return value._contiguous and all(map(_is_contiguous, others))


def _with_axis_last(tensor: Tensor, axis: Axis | None) -> Tensor:
    """Without the cost of an op, or a history. Of several axes, those of length 1 are left out."""
    if axis is None:
        return tensor
    kept = _kept_axes(axis, tensor.shape)
    shape, strides = (tuple([each[i] for i in kept]) for each in (tensor.shape, tensor.strides))
    return _C.strided(tensor, shape, strides, tensor._offset)


@lru_cache(maxsize=256)
def _kept_axes(axis: Axis, shape: Dims) -> Dims:
    idle = [i for i in axis if shape[i] == 1] if isinstance(axis, tuple) else []
    return tuple([i for i in core_last(axis, len(shape)) if i not in idle])


def _ordered_as(model: Tensor, fresh: Tensor) -> Tensor:
    """The same memory, with its axes in the model's order. A broadcast has none to follow."""
    shape, steps = model.shape, tuple(map(abs, model.strides))
    if any(length > 1 and not step for length, step in zip(shape, steps, strict=True)):
        return fresh
    strides, stride = list(steps), fresh.dtype.itemsize
    for axis in sorted(range(len(shape)), key=lambda axis: (steps[axis], -axis)):
        strides[axis], stride = stride, stride * shape[axis]
    return _C.strided(fresh, shape, tuple(strides), 0)


def _uniforms(op: FusedOp, values: Mapping[str, Any]) -> tuple[Dims, tuple[float, ...]]:
    """What the loops read of the work on dimensions and parameters, which Python does."""
    try:
        integers, reals = op.uniforms(*values.values())
        np.array(integers, np.int64)
    except (ArithmeticError, ValueError) as error:
        given = ", ".join(f"{name} = {value}" for name, value in values.items())
        raise ValueError(f"cannot work out its integers for {given}: {error}") from None
    return integers, reals


def with_dimensions(
    op: FusedOp, parameters: Mapping[str, Any], found: Mapping[str, int]
) -> dict[str, Any]:
    """The parameters and then the dimensions, as every formula takes them."""
    values = {**parameters, **{name: found[name] for name in op.shapes.dimensions if name in found}}
    if op.dimensions:
        others = (name for name in op.shapes.dimensions if name not in found)
        try:
            values |= zip(others, op.dimensions(*values.values()), strict=True)
        except ArithmeticError as error:
            raise ValueError(f"cannot work out its results' dimensions: {error}") from None
        values = {name: values[name] for name in (*parameters, *op.shapes.dimensions)}
    if op.requires:
        op.requires.check(values, "requires ")
    for name in op.shapes.dimensions:
        if values[name] < 0:
            raise ValueError(f"the dimension {name} is {values[name]}, which is negative")
    return values
