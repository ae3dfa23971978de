"""The vmap rule of any step. Each output has its batch axis in front."""

from collections.abc import Callable, Sequence

from torch import Tensor

from opforge_core._faces.steps import loops
from opforge_core._faces.steps.blocks import FusedForward
from opforge_core._faces.steps.derivatives import BlockDerivative
from opforge_core._faces.steps.step import BlockStep, Step

Outputs = tuple[Tensor, ...]
Run = Callable[[Step, Sequence[Tensor]], Outputs]
Axes = Sequence[int | None]


def batch(run: Run, step: Step, inputs: Sequence[Tensor], axes: Axes) -> Outputs:
    if not isinstance(step, BlockStep):
        return run(step, _aligned_elements(inputs, axes))
    pairs = list(zip(inputs, axes, strict=True))
    size = next(tensor.shape[axis] for tensor, axis in pairs if axis is not None)
    if step.has_batch:
        return _batch_blocks(run, step, inputs, axes, size)
    return run(loops.Looped(step), [_in_front(*pair, size) for pair in pairs])


def _in_front(tensor: Tensor, axis: int | None, size: int) -> Tensor:
    return tensor.expand(size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)


def _aligned_elements(inputs: Sequence[Tensor], axes: Axes) -> list[Tensor]:
    """With each batch axis in front of all others, broadcasting does the rest."""
    pairs = list(zip(inputs, axes, strict=True))
    rank = max(tensor.ndim - (axis is not None) for tensor, axis in pairs)
    aligned = []
    for tensor, axis in pairs:
        if axis is not None:
            tensor = tensor.movedim(axis, 0)
            while tensor.ndim <= rank:
                tensor = tensor.unsqueeze(1)
        aligned.append(tensor)
    return aligned


def _batch_blocks(
    run: Run, step: BlockStep, inputs: Sequence[Tensor], axes: Axes, size: int
) -> Outputs:
    """Each sample has its own gradient of an argument that they share."""
    name, aligned, depths = step.op_name, list(inputs), {}
    for i, (tensor, axis, rank) in enumerate(zip(inputs, axes, step.ranks, strict=True)):
        if rank is None:
            if axis is not None:
                raise ValueError(f"{name}: vmap cannot map over a parameter")
            continue
        # It is negative where an argument of a reduction or a scan broadcasts.
        depths[i] = tensor.ndim - (axis is not None) - rank
        if depths[i] < 0 and isinstance(step, FusedForward):
            raise ValueError(f"{name}: under vmap, an argument lacks its {rank} core dimension(s)")
    deepest = max(depths.values())
    for i, depth in depths.items():
        if axes[i] is not None or isinstance(step, BlockDerivative):
            aligned[i] = _in_front(inputs[i], axes[i], size)
            for _ in range(deepest - depth):
                aligned[i] = aligned[i].unsqueeze(1)
    results = run(step, aligned)
    if not isinstance(step, BlockDerivative):
        return results
    return tuple(
        result.flatten(0, deepest - depths[model])
        for result, model in zip(results, step.models, strict=True)
    )
