"""What a step of an expression does, read from the kernel of the op that it calls."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from opforge_testing.description import Op, Program, described

# The primitives that change course where one operand passes another. A string is a position.
_COMPARED: dict[str, tuple[Any, Any]] = {
    **dict.fromkeys(("less", "less_equal", "equal", "not_equal"), ("0", "1")),
    **dict.fromkeys(("abs", "signbit"), ("0", 0)),
    "copysign": ("1", 0),
}


@cache
def primitive_of(op: Op, variant: str) -> str | None:
    """The primitive that is all of the op's kernel, if one is."""
    program = op.program("kernel", variant)
    if not program or len(program.steps) != 1:
        return None
    ((action, detail, *operands),) = program.steps.values()
    return str(detail) if action == "primitive" and tuple(operands) == program.inputs else None


def is_test(action: str, detail: Any) -> bool:
    """Whether the step's result is a condition."""
    if action == "call":
        return described(detail).results == ("bool",)
    return action == "primitive" and _COMPARED.get(detail) == ("0", "1")


def compared(action: str, detail: Any, operands: Sequence[Any]) -> list[tuple[Any, Any]]:
    """The pairs of operands, or of one and a number, on whose order the step's course hangs."""
    pairs = _compared(action, detail) if action in ("call", "primitive") else []
    return [(operands[int(a)], operands[int(b)] if isinstance(b, str) else b) for a, b in pairs]


@cache
def _compared(action: str, detail: str) -> list[tuple[Any, Any]]:
    if action == "primitive":
        return [_COMPARED[detail]] if detail in _COMPARED else []
    op = described(detail)
    if primitive := primitive_of(op, "real"):
        return _compared("primitive", primitive)
    program = op.program("kernel", "real")
    # Where an op that rounds changes from one formula to another is for its own tests.
    if not program or not (op.bound("real") == 0 or is_test(action, detail)):
        return []
    positions = {p.name: str(number) for number, p in enumerate(op.parameters)}
    found = []
    for inner, its_detail, *names in program.steps.values():
        for first, second in compared(inner, its_detail, names):
            for a in _sources(program, first):
                for b in _sources(program, second):
                    pair = sorted((positions.get(a, a), positions.get(b, b)), key=_literals_last)
                    if a != b and isinstance(pair[0], str):
                        found.append((pair[0], pair[1]))
    return list(dict.fromkeys(found))


def _literals_last(item: Any) -> tuple[bool, Any]:
    return not isinstance(item, str), item


def _sources(program: Program, name: Any) -> Iterator[Any]:
    """The inputs and literals that a value may be, unchanged."""
    if not isinstance(name, str) or name in program.inputs:
        yield name
    elif program.steps[name][0] == "if":
        for branch in program.steps[name][2:]:
            yield from _sources(program, branch)
