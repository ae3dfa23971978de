"""Running an op with a signature: its fused loops on `cpu`, and op by op anywhere else."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._dispatch.fused.backward import record
from opforge_core._dispatch.fused.call import Tensors, planned_call
from opforge_core._dispatch.fused.tables import FusedOp
from opforge_core._tables import Definition, Signature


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
    call = planned_call(op, signature, device, operands, settings)
    results, saved = call.forward(operands, outs)
    if _C.grad_mode.get() and record(call, operands, results, saved):
        if (tape := _C.tape.get()) is not None:
            tape.append((partial(_run_again, op, signature, device, settings), operands, results))
    return results


def _run_again(
    op: FusedOp, signature: Signature, device: str, settings: tuple[Any, ...], *operands: Tensor
) -> Tensors:
    return run(op, signature, device, operands, settings)
