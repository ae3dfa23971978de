"""Running a Program. A step runs when its value is needed, so a branch not taken never does."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from opforge_testing.description import Program


class Machine(Protocol):
    def literal(self, value: Any) -> Any: ...

    def select(self, condition: Any, then: Callable[[], Any], other: Callable[[], Any]) -> Any: ...

    def perform(self, action: str, detail: Any, operands: list[Any]) -> Any: ...

    def for_conditions(self) -> "Machine": ...


def run(program: Program, inputs: Sequence[Any], machine: Machine) -> list[Any]:
    given = dict(zip(program.inputs, inputs, strict=True))
    known: dict[tuple[str, Machine], Any] = {}

    def value(name: Any, machine: Machine) -> Any:
        if not isinstance(name, str):
            return machine.literal(name)
        if name in given:
            return given[name]
        if (name, machine) not in known:
            known[name, machine] = step(machine, *program.steps[name])
        return known[name, machine]

    def step(machine: Machine, action: str, detail: Any, *names: Any) -> Any:
        if action == "if":
            condition = value(detail, machine.for_conditions())
            then, other = names
            return machine.select(
                condition, lambda: value(then, machine), lambda: value(other, machine)
            )
        operands = [value(name, machine) for name in names]
        if action == "item":
            return operands[0][detail]
        return machine.perform(action, detail, operands)

    return [value(name, machine) for name in program.outputs]
