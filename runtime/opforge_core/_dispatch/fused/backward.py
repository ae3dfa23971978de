"""The gradients of an op with a signature: fused for the first order, and else op by op."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import compress

from opforge_core import _C
from opforge_core._autograd.absence import Absent, absent_gradient
from opforge_core._autograd.backward import conform_gradient
from opforge_core._C import Tensor
from opforge_core._catalogue import core_op
from opforge_core._dispatch.fused.call import Form, FusedCall, Tensors
from opforge_core._dispatch.fused.shapes import as_axes
from opforge_core._dispatch.fused.tables import BlockLoop
from opforge_core._dtypes import DType
from opforge_core._modes import call_with
from opforge_core._tensor.rules import as_dtype

Values = Mapping[str, Tensor]  # those that were saved, and the gradients that are present


def record(call: FusedCall, operands: Tensors, results: Tensors, saved: Tensors) -> bool:
    """Whether any argument needs a gradient."""
    needs = tuple([(i, each.dtype) for i, each in enumerate(operands) if each.requires_grad])
    if not needs or not (backward := gradients_of(call, needs)).tracked:
        return False
    available = (operands + results + saved).__getitem__
    inputs, kept = map(available, backward.input_places), map(available, backward.kept_places)
    _C.record(call.op.name, backward, tuple(inputs), results, tuple(kept))
    return True


@lru_cache(maxsize=256)
def gradients_of(call: FusedCall, needs: Sequence[tuple[int, DType]]) -> "Gradients":
    return Gradients(call, {call.op.tensors[place]: dtype for place, dtype in needs})


class _GradientLoop:
    def __init__(self, call: FusedCall, loop: BlockLoop, dtypes: Mapping[str, DType]) -> None:
        self._call, self._loop = call, loop
        self.inputs = frozenset(loop.inputs)
        self._forms, self._summed = [], set()
        for name in loop.outputs:
            given, dtype, batch = dtypes[name], call.working_dtype(name), _own_batch(call, name)
            if math.prod(batch) == math.prod(call.batch):
                is_alike = (given.kind == "c") == (dtype.kind == "c")
                self._forms.append((call.shapes[name], given if is_alike else dtype, call.device))
            else:  # it is summed over the batch, in the dtype that the loop computes in
                self._forms.append((batch + call.cores[name], dtype, call.device))
                self._summed.add(name)
        self._launch = call.launcher(loop, with_axis_last=self._summed)

    def _output(self, name: str, form: Form, out: Tensor | None, inputs: Tensors) -> Tensor:
        is_summed = name in self._summed
        if out is not None and (out.shape, out.dtype) == form[:2]:
            if out._contiguous or not is_summed:
                return out
        return _C.empty(*form) if is_summed else self._call.allocate(name, form, inputs)

    def run(self, values: Values, outs: Values) -> dict[str, Tensor]:
        inputs = tuple(map(values.__getitem__, self._loop.inputs))
        gradients = {
            name: self._output(name, form, outs.get(name), inputs)
            for name, form in zip(self._loop.outputs, self._forms, strict=True)
        }
        self._launch((*inputs, *gradients.values()))
        for name in self._summed:
            gradients[name] = self._call.axis_back(name, gradients[name])
        return gradients


def _own_batch(call: FusedCall, name: str) -> tuple[int, ...]:
    shape, axis = call.shapes[name], call.axes[name]
    if axis is None:
        return shape[: len(shape) - len(call.cores[name])]
    return tuple([length for i, length in enumerate(shape) if i not in as_axes(axis)])


class Gradients:
    """Calls with one plan share it, if the same arguments need gradients, of the same dtypes."""

    def __init__(self, call: FusedCall, dtypes: Mapping[str, DType]) -> None:
        op, gradients = call.op, call.variant.gradients
        self.call = call
        self.tracked = {name: dtype for name, dtype in dtypes.items() if (name,) in gradients}
        saved = call.variant.saved if call.is_fused and not call.is_empty else ()
        available = (*op.tensors, *op.results, *saved)
        needed = {source for name in self.tracked for source in gradients[name,].sources}
        self.kept = [name for name in available if name in needed]
        self.input_places = list(map(available.index, self.tracked))
        self.kept_places = list(map(available.index, self.kept))
        self._loops: dict[tuple[str, ...], list[_GradientLoop]] = {}

    def _loops_for(self, wanted: tuple[str, ...]) -> list[_GradientLoop]:
        if wanted not in self._loops:
            gradients = self.call.variant.gradients
            groups = [wanted] if wanted in gradients else [(name,) for name in wanted]
            self._loops[wanted] = [
                _GradientLoop(self.call, loop, self.tracked)
                for each in groups
                if self.call.has(loop := gradients[each].loop)
            ]
        return self._loops[wanted]

    def __call__(
        self, node: _C.Node, grads: Sequence[Tensor | None], needed: Sequence[bool]
    ) -> tuple[Tensor | None, ...]:
        names = self.call.op.grads
        values = dict(zip(self.kept, node._unpack_saved(), strict=True))
        values |= {name: g for name, g in zip(names, grads, strict=True) if g is not None}
        return self.compute(tuple(compress(self.tracked, needed)), values, {})

    def compute(
        self, wanted: tuple[str, ...], values: Values, outs: Values
    ) -> tuple[Tensor | None, ...]:
        """One for each tracked argument. `outs` are those that it may be computed into."""
        call, gradients = self.call, self.call.variant.gradients
        found: dict[str, Tensor | None] = {}
        if call.is_empty:
            found |= {name: self._zeros(name, values) for name in wanted}
        elif call.is_fused and not _C.grad_mode.get():
            for loop in self._loops_for(wanted):
                # A fused loop drops no term, so an absent gradient goes op by op.
                if loop.inputs.issubset(values):
                    found |= loop.run(values, outs)
        if len(found) == len(wanted):
            return tuple(map(found.get, self.tracked))
        if derived := [n for n in wanted if n not in found and not gradients[n,].formula]:
            again = call_with(
                _C.grad_mode, True, self._derived, derived, values, _C.grad_mode.get()
            )
            found |= zip(derived, again, strict=True)
        found |= {name: self._written(name, values) for name in wanted if name not in found}
        return tuple(map(found.get, self.tracked))

    def _zeros(self, name: str, values: Values) -> Tensor:
        """The gradient of an empty call, with a history where a longer call's would have one."""
        zeros = _C.empty(self.call.shapes[name], self.tracked[name], self.call.device, True)
        for source in values.values() if _C.grad_mode.get() else ():
            if source.requires_grad:
                nothing = core_op("sum")(core_op("reshape")(source, (source.size,))[:0])
                zeros = zeros + as_dtype(core_op("real")(nothing), zeros.dtype)
        return zeros

    def _value(self, name: str, values: Values) -> Tensor:
        """Zeros stand in for what wasn't saved, since the gradient doesn't depend on it."""
        if name in values:
            return values[name]
        call = self.call
        shape = call.shapes[call.op.grads.get(name, name)]
        zero = _C.empty((), call.working_dtype(name), call.device, True)
        return _C.strided(zero, shape, (0,) * len(shape), 0)

    def _derived(
        self, names: Sequence[str], values: Values, keeps_graph: bool
    ) -> Sequence[Tensor | None]:
        """The kernel again, op by op, from aliases: one tensor may be several arguments."""
        call, operands = self.call, {}
        for name in call.op.tensors:
            tensor = self._value(name, values)
            if not keeps_graph or not tensor.requires_grad:
                tensor = tensor.detach().requires_grad_(name in names)
            operands[name] = core_op("reshape")(tensor, tensor.shape)
        roots, seeds = [], []
        results = call.op_by_op(operands.values())
        for (grad, name), result in zip(call.op.grads.items(), results, strict=False):
            if grad in values and result.requires_grad:
                roots.append(core_op("broadcast_to")(result, call.batch + call.cores[name]))
                seeds.append(as_dtype(call.axis_last(name, values[grad]), result.dtype))
        if not roots:
            return [None] * len(names)
        arguments = tuple(roots), tuple(seeds), tuple(map(operands.get, names)), keeps_graph
        found: Sequence[Tensor | None] = call_with(
            _C.grad_mode, keeps_graph, _C.run_backward, *arguments
        )
        return found

    def _written(self, name: str, values: Values) -> Tensor | None:
        call, op = self.call, self.call.op
        gradient = call.variant.gradients[name,]
        assert gradient.formula
        read = [grad for grad in op.grads if grad in gradient.sources]
        if read and not any(grad in values for grad in read):
            return None
        tensors = [
            call.as_formula_sees(each, self._value(each, values))
            if each in values or each not in op.grads
            else absent_gradient(
                call.batch + call.cores[op.grads[each]], call.working_dtype(each), call.device
            )
            for each in (*op.grads, *op.tensors, *op.results)
        ]
        (found,) = gradient.formula(*tensors, *call.values.values())
        if isinstance(found, Absent):
            return None
        core = call.cores[name]
        spread = core_op("broadcast_to")(found, call.batch + core)
        summed = conform_gradient(
            spread, _own_batch(call, name) + core, found.dtype, call.device, op.name
        )
        return call.axis_back(name, summed)
