"""The block of zeros that an op with a signature gets for an argument that is None."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._dispatch import fused
from opforge_core._dispatch.fused.call import Tensors, planned_call
from opforge_core._dispatch.fused.shapes import Dims, as_axes, core_place
from opforge_core._dispatch.fused.tables import FusedOp
from opforge_core._dtypes import DType
from opforge_core._tables import FLAG_PREFIX, Definition, Signature

_LARGEST_KEPT = 4096  # elements of a stand-in, in each of the many launches that the core keeps


def run(
    op: FusedOp,
    signature: Signature,
    device: str,
    operands: tuple[Tensor, ...],
    settings: tuple[Any, ...],
    *outs: Sequence[Tensor | None],
) -> tuple[Tensor, ...]:
    return fused.run(
        op, signature, device, _completed(op, device, operands, settings), settings, *outs
    )


def bare_launch(
    definition: Definition, signature: Signature, operands: Tensors, settings: tuple[Any, ...]
) -> object:
    """For the core, which keeps it, and so repeats a call on `cpu` without Python: the loop, the
    forms of its outputs, and for each operand its stand-in or None."""
    op, whole = fused.tables_of(definition), operands
    if definition.parameters[-1].flag_of >= 0:
        whole = _completed(op, "cpu", operands, settings)
    bare = planned_call(op, signature, "cpu", whole, settings).bare_launch()
    made = tuple([None if new is old else new for new, old in zip(whole, operands, strict=True)])
    if bare is None or any(each is not None and each.size > _LARGEST_KEPT for each in made):
        return None
    return (*bare, made)


def _completed(op: FusedOp, device: str, operands: Tensors, settings: tuple[Any, ...]) -> Tensors:
    values = dict(zip(op.settings, settings, strict=True))
    cores = dict(zip(op.tensors, op.shapes.arguments, strict=True))
    tensors = dict(zip(op.tensors, operands, strict=True))
    if absent := [n for n, core in cores.items() if core and not values.get(FLAG_PREFIX + n, True)]:
        lengths = _dimensions(op, {n: t for n, t in tensors.items() if n not in absent}, values)
        for name in absent:
            shape = tuple([lengths.get(n, 0) if isinstance(n, str) else n for n in cores[name]])
            tensors[name] = _zeros(shape, tensors[name].dtype, device)
    return tuple(tensors.values())


def _zeros(shape: Dims, dtype: DType, device: str) -> Tensor:
    return _unwritten(shape, dtype) if device == "cpu" else _C.empty(shape, dtype, device, True)


@lru_cache(maxsize=16)
def _unwritten(shape: Dims, dtype: DType) -> Tensor:
    """However long it is, its pages are all the system's one page of zeros."""
    zeros = np.zeros(shape, dtype)
    zeros.flags.writeable = False
    return _C.from_array(zeros, "cpu")


def _dimensions(
    op: FusedOp, given: Mapping[str, Tensor], settings: Mapping[str, Any]
) -> dict[str | int, int]:
    """It leaves any mistake in the shapes for the call itself to find."""
    found: dict[str | int, int] = {}
    for name, tensor in given.items():
        core, shape = op.shapes.arguments[op.tensors.index(name)], tensor.shape
        axis = (
            core_place(settings["axis"], len(shape)) if op.takes_axis and core and shape else None
        )
        lengths = shape[::-1] if axis is None else [math.prod(shape[i] for i in as_axes(axis))]
        found |= zip(core[::-1], lengths, strict=False)
    return found | {n: max(settings[n], 0) for n in op.shapes.dimensions if n in settings}
