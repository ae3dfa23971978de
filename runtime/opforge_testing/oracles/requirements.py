"""An entry's `requires`, evaluated on parameters and dimensions."""

import operator
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

from opforge_testing.description import Op, Program
from opforge_testing.oracles import programs

Values = Mapping[str, Any]


class _Unknown:
    """What a step gives that raises. An `and` or `or` that doesn't need it drops it."""

    def __bool__(self) -> bool:
        raise TypeError

    def __eq__(self, other: object) -> bool:
        raise TypeError

    def __hash__(self) -> int:
        raise TypeError


class _Python:
    def literal(self, value: Any) -> Any:
        return value

    def select(self, condition: Any, then: Callable[[], Any], other: Callable[[], Any]) -> Any:
        if isinstance(condition, _Unknown):
            return condition
        return then() if condition else other()

    def perform(self, action: str, detail: Any, operands: list[Any]) -> Any:
        try:
            return detail(*operands)
        except (ArithmeticError, LookupError, TypeError, ValueError):
            return _Unknown()

    def for_conditions(self) -> "_Python":
        return self

    def for_while(self) -> "_Python":
        return self


def _run(op: Op, values: Values, *outputs: Any) -> list[Any]:
    assert op.requires
    inputs = [values.get(name, _Unknown()) for name in op.variables]
    program = Program(op.requires.inputs, op.requires.steps, outputs or op.requires.outputs)
    return programs.run(program, inputs, _Python())


def are_met(op: Op, values: Values) -> bool:
    return not op.requires or completed(op, values) is not None


def are_broken(op: Op, values: Values) -> bool:
    """Whether a condition is false, rather than raising."""
    if not op.requires or are_met(op, values):
        return False
    return any(type(_run(op, each)[0]) is int for each in _solutions(op, values))


def completed(op: Op, values: Values) -> Values | None:
    """With the dimensions that only results have, if the conditions can be met."""
    if not op.requires:
        return values
    return next((each for each in _solutions(op, values) if _run(op, each)[0] is None), None)


def _solutions(op: Op, values: Values) -> Iterator[Values]:
    """An equality that defines a dimension is linear in it."""
    missing = [name for name in op.dimensions if name not in values]
    if not missing or not op.requires:
        yield values
        return
    equalities = [step[2:] for step in op.requires.steps.values() if step[1] is operator.eq]
    for name in missing:
        for sides in equalities:
            (a, b), (c, d) = (_run(op, {**values, name: length}, *sides) for length in (0, 1))
            if all(type(side) is int for side in (a, b, c, d)) and (slope := c - d - a + b):
                yield from _solutions(op, {**values, name: (b - a) // slope})


@cache
def mentioned(op: Op) -> list[str]:
    if not op.requires:
        return []
    read = {x for step in op.requires.steps.values() for x in step[1:] if isinstance(x, str)}
    pairs = zip(op.variables, op.requires.inputs, strict=True)
    return [name for name, local_name in pairs if local_name in read]


@cache
def constants(op: Op) -> list[float]:
    """The numbers in the conditions, in order."""
    if not op.requires:
        return []
    found: list[Any] = []
    for name, step in op.requires.steps.items():
        if step[0] == "static":
            found += step[2:] or _run(op, {}, name)
    items = (x for each in found for x in (each if isinstance(each, tuple) else [each]))
    return sorted({x for x in items if type(x) in (int, float) and abs(x) < 2**63})
