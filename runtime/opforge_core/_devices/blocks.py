"""Handing the loop of an op with a signature to a plug-in that has the GPU schedule."""

import math
from collections.abc import Callable, Sequence

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._catalogue import core_op
from opforge_core._devices.folds import fold_on_plugin
from opforge_core._devices.libraries import Loop, OpLibrary, name_of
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
    """It does what a `_C.BlockLauncher` does on `cpu`."""
    plugin, loop, rows = loaded[device], found[1], math.prod(batch)
    assert plugin.schedule
    plan = plugin.schedule.block_plan(*found, batch, integers, reals)
    dtypes, cores, _ = zip(*formats, strict=True)

    def launch(tensors: Tensors) -> bool:
        if any(tensor.device != device for tensor in tensors):
            raise RuntimeError("an argument was given other .data during the call")
        used, sum_bytes = list(tensors), [0] * len(tensors)
        staged: dict[int, Tensor] = {}  # what is written in place of an output
        for i, (tensor, dtype, core) in enumerate(zip(tensors, dtypes, cores, strict=True)):
            fits = tensor.dtype == dtype or (tensor.dtype in plugin.dtypes and i not in loop.exact)
            size = math.prod(core)
            if i < len(loop.inputs):
                if not fits:
                    used[i] = _C.copy_into(_C.empty(tensor.shape, dtype, device), tensor)
            elif size and tensor.size == size and rows > 1:
                sum_bytes[i] = size * dtype.itemsize
            elif tensor.size < rows * size or not fits:
                used[i] = staged[i] = _C.empty(batch + core, dtype, device)
        teams, stored = plan.teams(sum(sum_bytes)), [name_of(tensor.dtype) for tensor in used]
        half = next((name_of(tensor.dtype) for tensor in used if is_half(tensor.dtype)), None)
        for i in (i for i, nbytes in enumerate(sum_bytes) if nbytes):
            staged[i] = _C.empty((teams, *cores[i]), dtypes[i], device)
            used[i] = layouts.along(staged[i], 0, slice(1))
            if half and stored[i] == "float32" and i not in loop.exact:
                stored[i] = half  # a sum ignores it, so the kernel for no sum will do
        views = [spread_view(each, batch + core) for each, core in zip(used, cores, strict=True)]
        failed = plan.run(views, tuple(stored), teams, sum_bytes)
        for i, terms in staged.items():
            _add_up(terms, tensors[i], terms.ndim - len(cores[i]))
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
