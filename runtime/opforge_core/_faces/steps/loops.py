"""A step for each sample of a batch in turn, where the step itself knows of none."""

from collections.abc import Sequence

from opforge_core._C import Tensor
from opforge_core._faces.steps.lengths import PLAIN, Dims, Lengths, LengthsOf
from opforge_core._faces.steps.step import BlockStep, Pullback, Step
from opforge_core._tensor import layouts

ROUTE = "/each"  # what it adds to the step's key


class Looped(BlockStep):
    """Every input and output has one more axis than the step's, in front, of one length."""

    def __init__(self, step: Step) -> None:
        super().__init__(step.key + ROUTE, step.inputs, step.outputs, step.parameters)
        self.saved, self.ranks, self._step = step.saved, (None,) * len(step.inputs), step

    def shapes(self, given: Sequence[Dims], lengths: Lengths = PLAIN) -> list[Dims]:
        found = self._step.shapes([shape[1:] for shape in given], _SameForAll(lengths))
        return [(given[0][0], *shape) for shape in found]

    def run(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        for sample in range(inputs[0].shape[0]):
            self._step.run(
                [layouts.index(each, (sample,)) for each in inputs],
                [layouts.index(each, (sample,)) for each in outputs],
            )

    def _derive(self, wanted: int, unused: int) -> tuple[Pullback, ...]:
        inner = self._step.pullbacks(wanted, unused)
        return tuple(each._replace(step=each.step and Looped(each.step)) for each in inner)


class _SameForAll(LengthsOf):
    def unknown(self) -> int:
        raise ValueError("vmap cannot map an op whose result's shape depends on values")
