"""An op with a signature at one dtype, and its derivatives of every order, as steps.

Core axes come last. The op's inputs are its arguments, its parameters, and a tensor as long as each
dimension that only results have. Its outputs are its results, and what it saves for backward.
"""

from collections.abc import Mapping, Sequence
from contextvars import Context
from functools import partial
from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._catalogue import core_op
from opforge_core._dispatch.fused.backward import gradients_of, record
from opforge_core._dispatch.fused.call import FusedCall, planned_call
from opforge_core._dispatch.fused.shapes import Layout
from opforge_core._dispatch.fused.tables import FusedOp
from opforge_core._dtypes import kind_of
from opforge_core._faces.promotion import DType
from opforge_core._faces.steps.derivatives import BlockDerivative
from opforge_core._faces.steps.lengths import PLAIN, Dims, Lengths
from opforge_core._faces.steps.step import BlockStep, OpStep, Pullback, bits, located, store
from opforge_core._tables import FLAG_PREFIX, Definition, Parameter, Signature


class FusedForward(OpStep, BlockStep):
    def __init__(
        self, name: str, op: FusedOp, definition: Definition, signature: Signature
    ) -> None:
        self.name, self.op = name, op
        self._definition, self._signature = definition, signature
        self._variant = op.variants[signature.dtype.name]
        is_axis = {"axis": op.takes_axis}.get
        self.settings = [p for p in definition.parameters if p.convert and not is_axis(p.name)]
        given = {each for core in op.shapes.arguments for each in core}
        self.lengths = [each for each in op.shapes.dimensions if each not in given]
        others = (*map(number_dtype, self.settings), *[np.dtype(bool)] * len(self.lengths))
        saved = self._variant.saved if self._variant.loop.capsule is not None else {}
        super().__init__(
            f"{name}/{signature.dtype}",
            signature.operands + others,
            (*signature.results, *saved.values()),
            (1 << len(others)) - 1 << len(op.tensors),
        )
        self.saved, self.checks_indices = len(saved), self._variant.checks_indices
        self.recheck = self.checks_indices << len(self.inputs)
        self.ranks = (*map(len, op.shapes.arguments), *[None] * len(others))
        self._output_names = (*op.results, *saved)

    def traced_facts(self) -> object:
        shapes, gradients = self.op.shapes, self._variant.gradients
        flows = [(targets, each.sources, bool(each.formula)) for targets, each in gradients.items()]
        forms = self.inputs, self.outputs, shapes.arguments, shapes.results, self._output_names
        return forms, self._definition.promotion, flows

    def layout(
        self, shapes: Sequence[Dims], lengths: Lengths, stated: tuple[tuple[str, int], ...] = ()
    ) -> Layout:
        """From the arguments' shapes, and the dimensions that are parameters too."""
        if not stated and all(type(length) is int for shape in shapes for length in shape):
            return self.op.shapes.layout(tuple(shapes), -1, ())
        return self.op.shapes.find_layout(tuple(shapes), -1, stated, lengths.broadcast)

    def shapes(self, given: Sequence[Dims], lengths: Lengths = PLAIN) -> list[Dims]:
        op, count = self.op, len(self.op.tensors)
        with located(op.name):
            batch, found, *_ = self.layout(given[:count], lengths)
            if [*map(len, given[count:])] != [0] * len(self.settings) + [1] * len(self.lengths):
                raise ValueError("the raw operator takes each parameter 0-d, and each length 1-d")
        stated = (shape[0] for shape in given[count + len(self.settings) :])
        dimensions = found | dict(zip(self.lengths, stated, strict=True))
        cores = (
            [dimensions[each] if isinstance(each, str) else each for each in core]
            for core in op.shapes.results
        )
        return [(*batch, *core) for core in cores] + [batch] * self.saved

    def run(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        count = len(self.op.results)
        results, saved = tuple(outputs[:count]), tuple(outputs[count:])
        with located(self.op.name):
            call, arguments = self._planned(inputs)
            for name, result in zip(self.op.results, results, strict=True):
                if result.shape != call.shapes[name]:
                    raise ValueError(
                        f"a result has shape {call.shapes[name]}, but the lengths given to the "
                        f"raw operator make it {result.shape}"
                    )
            if call.is_empty:
                for each in saved:
                    store(each, None)
            else:
                if call.is_fused and not saved:  # a GPU has the loop even if the pack has no C
                    kept = self._variant.saved.values()
                    saved = tuple([_C.empty(call.batch, dtype, call.device) for dtype in kept])
                Context().run(call.fill, arguments, results, saved)

    def compute(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        if any(each.ndim for each in inputs[len(self.op.tensors) :]):  # lengths, or a mistake
            return super().compute(inputs)
        with located(self.op.name):
            call, arguments = self._planned(inputs)
            results, saved = Context().run(call.forward, arguments, ())
        return super().compute(inputs) if call.is_empty else results + saved

    def bad_blocks(self, inputs: Sequence[Tensor]) -> Tensor:
        """Of an op that `checks_indices`: whether each block has one out of range."""
        call, arguments = self._planned(inputs)
        return Context().run(call.op_by_op, arguments)[-1]

    def _planned(self, inputs: Sequence[Tensor]) -> tuple[FusedCall, tuple[Tensor, ...]]:
        count = len(self.op.tensors)
        arguments = tuple(map(_clamped, inputs[:count], self.inputs))
        values = {
            parameter.name: parameter.convert(tensor.item(), 0)
            for parameter, tensor in zip(self.settings, inputs[count:], strict=False)
            if parameter.convert
        }
        settings = tuple([values.get(name, -1) for name in self.op.settings])  # -1 for `axis`
        device = inputs[0].device
        return planned_call(self.op, self._signature, device, arguments, settings), arguments

    def _derive(self, wanted: int, unused: int) -> tuple[Pullback, ...]:
        op, outputs, inputs = self.op, len(self.outputs), len(self.inputs)
        grads = {
            name: i
            for i, name in enumerate(op.grads)
            if not unused >> i & 1 and kind_of(self.outputs[i]) in "fc"
        }
        gradients = {
            i: each
            for i in bits(wanted & ~self.parameters & ~self.recheck)
            if (each := self._variant.gradients.get((op.tensors[i],)))
            and (grads.keys() & each.sources or not op.grads.keys() & each.sources)
        }
        if not gradients:
            return ()
        read = {name for each in gradients.values() for name in each.sources}
        # Op by op, only a written formula reads a result, and none reads what was saved.
        is_written = any(each.formula for each in gradients.values())
        followed = read.intersection(op.results if is_written else ())
        # Zeros sent to one of several results would make it count as used. So higher orders
        # compute those again, in opforge's own graph.
        if repeats := bool(followed and op.results[1:]):
            read, followed = read.union(op.tensors), set()
        # The arguments and parameters come first, so that they plan the call.
        rechecks = bool(wanted & self.recheck)
        places = {
            name: outputs + i + (0 if name in read or rechecks else inputs + outputs)
            for i, name in enumerate(op.tensors)
        }
        places |= {p.name: outputs + i for i, p in enumerate(self.settings, len(op.tensors))}
        places |= {name: i for name, i in grads.items() if name in read}
        places |= {n: outputs + inputs + i for i, n in enumerate(self._output_names) if n in read}

        ranks = [*map(len, op.shapes.results), *[0] * self.saved]
        all_ranks = [*ranks, *self.ranks, *ranks, *self.ranks]
        dtypes = [*self.outputs, *self.inputs] * 2
        varying = read & {*op.tensors, *grads, *followed}
        names = [name if name in read else None for name in places]
        targets, sources = tuple(gradients), tuple(places.values())
        step = BlockDerivative(
            f"{self.key}/{wanted}-{unused}:{','.join(map(str, sources))}",
            tuple(dtypes[source] for source in sources),
            tuple(self.inputs[target] for target in targets),
            sum((name not in varying) << i for i, name in enumerate(places)),
            tuple(all_ranks[source] for source in sources),
            targets,
            partial(self._gradients, targets, names, repeats, rechecks),
        )
        return (Pullback(targets, sources, step),)

    def _gradients(
        self,
        targets: tuple[int, ...],
        names: Sequence[str | None],
        repeats: bool,
        rechecks: bool,
        inputs: Sequence[Tensor],
        outs: Sequence[Tensor],
    ) -> Sequence[Tensor | None]:
        call, arguments = self._planned(inputs)
        if rechecks and not call.is_empty:
            _check_indices(call, arguments)
        pairs = zip(names, (*arguments, *inputs[len(arguments) :]), strict=True)
        values = {name: tensor for name, tensor in pairs if name}
        if repeats and _C.grad_mode.get():
            results, saved = call.forward(arguments, ())
            record(call, arguments, results, saved)
            values.update(zip(self.op.results, results, strict=True))
        wanted = tuple([self.op.tensors[i] for i in targets])
        gradients = gradients_of(call, tuple([(i, inputs[i].dtype) for i in targets]))
        return gradients.compute(wanted, values, dict(zip(wanted, outs, strict=False)))


def _check_indices(call: FusedCall, arguments: tuple[Tensor, ...]) -> None:
    """For a forward call on a GPU that gave NaN for a bad one. One that ran op by op has raised."""
    pack, op, name = call.variant.loop.path
    check = call.variant.loop._replace(capsule=None, outputs=(), path=(pack, op, f"{name}.check"))
    if call.has(check):
        call.launcher(check)(arguments)


def absent_blocks(
    op: FusedOp, shapes: Mapping[str, Dims], parameters: Mapping[str, Any]
) -> dict[str, Dims]:
    """For each argument that is None, the shape of its block of zeros. Core axes come last."""
    cores = dict(zip(op.tensors, op.shapes.arguments, strict=True))
    absent = [name for name in cores if not parameters.get(FLAG_PREFIX + name, True)]
    if not absent:
        return {}
    lengths: dict[str | int, int] = {}
    for name, core in cores.items():
        if name not in absent:
            lengths.update(zip(core[::-1], shapes[name][::-1], strict=False))
    lengths.update((n, max(parameters[n], 0)) for n in op.shapes.dimensions if n in parameters)
    return {
        name: tuple(lengths.get(n, 0) if isinstance(n, str) else n for n in cores[name])
        for name in absent
    }


def number_dtype(parameter: Parameter) -> DType:
    """What holds the value of a `float`, `int` or `bool` parameter."""
    assert parameter.convert
    try:
        return np.dtype(np.float64 if type(parameter.convert(0, 0)) is float else np.int64)
    except TypeError:
        return np.dtype(bool)


def _clamped(tensor: Tensor, wanted: DType) -> Tensor:
    """A cast would make a huge index a valid negative one."""
    if tensor.dtype != np.uint64 or wanted != np.int64:
        return tensor
    clamped: Tensor = core_op("minimum")(tensor, 2**63 - 1)
    return clamped
