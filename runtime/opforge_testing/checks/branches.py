"""Which branches of an op's expressions the tests' inputs reach."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opforge_testing import findings
from opforge_testing.description import Op, Program, described
from opforge_testing.inputs.cases import input_dtypes
from opforge_testing.inputs.inventory import special_calls, value_calls
from opforge_testing.inputs.traces import UNKNOWN, Trace, as_composites, traces

_SYMBOLS = {
    **{"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "=="},
    **{"not_equal": "!=", "logical_and": "and", "logical_or": "or"},
    **{"add": "+", "subtract": "-", "multiply": "*", "divide": "/"},
}
Branch = tuple[str, str, bool]  # an expression's key, a condition, and its value


def has_branches(op: Op) -> bool:
    steps = (step for program in op.programs.values() for step in program.all_steps())
    return any(step[0] == "if" for step in steps)


def check_branches(forms: list[Op]) -> None:
    reached: dict[Branch, bool] = {}
    for op, dtype in ((form, dtype) for form in forms for dtype in input_dtypes(form)):
        if op.has_long_loop and dtype not in op.declared_dtypes:
            continue  # slow, and promoted to a dtype that is tried
        calls = [*value_calls(op, dtype), *special_calls(op, dtype)]
        if op.kind == "fused":
            calls = [block for call in calls for block in as_composites(call)]
        for call in calls:
            for key, trace in traces(call, is_elementwise=False).items():
                for condition, side, is_reached in _branches(trace):
                    branch = key, condition, side
                    reached[branch] = reached.get(branch, False) or is_reached
    for key, condition, side in (branch for branch in reached if not reached[branch]):
        text = (
            f"no input reached the branch of {key.partition('.')[0]} where `{condition}` is {side}"
        )
        findings.current().warn(text, 0, text)


def _branches(trace: Trace, elements: Any = np.True_) -> Iterator[tuple[str, bool, bool]]:
    """A branch within one that wasn't reached isn't listed."""
    program = trace.program
    needed: dict[Any, Any] = dict.fromkeys(program.outputs, elements)  # by which elements

    def need(name: Any, mask: Any) -> None:
        if isinstance(name, str) and mask.any():
            needed[name] = _either(needed.get(name, np.False_), mask)

    for name, (action, detail, *operands) in reversed(list(program.steps.items())):
        if (mask := needed.get(name)) is None:
            continue
        if action == "if" and trace[detail] is not UNKNOWN:
            need(detail, mask)
            condition = np.asarray(trace[detail], bool)
            for operand, side in zip(operands, (True, False), strict=True):
                taken = _both(mask, condition == side)
                need(operand, taken)
                # Which settings are tried is up to the entry's `cases`.
                if isinstance(trace[detail], np.ndarray):
                    yield _text(program, detail, 3), side, bool(taken.any())
            continue
        if action == "loop":
            for step in trace.steps_of(name):
                running = _both(mask, np.asarray(step[step.program.inputs[1]], bool))
                if running.any():
                    yield from _branches(step, running)
        is_elementwise = action not in ("call", "subscript", "unpacked") or (
            action == "call" and described(detail).kind == "elementwise"
        )
        for operand in operands:
            need(operand, mask if is_elementwise else np.True_)


def _both(a: Any, b: Any) -> Any:
    return a & b if _broadcast(a, b) else b


def _either(a: Any, b: Any) -> Any:
    return a | b if _broadcast(a, b) else np.True_


def _broadcast(a: Any, b: Any) -> bool:
    if a.shape == b.shape or not (a.shape and b.shape):
        return True
    pairs = zip(a.shape[::-1], b.shape[::-1], strict=False)
    return all(m == n or 1 in (m, n) for m, n in pairs)


def _text(program: Program, name: Any, depth: int) -> str:
    """Roughly as the spec has it."""
    is_unnamed = isinstance(name, str) and name.partition("_")[0] == "t" and name in program.steps
    if not is_unnamed:
        return str(name)
    action, detail, *operands = program.steps[name]
    if action == "limit":
        return str(detail)
    if not depth or action not in ("call", "primitive"):
        return "..."
    function = detail.rpartition(".")[2]
    texts = [_text(program, operand, depth - 1) for operand in operands]
    if function not in _SYMBOLS:
        return f"{function}({', '.join(texts)})"
    text = f" {_SYMBOLS[function]} ".join(texts)
    return text if depth == 3 else f"({text})"
