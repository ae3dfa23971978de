"""Three levels of a reduction's tree as one function, so that they run in registers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from opforge_codegen.analysis.plan import OpPlan
from opforge_codegen.language.scalar import Function, Value
from opforge_codegen.model import Kind

# A larger `combine` is bound by its arithmetic, and seven copies would only slow the compiler.
_LARGEST_UNROLLED = 24


@cache
def unrolled_combines(op: OpPlan) -> dict[Function, str]:
    """For each cheap `combine`, its form on eight states, with the name that the runtime seeks."""
    if op.op.kind is not Kind.REDUCTION:
        return {}
    combines = dict.fromkeys(signature.kernels[1] for signature in op.signatures)
    return {
        _of_eight(combine): f"{op.function_names[combine]}_of_eight"
        for combine in combines
        if combine and combine.size <= _LARGEST_UNROLLED and not combine.is_costly
    }


def _of_eight(combine: Function) -> Function:
    states = [
        tuple(Value("parameter", part.dtype, name=f"state{i}") for part in combine.results)
        for i in range(8)
    ]
    parameters = tuple(part for state in states for part in state)
    while len(states) > 1:
        pairs = zip(states[::2], states[1::2], strict=True)
        states = [_inlined(combine, left + right) for left, right in pairs]
    return Function(combine.name, parameters, states[0], {})


def _inlined(function: Function, arguments: Sequence[Value]) -> tuple[Value, ...]:
    copies = dict(zip(function.parameters, arguments, strict=True))
    for step in function.steps:
        if step not in copies:
            copies[step] = replace(step, operands=tuple(copies[each] for each in step.operands))
    return tuple(copies[result] for result in function.results)
