"""From a user's arguments to the tensors of an op with a signature, and back to `axis`."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from opforge_core._dispatch.fused.call import with_dimensions
from opforge_core._dispatch.fused.shapes import moved_axis
from opforge_core._dispatch.fused.tables import FusedOp
from opforge_core._faces.steps.blocks import FusedForward, located
from opforge_core._faces.torch import autograd, block_shapes, library, scalars
from opforge_core._tables import FLAG_PREFIX


def call(
    operator: library.Operator, step: FusedForward, values: Mapping[str, Any], device: torch.device
) -> tuple[Tensor, ...]:
    op, axis = step.op, -1
    parameters = {parameter.name: values[parameter.name] for parameter in step.settings}
    if op.takes_axis:
        scalars.refuse_numpy_scalars(op.name, {"axis": values["axis"]})
        axis = scalars.known(values["axis"])
    # Otherwise the kernel checks them as it runs, and a graph needs no guard on them.
    checks_now = bool(step.lengths) or device.type == "meta"
    shaping = {n: v for n, v in parameters.items() if checks_now or n in op.shapes.dimensions}
    scalars.refuse_numpy_scalars(op.name, shaping)
    tensors = {
        name: value
        if isinstance(value := values[name], Tensor)
        else scalars.as_tensor(value, dtype, device)
        for name, dtype in zip((*op.tensors, *parameters), step.inputs, strict=False)
    }
    lengths = []
    with located(op.name):
        for name, core in zip(op.tensors, op.shapes.arguments, strict=True):
            if core and (place := _place(axis, tensors[name])) is not None:
                tensors[name] = tensors[name].movedim(place, -1)
        tensors |= _stand_ins(op, tensors, parameters)
        if checks_now:
            stated = tuple((n, parameters[n]) for n in op.shapes.dimensions if n in parameters)
            layout = block_shapes.layout_of(op, [tensors[name] for name in op.tensors], stated)
            found = with_dimensions(op, parameters, layout.dimensions)
            flag = torch.zeros((), dtype=torch.bool, device=device)
            lengths = [flag.expand(found[name]) for name in step.lengths]
    inputs = [*tensors.values(), *lengths]
    results = autograd.apply(operator.step_for(inputs), inputs)
    with located(op.name):
        return tuple(
            each.movedim(-1, place) if core and (place := _place(axis, each)) is not None else each
            for each, core in zip(results, op.shapes.results, strict=False)
        )


def _place(axis: int, tensor: Tensor) -> int | None:
    return moved_axis(axis, tensor.ndim) if tensor.ndim else None


def _stand_ins(
    op: FusedOp, tensors: Mapping[str, Tensor], parameters: Mapping[str, Any]
) -> dict[str, Tensor]:
    """A block of zeros for each argument that is None."""
    cores = dict(zip(op.tensors, op.shapes.arguments, strict=True))
    absent = [name for name in cores if not parameters.get(FLAG_PREFIX + name, True)]
    if not absent:
        return {}
    lengths: dict[str | int, int] = {}
    for name, core in cores.items():
        if name not in absent:
            lengths.update(zip(core[::-1], tensors[name].shape[::-1], strict=False))
    lengths.update((n, max(parameters[n], 0)) for n in op.shapes.dimensions if n in parameters)
    return {
        name: tensors[name].expand(
            [lengths.get(n, 0) if isinstance(n, str) else n for n in cores[name]]
        )
        for name in absent
    }
