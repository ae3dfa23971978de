"""The shapes of a step with core dimensions, from lengths that may be symbolic."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from opforge_core._dispatch.fused.shapes import Dims, Layout
from opforge_core._dispatch.fused.tables import FusedOp
from opforge_core._faces.steps.blocks import BlockDerivative, BlockStep, FusedForward, located


def layout_of(
    op: FusedOp, arguments: Sequence[Tensor], stated: tuple[tuple[str, int], ...] = ()
) -> Layout:
    shapes = tuple([tuple(argument.shape) for argument in arguments])
    if not stated and all(type(length) is int for shape in shapes for length in shape):
        return op.shapes.layout(shapes, -1, ())
    return op.shapes.find_layout(shapes, -1, stated, _broadcast)


def _broadcast(*shapes: Dims) -> Dims:
    try:
        return tuple(torch.broadcast_shapes(*shapes))  # type: ignore[no-untyped-call]
    except RuntimeError as error:
        raise ValueError from error


def outputs_of(step: FusedForward, inputs: Sequence[Tensor]) -> list[tuple[Dims, Tensor | None]]:
    """Each one's shape, and an argument of that shape to lay it out like."""
    op, count = step.op, len(step.op.tensors)
    with located(op.name):
        batch, found, _ = layout_of(op, inputs[:count])
        ranks = [0] * len(step.settings) + [1] * len(step.lengths)
        if [each.ndim for each in inputs[count:]] != ranks:
            raise ValueError("the raw operator takes each parameter 0-d, and each length 1-d")
    lengths = (each.shape[0] for each in inputs[count + len(step.settings) :])
    dimensions = found | dict(zip(step.lengths, lengths, strict=True))
    forms: list[tuple[Dims, Tensor | None]] = []
    for core in op.shapes.results:
        shape = (*batch, *(dimensions[each] if isinstance(each, str) else each for each in core))
        alike = (
            argument
            for argument, own in zip(inputs, op.shapes.arguments, strict=False)
            if own == core and argument.ndim == len(shape) and argument.shape == shape
        )
        forms.append((shape, next(alike, None)))
    return forms + [(batch, None)] * step.saved


def batch(
    run: Callable[[Any, Sequence[Tensor]], tuple[Tensor, ...]],
    step: BlockStep,
    inputs: Sequence[Tensor],
    batch_axes: Sequence[int | None],
) -> tuple[Tensor, ...]:
    """The vmap rule. Each sample has its own gradient of an argument that they share."""
    name, aligned, depths = step.key.partition("/")[0], list(inputs), {}
    size = next(t.shape[a] for t, a in zip(inputs, batch_axes, strict=True) if a is not None)
    for i, (tensor, axis, rank) in enumerate(zip(inputs, batch_axes, step.ranks, strict=True)):
        if rank is None:
            if axis is not None:
                raise ValueError(f"{name}: vmap cannot map over a parameter")
        elif (depth := tensor.ndim - (axis is not None) - rank) < 0:
            raise ValueError(f"{name}: under vmap, an argument lacks its {rank} core dimension(s)")
        else:
            depths[i] = depth
    deepest = max(depths.values())
    for i, depth in depths.items():
        if (axis := batch_axes[i]) is not None:
            aligned[i] = inputs[i].movedim(axis, 0)
        elif isinstance(step, BlockDerivative):
            aligned[i] = inputs[i].expand(size, *inputs[i].shape)
        else:
            continue
        for _ in range(deepest - depth):
            aligned[i] = aligned[i].unsqueeze(1)
    results = run(step, aligned)
    if not isinstance(step, BlockDerivative):
        return results
    return tuple(
        result.flatten(0, deepest - depths[model])
        for result, model in zip(results, step.models, strict=True)
    )
