"""Handing the loop of an op with a signature to a plug-in that has the GPU schedule."""

import math
from collections.abc import Callable, Sequence

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._catalogue import core_op
from opforge_core._devices.folds import fold_on_plugin
from opforge_core._devices.libraries import Loop, OpLibrary
from opforge_core._devices.memory import spread_view
from opforge_core._devices.registry import loaded
from opforge_core._dtypes import DType, is_half
from opforge_core._tensor import layouts

Dims = tuple[int, ...]
Tensors = tuple[Tensor, ...]


def loop_on_plugin(device: str, pack: str, op: str, name: str) -> tuple[OpLibrary, Loop] | None:
    """None if the op must run op by op there."""
    plugin = loaded.get(device)
    if not name or not plugin or not plugin.schedule or not plugin.has_library(pack, op):
        return None
    library = plugin.library(pack, op)
    loop = library.loops.get(name)
    return (library, loop) if loop and plugin.schedule.runs(loop) else None


def plugin_launcher(
    device: str,
    found: tuple[OpLibrary, Loop],
    batch: Dims,
    formats: Sequence[tuple[DType, Dims, bool]],
    integers: Dims,
    reals: Sequence[float],
) -> Callable[[Tensors], bool]:
    """It does what `_C.run_blocks` does on `cpu`."""
    schedule, loop = loaded[device].schedule, found[1]
    assert schedule
    plan, rows, inputs = (
        schedule.block_plan(*found, batch, integers, reals),
        math.prod(batch),
        len(loop.inputs),
    )

    def launch(tensors: Tensors) -> bool:
        if any(tensor.device != device for tensor in tensors):
            raise RuntimeError("an argument was given other .data during the call")
        used, stored = list(tensors), [tensor.dtype.name for tensor in tensors]
        sum_bytes, staged = [0] * len(tensors), dict[int, Tensor]()
        for i, (dtype, core, _) in list(enumerate(formats))[inputs:]:
            size, own_rows = (
                math.prod(core),
                math.prod(tensors[i].shape[: tensors[i].ndim - len(core)]),
            )
            if size and own_rows == 1 < rows:
                sum_bytes[i] = size * dtype.itemsize
                if dtype.name == "float32" and i not in loop.exact:  # one kernel serves both ways
                    stored[i] = next((t.dtype.name for t in tensors if is_half(t.dtype)), stored[i])
            elif size and (own_rows < rows or (i in loop.exact and tensors[i].dtype != dtype)):
                used[i] = staged[i] = _C.empty(batch + core, dtype, device)
                stored[i] = dtype.name
        teams = plan.teams(sum(sum_bytes))
        for i, (dtype, core, _) in enumerate(formats):
            if sum_bytes[i]:
                staged[i] = _C.empty((teams, *core), dtype, device)
                used[i] = layouts.along(staged[i], 0, slice(1))
        views = [
            spread_view(t, batch + core) for t, (_, core, _) in zip(used, formats, strict=True)
        ]
        failed = plan.run(views, tuple(stored), teams, sum_bytes)
        for i, terms in staged.items():
            _add_up(terms, tensors[i], terms.ndim - len(formats[i][1]))
        return failed

    return launch


def _add_up(terms: Tensor, target: Tensor, batch_rank: int) -> None:
    """Along the batch axes that the target lacks."""
    if terms.size == target.size:
        _C.copy_into(target, layouts.reshape(terms, target.shape, False))
        return
    kept = ((1,) * terms.ndim + target.shape)[-terms.ndim :]
    axes = tuple(axis for axis in range(batch_rank) if kept[axis] == 1)
    signature = core_op("sum")._definition.signatures.find(terms.dtype.name)
    assert signature
    total = spread_view(layouts.reshape(target, kept, False), terms.shape)
    fold_on_plugin("reduction", signature, (terms,), [total], axes)
