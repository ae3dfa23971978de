"""The derivatives of a step that isn't elementwise.

A formula gives the first. Each later one is the vector-Jacobian product of the one before, by
opforge's own autograd.
"""

from collections.abc import Callable, Mapping, Sequence
from contextvars import Context
from dataclasses import dataclass
from functools import partial

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._dtypes import kind_of
from opforge_core._faces.steps.lengths import PLAIN, Dims, Lengths
from opforge_core._faces.steps.step import BlockStep, Pullback, bits, conform, store
from opforge_core._modes import call_with

# It takes the inputs, and outputs that it may compute into. None stands for zeros.
Formula = Callable[[Sequence[Tensor], Sequence[Tensor]], Sequence[Tensor | None]]


@dataclass(eq=False)
class BlockDerivative(BlockStep):
    ranks: tuple[int | None, ...]
    models: tuple[int, ...]  # for each output, the input whose shape and dtype it has
    formula: Formula

    def run(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        # The caller's opforge grad mode and hooks are not meant for this graph.
        Context().run(call_with, _C.grad_mode, False, self._fill, inputs, outputs)

    def shapes(self, given: Sequence[Dims], lengths: Lengths = PLAIN) -> list[Dims]:
        return [given[model] for model in self.models]

    def compute(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        return Context().run(call_with, _C.grad_mode, False, self._conformed, inputs)

    def _conformed(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        outputs = []
        for model, dtype, found in zip(
            self.models, self.outputs, self.formula(inputs, ()), strict=True
        ):
            output = found
            if output is None or (output.shape, output.dtype) != (inputs[model].shape, dtype):
                store(output := _C.empty(inputs[model].shape, dtype, inputs[model].device), found)
            outputs.append(output)
        return outputs

    def _fill(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        for output, result in zip(outputs, self.formula(inputs, outputs), strict=True):
            if result is not output:
                store(output, result)

    def _derive(self, wanted: int, unused: int) -> tuple[Pullback, ...]:
        targets = tuple(
            i for i in bits(wanted & ~self.parameters) if kind_of(self.inputs[i]) in "fc"
        )
        if not targets:
            return ()
        count = len(self.outputs)
        used = bits(~unused % (1 << count))
        sources = (*used, *range(count, count + len(self.inputs)))
        step = BlockDerivative(
            f"{self.key}/{wanted}-{unused}:{','.join(map(str, sources))}",
            (*(self.outputs[i] for i in used), *self.inputs),
            tuple(self.inputs[target] for target in targets),
            self.parameters << len(used),
            (*(self.ranks[self.models[i]] for i in used), *self.ranks),
            tuple(len(used) + target for target in targets),
            partial(self._differentiate, targets, used),
        )
        return (Pullback(targets, sources, step),)

    def _differentiate(
        self,
        targets: tuple[int, ...],
        used: tuple[int, ...],
        given: Sequence[Tensor],
        _: Sequence[Tensor],
    ) -> Sequence[Tensor | None]:
        grads, inputs = dict(zip(used, given, strict=False)), given[len(used) :]
        return pulled_back(lambda leaves: self.formula(leaves, ()), inputs, targets, grads)


def pulled_back(
    function: Callable[[Sequence[Tensor]], Sequence[Tensor | None]],
    inputs: Sequence[Tensor],
    targets: tuple[int, ...],
    grads: Mapping[int, Tensor],
) -> Sequence[Tensor | None]:
    """The gradients of the inputs at `targets`, from those of some of the function's results."""
    leaves = [
        each.detach().requires_grad_(True) if i in targets and not each.requires_grad else each
        for i, each in enumerate(inputs)
    ]

    def evaluate() -> list[tuple[Tensor, Tensor]]:
        found = function(leaves)
        return [
            (conform(result, grad), grad)
            for i, grad in grads.items()
            if (result := found[i]) is not None and result.requires_grad
        ]

    if not (roots := call_with(_C.grad_mode, True, evaluate)):
        return [None] * len(targets)
    results, seeds = zip(*roots, strict=True)
    wanted = tuple(leaves[i] for i in targets)
    return tuple(_C.run_backward(results, seeds, wanted, _C.grad_mode.get()))
