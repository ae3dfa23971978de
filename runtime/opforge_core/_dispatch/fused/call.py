"""The plan for calls of an op with a signature: where their blocks lie, and computing results."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import starmap
from operator import attrgetter
from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._catalogue import core_op
from opforge_core._devices.blocks import loop_on_plugin, plugin_launcher
from opforge_core._dispatch.fused.shapes import Dims, moved_axis
from opforge_core._dispatch.fused.tables import BlockLoop, FusedOp
from opforge_core._dtypes import DType, working_dtype
from opforge_core._modes import call_with
from opforge_core._tables import Signature
from opforge_core._tensor.rules import as_dtype

Tensors = tuple[Tensor, ...]
Launch = Callable[[Tensors], bool]

_shape_of = attrgetter("shape")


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
        self.variant = op.variants[dtype.name]
        values = dict(zip(op.settings, settings, strict=True))
        axis = values.pop("axis") if op.takes_axis else -1
        stated = tuple([(name, values[name]) for name in op.shapes.dimensions if name in values])
        self.batch, dimensions, axes = op.shapes.layout(shapes, axis, stated)
        self.values = with_dimensions(op, values, dimensions)

        names = (*op.tensors, *op.results)
        cores = (*op.shapes.arguments, *op.shapes.results)
        self.dtypes = dict(zip(names, dtypes, strict=True))
        self.cores: dict[str, Dims] = {
            name: tuple([self.values[each] if isinstance(each, str) else each for each in core])
            for name, core in zip(names, cores, strict=True)
        }
        self.axes = dict(zip(op.tensors, axes, strict=True))
        self.shapes = dict(zip(op.tensors, shapes, strict=True))
        for name in op.results:
            core, rank = self.cores[name], len(self.batch)
            moved = self.axes[name] = moved_axis(axis, rank + 1) if core else None
            place = rank if moved is None else moved
            self.shapes[name] = self.batch[:place] + core + self.batch[place:]
        self.is_empty = 0 in self.batch or all(0 in self.cores[name] for name in op.results)
        if op.assumes and not self.is_empty:
            op.assumes.check(self.values)
        self._uniforms = ((), ()) if self.is_empty else _uniforms(op, self.values)
        self.is_fused = self.has(self.variant.loop)
        self.moves_axes = any(axis is not None for axis in self.axes.values())
        self._results = [(self.shapes[name], self.dtypes[name], device) for name in op.results]
        self._saved = [(self.batch, each, device) for each in self.variant.saved.values()]

    def axis_last(self, name: str, tensor: Tensor) -> Tensor:
        if (axis := self.axes.get(self.op.grads.get(name, name))) is None:
            return tensor
        order = (*range(axis), *range(axis + 1, tensor.ndim), axis)
        moved: Tensor = core_op("permute_dims")(tensor, order)
        return moved

    def as_loop_sees(self, name: str, tensor: Tensor) -> Tensor:
        """`axis_last` without the cost of an op, or a history."""
        if (axis := self.axes.get(self.op.grads.get(name, name))) is None:
            return tensor
        shape, strides = (
            (*each[:axis], *each[axis + 1 :], each[axis]) for each in (tensor.shape, tensor.strides)
        )
        return _C.strided(tensor, shape, strides, tensor._offset)

    def axis_back(self, name: str, tensor: Tensor) -> Tensor:
        if (axis := self.axes[name]) is None:
            return tensor
        last = tensor.ndim - 1
        moved: Tensor = core_op("permute_dims")(tensor, (*range(axis), last, *range(axis, last)))
        return moved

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
        return loop_on_plugin(self.device, *loop.path) is not None

    def launcher(self, loop: BlockLoop) -> Launch:
        """It takes tensors with their core axes last, and says if an index was out of range."""
        names, inputs = (*loop.inputs, *loop.outputs), len(loop.inputs)
        capsules = loop.capsule, loop.in_lanes
        batch, formats = self.batch, tuple(map(self._format, names))
        integers, reals = self._uniforms
        if found := loop_on_plugin(self.device, *loop.path):
            return plugin_launcher(self.device, found, batch, formats, integers, reals)
        return _C.BlockLauncher(capsules, batch, formats, inputs, integers, reals)

    @cached_property
    def _launch(self) -> Launch:
        return self.launcher(self.variant.loop)

    def bare_launch(self) -> tuple[Launch, tuple[tuple[Dims, DType, str], ...]] | None:
        """The loop and the form of each of its outputs, if `forward` has nothing else to do."""
        if self.is_empty or self.moves_axes or not self.is_fused:
            return None
        return self._launch, (*self._results, *self._saved)

    def op_by_op(self, operands: Iterable[Tensor]) -> Sequence[Tensor]:
        """The results, with their core axes last and perhaps a smaller batch; then the flags of
        indices out of range, if it has any."""
        tensors = map(self.as_formula_sees, self.op.tensors, operands)
        found: Sequence[Tensor] = self.variant.formula(*tensors, *self.values.values())
        return found

    def forward(self, operands: Tensors, outs: Sequence[Tensor | None]) -> tuple[Tensors, Tensors]:
        """The results, and what the loop saved for backward."""
        outs = () if self.variant.checks_indices else outs  # a failure must leave them as they were
        if outs:
            pairs = zip(outs, self._results, strict=True)
            results = tuple(
                [_C.empty(*f) if out is None or out.shape != f[0] else out for out, f in pairs]
            )
        else:
            results = tuple(starmap(_C.empty, self._results))
        if self.is_empty or self.device == "meta":
            return results, ()
        saved = tuple(starmap(_C.empty, self._saved)) if self.is_fused else ()
        self.fill(operands, results, saved)
        return results, saved

    def fill(self, operands: Tensors, results: Tensors, saved: Tensors) -> None:
        """Of a call that isn't empty."""
        if self.is_fused and not self.moves_axes:
            failed = self._launch(operands + results + saved)
        elif self.is_fused:
            moved = map(self.as_loop_sees, (*self.op.tensors, *self.op.results), operands + results)
            failed = self._launch((*moved, *saved))
        else:
            failed = call_with(_C.grad_mode, False, self._fill_op_by_op, operands, results)
        if failed:
            sizes = ", ".join(f"{name} = {self.values[name]}" for name in self.op.shapes.dimensions)
            raise IndexError(f"an index is out of range{f' for {sizes}' if sizes else ''}")

    def _fill_op_by_op(self, operands: Tensors, results: Tensors) -> bool:
        """Whether an index was out of range."""
        outputs = map(self.axis_last, self.op.results, results)
        found = self.op_by_op(operands)
        for output, value in zip(outputs, found, strict=False):
            _C.copy_into(output, value)
        return self.variant.checks_indices and bool(_C.to_array(found[-1]).any())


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
