"""Making the branch of a `prim.rarely` an ordinary one, whose elements are packed into vectors.

Only a kernel's own loop can do so. Inlined in any other, such a branch stays on the slow path.
"""

from collections.abc import Sequence
from functools import lru_cache

from opforge_codegen.ir.dtypes import WIDE
from opforge_codegen.ir.scalar import Function, Value, branch, copy_of

# In instructions. A cheaper branch is quick enough one element at a time, and packing would only
# slow the usual ones.
_LEAST_COST = 200
# Nor is a kernel cut into stages for the sake of a cheap op that it calls.
_LEAST_CALLEE_COST = 64


@lru_cache(maxsize=4096)
def always_widens(function: Function) -> bool:
    """Whether it has widened numbers outside its branches of `prim.rarely`."""
    callees = (f for step in function.steps if step.form != "fallback" for f in called_by(step))
    values = (*function.parameters, *function.steps)
    return any(value.dtype is WIDE for value in values) or any(map(always_widens, callees))


def called_by(step: Value) -> tuple[Function, ...]:
    return step.iteration.bodies if step.iteration else (step.function,) if step.function else ()


def with_packed_rare_branches(function: Function) -> Function:
    if not _has_packable(function):
        return function
    labels = dict(function.labels)
    results = _packed(function, function.parameters, labels)
    return Function(function.name, function.parameters, results, labels)


@lru_cache(maxsize=4096)
def _has_packable(function: Function) -> bool:
    return function.has_rare_inputs and any(map(_is_packable, function.steps))


def _is_packable(step: Value) -> bool:
    if step.form == "fallback" and step.function:
        rare = step.function
        return bool(rare.parameters) and rare.cost >= _LEAST_COST and not always_widens(rare)
    callee = step.function if step.form == "invoke" else None
    return bool(callee and callee.cost >= _LEAST_CALLEE_COST and _has_packable(callee))


@lru_cache(maxsize=4096)
def _inlinable(fallback: Function) -> Function:
    stem, _, suffix = fallback.name.rpartition("_")
    name = f"{stem}_packed_{suffix}"
    return Function(name, fallback.parameters, fallback.results, fallback.labels)


def _packed(
    function: Function, arguments: Sequence[Value], labels: dict[Value, str]
) -> tuple[Value, ...]:
    copies = dict(zip(function.parameters, arguments, strict=True))
    for step in function.steps:
        if step in copies:
            continue
        operands = [copies[operand] for operand in step.operands]
        if not (step.function and _is_packable(step)):
            copies[step] = copy_of(step, operands, labels)
        elif step.form == "invoke":
            (copies[step],) = _packed(step.function, operands, labels)
        else:
            condition, usual, *given = operands
            (everywhere,) = branch(_inlinable(step.function), given)
            (call,) = everywhere.operands
            rare = everywhere.on((call.on((condition, *call.operands[1:])),))
            copies[step] = Value("select", step.dtype, (condition, rare, usual))
    return tuple(copies[result] for result in function.results)
