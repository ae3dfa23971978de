"""Running an op with a signature: its fused loops on `cpu`, and op by op anywhere else."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from opforge_core import _C
from opforge_core._autograd.backward import conform_gradient
from opforge_core._C import Tensor
from opforge_core._catalogue import core_op
from opforge_core._dispatch.core_shapes import CoreShapes, Dims, moved_axis
from opforge_core._dispatch.requirements import Conditions
from opforge_core._dtypes import working_dtype
from opforge_core._modes import call_with
from opforge_core._tables import Function, Signature
from opforge_core._tensor.rules import as_dtype

Tensors = tuple[Tensor, ...]


class BlockLoop(NamedTuple):
    capsule: object  # None in a pack built without C
    inputs: Sequence[str]
    outputs: Sequence[str]


class FusedGradient(NamedTuple):
    loop: BlockLoop
    sources: Sequence[str]  # what it needs, op by op too
    formula: Function | None  # None: the kernel's formula is differentiated


@dataclass
class Variant:
    """The op at one compute dtype."""

    formula: Function
    loop: BlockLoop
    saved: Mapping[str, np.dtype[Any]]  # what the loop gives for backward: a number for each block
    packed: frozenset[str]
    checks_indices: bool
    gradients: dict[tuple[str, ...], FusedGradient] = field(default_factory=dict)


@dataclass
class FusedOp:
    name: str
    tensors: Sequence[str]
    results: Sequence[str]  # as a formula names them
    settings: Sequence[str]
    takes_axis: bool
    shapes: CoreShapes
    uniforms: Function
    dimensions: Function | None
    requires: Conditions | None
    assumes: Conditions | None
    variants: dict[str, Variant] = field(default_factory=dict)

    def __call__(
        self,
        signature: Signature,
        device: str,
        operands: Tensors,
        settings: tuple[Any, ...],
        outs: Sequence[Tensor | None] = (),
    ) -> Tensors:
        """`outs` are those that a result may be computed into."""
        call = FusedCall(self, signature, device, operands, settings)
        results, saved = call.forward(operands, outs)
        if _C.grad_mode.get():
            call.record(operands, results, saved)
        return results


class FusedCall:
    """It holds no tensor, since the node that backward hangs on would keep that alive."""

    def __init__(
        self,
        op: FusedOp,
        signature: Signature,
        device: str,
        operands: Tensors,
        settings: tuple[Any, ...],
    ) -> None:
        self._op, self._signature, self._device, self._settings = op, signature, device, settings
        self._variant = op.variants[signature.dtype.name]
        values = dict(zip(op.settings, settings, strict=True))
        self._axis = values.pop("axis") if op.takes_axis else -1
        stated = tuple((name, values[name]) for name in op.shapes.dimensions if name in values)
        shapes = tuple([operand.shape for operand in operands])
        self._batch, dimensions, axes = op.shapes.layout(shapes, self._axis, stated)
        self._values = self._with_dimensions(values, dimensions)
        self._given = dict(zip(op.tensors, ((o.shape, o.dtype) for o in operands), strict=True))

        names = (*op.tensors, *op.results)
        cores = (*op.shapes.arguments, *op.shapes.results)
        self._dtypes = dict(zip(names, (*signature.operands, *signature.results), strict=True))
        self._cores = {
            name: tuple([self._values[each] if isinstance(each, str) else each for each in core])
            for name, core in zip(names, cores, strict=True)
        }
        self._axes = dict(zip(op.tensors, axes, strict=True))
        for name in op.results:
            is_moved = self._cores[name] and self._axis != -1
            self._axes[name] = moved_axis(self._axis, len(self._batch) + 1) if is_moved else None
        self._is_empty = 0 in self._batch or all(0 in self._cores[name] for name in op.results)
        if op.assumes and not self._is_empty:
            op.assumes.check(self._values)
        self._is_fused = device == "cpu" and self._variant.loop.capsule is not None

    def _with_dimensions(self, values: dict[str, Any], found: Mapping[str, int]) -> dict[str, Any]:
        op = self._op
        values |= {name: found[name] for name in op.shapes.dimensions if name in found}
        if op.dimensions:
            others = (name for name in op.shapes.dimensions if name not in found)
            known = values | dict(zip(others, op.dimensions(*values.values()), strict=True))
            order = [*(name for name in op.settings if name in values), *op.shapes.dimensions]
            values = {name: known[name] for name in order}
        if op.requires:
            op.requires.check(values, "requires ")
        for name in op.shapes.dimensions:
            if values[name] < 0:
                raise ValueError(f"the dimension {name} is {values[name]}, which is negative")
        return values

    def _subject(self, name: str) -> str:
        """The argument or result whose layout this operand of a loop has."""
        if name in self._cores or name in self._variant.saved:
            return name
        return name.removeprefix("for:") if name.startswith("for:") else f"result{name[4:]}"

    def _axis_last(self, name: str, tensor: Tensor) -> Tensor:
        if (axis := self._axes.get(self._subject(name))) is None:
            return tensor
        order = (*range(axis), *range(axis + 1, tensor.ndim), axis)
        moved: Tensor = core_op("permute_dims")(tensor, order)
        return moved

    def _axis_back(self, name: str, tensor: Tensor) -> Tensor:
        if (axis := self._axes[name]) is None:
            return tensor
        last = tensor.ndim - 1
        moved: Tensor = core_op("permute_dims")(tensor, (*range(axis), last, *range(axis, last)))
        return moved

    def _result_shape(self, name: str) -> Dims:
        axis = self._axes[name]
        place = len(self._batch) if axis is None else axis
        return self._batch[:place] + self._cores[name] + self._batch[place:]

    def _launch(self, loop: BlockLoop, tensors: Iterable[Tensor]) -> bool:
        """The tensors have their core axes last. Whether an index was out of range."""
        variant, formats = self._variant, list[tuple[np.dtype[Any], Dims, bool]]()
        for subject in map(self._subject, (*loop.inputs, *loop.outputs)):
            if subject in variant.saved:
                formats.append((variant.saved[subject], (), True))
            else:
                dtype = working_dtype(self._dtypes[subject])
                formats.append((dtype, self._cores[subject], subject in variant.packed))
        numbers = self._op.uniforms(*self._values.values())
        return _C.run_blocks(
            loop.capsule, self._batch, tuple(tensors), tuple(formats), len(loop.inputs), *numbers
        )

    def _as_formula_sees(self, name: str, tensor: Tensor) -> Tensor:
        dtype = working_dtype(self._dtypes[self._subject(name)])
        return self._axis_last(name, as_dtype(tensor, dtype))

    def _op_by_op(self, operands: Sequence[Tensor]) -> Sequence[Tensor]:
        """The results with their core axes last, in a batch that may be smaller; then the flag."""
        tensors = map(self._as_formula_sees, self._op.tensors, operands)
        found: Sequence[Tensor] = self._variant.formula(*tensors, *self._values.values())
        return found

    def forward(self, operands: Tensors, outs: Sequence[Tensor | None]) -> tuple[Tensors, Tensors]:
        op, variant, results = self._op, self._variant, []
        for number, name in enumerate(op.results):
            shape, out = self._result_shape(name), outs[number] if outs else None
            # An index out of range must leave `out` as it was.
            is_usable = out is not None and out.shape == shape and not variant.checks_indices
            results.append(
                out
                if is_usable and out is not None
                else _C.empty(shape, self._dtypes[name], self._device)
            )
        if self._is_empty or self._device == "meta":
            return tuple(results), ()
        saved = call_with(_C.grad_mode, False, self._compute, operands, results)
        return tuple(results), saved

    def _compute(self, operands: Tensors, results: Sequence[Tensor]) -> Tensors:
        op, variant = self._op, self._variant
        outputs, saved = list(map(self._axis_last, op.results, results)), []
        if self._is_fused:
            saved = [_C.empty(self._batch, dtype, "cpu") for dtype in variant.saved.values()]
            inputs = map(self._axis_last, op.tensors, operands)
            failed = self._launch(variant.loop, (*inputs, *outputs, *saved))
        else:
            found = self._op_by_op(operands)
            failed = variant.checks_indices and bool(_C.to_array(found[-1]).any())
            for output, value in zip(outputs, found, strict=False):
                _C.copy_into(output, value)
        if failed:
            sizes = ", ".join(f"{name} = {self._values[name]}" for name in op.shapes.dimensions)
            raise IndexError(f"an index is out of range{f' for {sizes}' if sizes else ''}")
        return tuple(saved)

    def record(self, operands: Tensors, results: Tensors, saved: Tensors) -> None:
        op, gradients = self._op, self._variant.gradients
        given = dict(zip(op.tensors, operands, strict=True))
        tracked = {n: t for n, t in given.items() if t.requires_grad and (n,) in gradients}
        if not tracked:
            return
        available = given | dict(zip(op.results, results, strict=True))
        available |= zip(self._variant.saved, saved, strict=False)
        needed = {source for name in tracked for source in gradients[name,].sources}
        kept = {name: tensor for name, tensor in available.items() if name in needed}
        backward = partial(self._backward, tuple(tracked), tuple(kept))
        _C.record(op.name, backward, tuple(tracked.values()), results, tuple(kept.values()))
        if (tape := _C.tape.get()) is not None:
            tape.append((self._run_again, operands, results))

    def _run_again(self, *operands: Tensor) -> Tensors:
        return self._op(self._signature, self._device, operands, self._settings)

    def _backward(
        self,
        tracked: Sequence[str],
        kept: Sequence[str],
        node: _C.Node,
        grads: Sequence[Tensor | None],
        needed: Sequence[bool],
    ) -> tuple[Tensor | None, ...]:
        wanted = tuple([name for name, is_needed in zip(tracked, needed, strict=True) if is_needed])
        values = dict(zip(kept, node._unpack_saved(), strict=True))
        upstream = {
            f"grad{name[6:]}": g
            for name, g in zip(self._op.results, grads, strict=True)
            if g is not None
        }
        variant, found = self._variant, dict[str, Tensor | None]()
        if self._is_empty:
            found |= {name: _C.empty(*self._given[name], self._device, True) for name in wanted}
        elif self._is_fused and not _C.grad_mode.get():
            for targets in [wanted] if wanted in variant.gradients else [(n,) for n in wanted]:
                loop = variant.gradients[targets].loop
                # A fused loop drops no term, so an absent gradient goes op by op.
                if all(name in upstream or name in values for name in loop.inputs):
                    found |= zip(
                        targets, self._fused_gradients(loop, values | upstream), strict=True
                    )
        rest = [name for name in wanted if name not in found]
        if derived := [name for name in rest if not variant.gradients[name,].formula]:
            keeps_graph = _C.grad_mode.get()
            again = call_with(
                _C.grad_mode, True, self._differentiate, derived, values, grads, keeps_graph
            )
            found |= zip(derived, again, strict=True)
        found |= {n: self._written_gradient(n, values | upstream) for n in rest if n not in found}
        return tuple([found.get(name) for name in tracked])

    def _fused_gradients(self, loop: BlockLoop, values: Mapping[str, Tensor]) -> list[Tensor]:
        gradients, outputs, rows = [], [], math.prod(self._batch)
        for name in map(self._subject, loop.outputs):
            (shape, given), dtype = self._given[name], working_dtype(self._dtypes[name])
            core, axis = self._cores[name], self._axes[name]
            own = (
                shape[: len(shape) - len(core)]
                if axis is None
                else shape[:axis] + shape[axis + 1 :]
            )
            if math.prod(own) == rows:
                is_alike = (given.kind == "c") == (dtype.kind == "c")
                gradients.append(_C.empty(shape, given if is_alike else dtype, "cpu"))
                outputs.append(self._axis_last(name, gradients[-1]))
            else:  # it is summed over the batch, in the dtype that the loop computes in
                outputs.append(_C.empty(own + core, dtype, "cpu"))
                gradients.append(self._axis_back(name, outputs[-1]))
        inputs = (self._axis_last(name, values[name]) for name in loop.inputs)
        self._launch(loop, (*inputs, *outputs))
        return gradients

    def _stand_in(self, name: str) -> Tensor:
        """For a value that the gradient doesn't depend on, and that wasn't saved."""
        subject = self._subject(name)
        shape = self._given[name][0] if name in self._given else self._result_shape(subject)
        zero = _C.empty((), working_dtype(self._dtypes[subject]), self._device, True)
        return _C.strided(zero, shape, (0,) * len(shape), 0)

    def _differentiate(
        self,
        names: Sequence[str],
        values: Mapping[str, Tensor],
        grads: Sequence[Tensor | None],
        keeps_graph: bool,
    ) -> Sequence[Tensor | None]:
        """The kernel again, op by op, from aliases: one tensor may be several arguments."""
        operands = {}
        for name in self._op.tensors:
            tensor = values[name] if name in values else self._stand_in(name)
            if not keeps_graph or not tensor.requires_grad:
                tensor = tensor.detach().requires_grad_(name in names)
            operands[name] = core_op("reshape")(tensor, tensor.shape)
        roots, seeds = [], []
        for name, value, grad in zip(
            self._op.results, self._op_by_op(list(operands.values())), grads, strict=False
        ):
            if grad is not None and value.requires_grad:
                roots.append(core_op("broadcast_to")(value, self._batch + self._cores[name]))
                seeds.append(as_dtype(self._axis_last(name, grad), value.dtype))
        targets = tuple(operands[name] for name in names)
        found = [None] * len(names)
        if roots:
            arguments = tuple(roots), tuple(seeds), targets, keeps_graph
            found = call_with(_C.grad_mode, keeps_graph, _C.run_backward, *arguments)
        return found

    def _written_gradient(self, name: str, values: Mapping[str, Tensor]) -> Tensor | None:
        op, gradient = self._op, self._variant.gradients[name,]
        assert gradient.formula
        grads = [f"grad{result[6:]}" for result in op.results]
        if values.keys().isdisjoint(set(grads) & set(gradient.sources)) and set(grads) & set(
            gradient.sources
        ):
            return None
        tensors = [
            self._as_formula_sees(each, values[each] if each in values else self._stand_in(each))
            for each in (*grads, *op.tensors, *op.results)
        ]
        (found,) = gradient.formula(*tensors, *self._values.values())
        found = core_op("broadcast_to")(found, self._batch + self._cores[name])
        shape, axis = self._given[name][0], self._axes[name]
        if axis is None:
            return found  # type: ignore[no-any-return]
        moved = (*shape[:axis], *shape[axis + 1 :], shape[axis])
        return self._axis_back(
            name, conform_gradient(found, moved, found.dtype, self._device, op.name)
        )
