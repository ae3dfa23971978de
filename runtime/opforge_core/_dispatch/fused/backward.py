"""The gradients of an op with a signature: fused for the first order, and else op by op."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from opforge_core import _C
from opforge_core._autograd.absence import Absent, absent_gradient
from opforge_core._autograd.backward import conform_gradient
from opforge_core._C import Tensor
from opforge_core._catalogue import core_op
from opforge_core._dispatch.fused.call import FusedCall, Tensors
from opforge_core._dispatch.fused.tables import BlockLoop
from opforge_core._dtypes import DType
from opforge_core._modes import call_with
from opforge_core._tensor.rules import as_dtype

Values = Mapping[str, Tensor]  # those that were saved, and the gradients that are present


def record(call: FusedCall, operands: Tensors, results: Tensors, saved: Tensors) -> bool:
    """Whether any argument needs a gradient."""
    op, gradients = call.op, call.variant.gradients
    given = dict(zip(op.tensors, operands, strict=True))
    tracked = {name: t for name, t in given.items() if t.requires_grad and (name,) in gradients}
    if not tracked:
        return False
    available = given | dict(zip(op.results, results, strict=True))
    available |= zip(call.variant.saved, saved, strict=False)
    needed = {source for name in tracked for source in gradients[name,].sources}
    kept = {name: tensor for name, tensor in available.items() if name in needed}
    backward = _Backward(call, {name: t.dtype for name, t in tracked.items()}, tuple(kept))
    _C.record(op.name, backward, tuple(tracked.values()), results, tuple(kept.values()))
    return True


@dataclass
class _Backward:
    call: FusedCall
    tracked: Mapping[str, DType]
    kept: Sequence[str]

    def __call__(
        self, node: _C.Node, grads: Sequence[Tensor | None], needed: Sequence[bool]
    ) -> tuple[Tensor | None, ...]:
        call, gradients = self.call, self.call.variant.gradients
        wanted = tuple([name for name, is_so in zip(self.tracked, needed, strict=True) if is_so])
        values = dict(zip(self.kept, node._unpack_saved(), strict=True))
        values |= {name: g for name, g in zip(call.op.grads, grads, strict=True) if g is not None}
        found: dict[str, Tensor | None] = {}
        if call.is_empty:
            found |= {
                n: _C.empty(call.shapes[n], self.tracked[n], call.device, True) for n in wanted
            }
        elif call.is_fused and not _C.grad_mode.get():
            for targets in [wanted] if wanted in gradients else [(name,) for name in wanted]:
                loop = gradients[targets].loop
                # A fused loop drops no term, so an absent gradient goes op by op.
                if all(name in values for name in loop.inputs):
                    found |= zip(targets, self._fused(loop, values), strict=True)
        if derived := [n for n in wanted if n not in found and not gradients[n,].formula]:
            again = call_with(
                _C.grad_mode, True, self._derived, derived, values, _C.grad_mode.get()
            )
            found |= zip(derived, again, strict=True)
        found |= {name: self._written(name, values) for name in wanted if name not in found}
        return tuple([found.get(name) for name in self.tracked])

    def _own_batch(self, name: str) -> tuple[int, ...]:
        shape, axis = self.call.shapes[name], self.call.axes[name]
        if axis is None:
            return shape[: len(shape) - len(self.call.cores[name])]
        return shape[:axis] + shape[axis + 1 :]

    def _fused(self, loop: BlockLoop, values: Values) -> list[Tensor]:
        call, gradients, outputs = self.call, [], []
        for name in loop.outputs:
            given, dtype, batch = (
                self.tracked[name],
                call.working_dtype(name),
                self._own_batch(name),
            )
            if math.prod(batch) == math.prod(call.batch):
                is_alike = (given.kind == "c") == (dtype.kind == "c")
                gradients.append(_C.empty(call.shapes[name], given if is_alike else dtype, "cpu"))
                outputs.append(call.axis_last(name, gradients[-1]))
            else:  # it is summed over the batch, in the dtype that the loop computes in
                outputs.append(_C.empty(batch + call.cores[name], dtype, "cpu"))
                gradients.append(call.axis_back(name, outputs[-1]))
        call.launch(loop, (*(call.axis_last(name, values[name]) for name in loop.inputs), *outputs))
        return gradients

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
            spread, self._own_batch(name) + core, found.dtype, call.device, op.name
        )
        return call.axis_back(name, summed)
