"""Running a Program. A step runs when its value is needed, so a branch not taken never does."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from opforge_testing.description import Loop, Program
from opforge_testing.findings import Reason
from opforge_testing.oracles.numbers import Index, UndefinedError


class Machine(Protocol):
    def literal(self, value: Any) -> Any: ...

    def select(self, condition: Any, then: Callable[[], Any], other: Callable[[], Any]) -> Any: ...

    def perform(self, action: str, detail: Any, operands: list[Any]) -> Any: ...

    def for_conditions(self) -> "Machine": ...

    def for_while(self) -> "Machine": ...


def run(program: Program, inputs: Sequence[Any], machine: Machine) -> list[Any]:
    evaluation = _Evaluation(program, inputs)
    return [evaluation.value(name, machine) for name in program.outputs]


class _Evaluation:
    def __init__(self, program: Program, inputs: Sequence[Any]) -> None:
        self._steps = program.steps
        self._given = dict(zip(program.inputs, inputs, strict=True))
        self._known: dict[tuple[str, Machine], Any] = {}

    def value(self, name: Any, machine: Machine) -> Any:
        if not isinstance(name, str):
            return machine.literal(name)
        if name in self._given:
            return _defined(self._given[name])
        if (key := (name, machine)) not in self._known:
            self._known[key] = self._step(machine, *self._steps[name])
        return self._known[key]

    def _step(self, machine: Machine, action: str, detail: Any, *names: Any) -> Any:
        value = self.value
        if action == "if":
            condition = value(detail, machine.for_conditions())
            then, other = names
            return machine.select(
                condition, partial(value, then, machine), partial(value, other, machine)
            )
        if action == "constant":
            return machine.literal(detail)
        if action == "loop":
            return _repeat(detail, [_attempt(value, name, machine) for name in names], machine)
        operands = [value(name, machine) for name in names]
        if action == "item":
            return _defined(operands[0][detail])
        return machine.perform(action, detail, operands)


def _repeat(loop: Loop, operands: list[Any], machine: Machine) -> list[Any]:
    """A variable without a value holds the error, which counts only if it is read."""
    machine, names = machine.for_while() if loop.gives_up else machine, loop.body.outputs
    state, outside, count = operands[: len(names)], operands[len(names) :], 0
    # On tensors even a step that no element takes gives the variables their shapes.
    while _any(running := _defined(state[0])) or (isinstance(running, np.ndarray) and not count):
        if count == loop.limit:
            if loop.gives_up:
                raise UndefinedError(Reason.ENDLESS)
            break
        value = _Evaluation(loop.body, [Index(count), *state, *outside]).value
        following = [_attempt(value, name, machine) for name in names]
        state = [
            _attempt(machine.select, running, partial(_defined, new), partial(_defined, old))
            for new, old in zip(following, state, strict=True)
        ]
        count += 1
    return state


def _any(running: Any) -> bool:
    return any(running.flat) if isinstance(running, np.ndarray) else bool(running)


def _attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except UndefinedError as error:
        return error


def _defined(value: Any) -> Any:
    if isinstance(value, UndefinedError):
        raise UndefinedError(value.reason)
    return value
