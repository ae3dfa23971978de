"""Running an op with a signature: its fused loops on `cpu` or a GPU, and op by op anywhere else."""

from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import Any

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._dispatch.fused.backward import record
from opforge_core._dispatch.fused.call import Tensors, planned_call
from opforge_core._dispatch.fused.tables import FusedOp
from opforge_core._tables import Definition, Signature
from opforge_core._tensor.rules import copy_to_save

_requires_grad = attrgetter("requires_grad")


def tables_of(definition: Definition) -> FusedOp:
    assert isinstance(definition.run, partial)
    op: FusedOp = definition.run.args[0]
    return op


def run(
    op: FusedOp,
    signature: Signature,
    device: str,
    operands: Tensors,
    settings: tuple[Any, ...],
    outs: Sequence[Tensor | None] = (),
) -> Tensors:
    """`outs` are those that a result may be computed into."""
    if not (any(map(_requires_grad, operands)) and _C.grad_mode.get()):
        return planned_call(op, signature, device, operands, settings).forward(operands, outs)[0]
    if not op.saves_copies:
        return _run(op, signature, device, operands, settings, outs)
    pairs = zip(op.tensors, operands, strict=True)
    operands = tuple([copy_to_save(x) if name in op.saves_copies else x for name, x in pairs])
    results = _run(op, signature, device, operands, settings, outs)
    return tuple(map(copy_to_save, results)) if "result" in op.saves_copies else results


def _run(
    op: FusedOp,
    signature: Signature,
    device: str,
    operands: Tensors,
    settings: tuple[Any, ...],
    outs: Sequence[Tensor | None] = (),
) -> Tensors:
    call = planned_call(op, signature, device, operands, settings)
    results, saved = call.forward(operands, outs)
    if _C.grad_mode.get() and record(call, operands, results, saved):
        if (tape := _C.tape.get()) is not None:
            tape.append((partial(_run_again, op, signature, device, settings), operands, results))
    return results


def _run_again(
    op: FusedOp, signature: Signature, device: str, settings: tuple[Any, ...], *operands: Tensor
) -> Tensors:
    return _run(op, signature, device, operands, settings)
