"""What the face needs to know of a step, whatever its class."""

from collections.abc import Sequence

from opforge_core._faces.steps.calls import WholeForward
from opforge_core._faces.steps.derivatives import BlockDerivative
from opforge_core._faces.steps.step import BlockStep, Step, bits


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


def is_differentiable(step: Step) -> bool:
    return bool(step.pullbacks((1 << len(step.inputs)) - 1 & ~step.parameters))
