"""Handing a whole reduction or scan to a plug-in that has the GPU schedule.

Each function gives None where it can't, and the stages are then launched one by one.
"""

from collections.abc import Sequence

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._devices.interface import View
from opforge_core._devices.memory import spread_view, view_of
from opforge_core._devices.registry import loaded
from opforge_core._tables import Signature
from opforge_core._tensor import layouts

Dims = tuple[int, ...]
Tensors = tuple[Tensor, ...]


def _is_offered(operands: Tensors, shape: Dims) -> bool:
    plugin = loaded.get(operands[0].device)
    return bool(plugin and plugin.schedule and 0 not in shape)


def fold_on_plugin(
    kind: str, signature: Signature, operands: Tensors, results: Sequence[View], axes: Dims
) -> bool:
    """The results have the shape that the operands broadcast to. False if it can't."""
    element, combine, finish, _ = signature.kernels
    plugin, shape = loaded[operands[0].device], results[0].shape
    assert combine and plugin.schedule
    if any(
        tensor.device != plugin.name or tensor.dtype not in plugin.dtypes for tensor in operands
    ):
        raise RuntimeError("an argument was given other .data during the call")
    stages = [plugin.find(stage)[1] if stage else "" for stage in (element, combine, finish)]
    views = [spread_view(tensor, shape) for tensor in operands]
    return plugin.schedule.fold(plugin.find(combine)[0], kind, stages, views, results, axes)


def reduce_on_plugin(
    signature: Signature, operands: Tensors, shape: Dims, axes_mask: int, reduced: Dims
) -> Tensors | None:
    if not _is_offered(operands, shape):
        return None
    axes = tuple([axis for axis in range(len(shape)) if axes_mask >> axis & 1])
    kept = tuple([1 if axis in axes else length for axis, length in enumerate(shape)])
    results = tuple([_C.empty(reduced, dtype, operands[0].device) for dtype in signature.results])
    views = [spread_view(layouts.reshape(result, kept, False), shape) for result in results]
    return results if fold_on_plugin("reduction", signature, operands, views, axes) else None


def scan_on_plugin(
    signature: Signature, operands: Tensors, shape: Dims, axis: int, initial: int
) -> Tensors | None:
    if not _is_offered(operands, shape):
        return None
    device, longer = operands[0].device, (*shape[:axis], shape[axis] + initial, *shape[axis + 1 :])
    results = tuple([_C.empty(longer, dtype, device) for dtype in signature.results])
    views = [view_of(layouts.along(result, axis, slice(initial, None))) for result in results]
    if not fold_on_plugin("scan", signature, operands, views, (axis,)):
        return None
    if initial:
        *_, finish, start = signature.kernels
        assert start
        state = [_C.empty((), dtype, device) for dtype in start.dtypes]
        firsts = [layouts.along(result, axis, slice(1)) for result in results]
        start(*state)
        if finish:
            finish(*state, *operands[len(operands) - (finish.inputs - len(state)) :], *firsts)
        else:
            _C.copy_into(firsts[0], state[0])
    return results
