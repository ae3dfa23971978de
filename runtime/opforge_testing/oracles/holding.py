"""Holding the operand of `stop_gradient` constant, while a derivative is taken; and likewise what
`astype` rounds off.

The expression runs once at the point, and those operands are recorded. Beside the point they are
played back in the same order.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

from opforge_testing.description import DType, Op
from opforge_testing.oracles.numbers import Number, Numbers, UndefinedError
from opforge_testing.oracles.scalar_model import ScalarModel

T = TypeVar("T")


def _stops_gradient(op: Op) -> bool:
    """Whether that is all it does. A pack's own op with no backward may just lack one."""
    kernel = op.program("kernel", "real")
    is_identity = kernel is not None and kernel.outputs == kernel.inputs
    return op.is_builtin and is_identity and op.results == ("same",) and not op.differentiable


def _held(caller: Op, callee: Op) -> list[str]:
    """A built-in op's gradient is its true derivative, whatever it holds on the way."""
    is_held = not caller.is_builtin and _stops_gradient(callee)
    return [parameter.name for parameter in callee.tensors if is_held]


@cache
def holds_constants(op: Op) -> bool:
    callers = [] if op.is_builtin else op.own_reach
    return op.narrows or any(_held(each, callee) for each in callers for callee in each.callees)


@cache
def constant_results(op: Op) -> list[int]:
    """The places of a built-in op's results that are `stop_gradient` of something, such as a
    statistic that comes with the main result. Its reference doesn't hold those constant. The
    first never counts, so a stray `stop_gradient` there fails the check."""
    kernel = op.program("kernel", "real")
    if not (op.is_builtin and kernel):
        return []
    stop = ("call", f"{op.pack}.stop_gradient")
    others = enumerate(kernel.outputs[1:], 1)
    return [i for i, name in others if kernel.steps.get(name, ())[:2] == stop]


@dataclass
class _Tape:
    recorded: list[Any] | None  # None while this one is being recorded
    seen: list[Any] = field(default_factory=list)
    course: list[str] = field(default_factory=list)
    callers: list[Op] = field(default_factory=list)

    def play(self, name: str, value: Any) -> Any:
        place = len(self.seen)
        self.seen.append(value)
        self.course.append(name)
        return self.recorded[place] if self.recorded and place < len(self.recorded) else value


_tape: ContextVar[_Tape | None] = ContextVar("tape", default=None)


def around(function: Callable[[Numbers], T], point: Numbers) -> tuple[T, Callable[[Numbers], T]]:
    """The function's value at the point, and the function with the constants that it has there."""

    def run(tape: _Tape, at: Numbers) -> T:
        token = _tape.set(tape)
        try:
            return function(at)
        finally:
            _tape.reset(token)

    def held(moved: Numbers) -> T:
        found = run(tape := _Tape(first.seen), moved)
        if tape.course != first.course:  # another branch, with constants of its own
            raise UndefinedError
        return found

    return run(first := _Tape(None), point), held


@contextmanager
def inside(op: Op) -> Iterator[None]:
    """While one of its expressions runs."""
    callers = tape.callers if (tape := _tape.get()) else []
    callers.append(op)
    try:
        yield
    finally:
        callers.pop()


def operands_of(callee: Op, values: dict[str, Any]) -> dict[str, Any]:
    if (tape := _tape.get()) is None:
        return values
    names = _held(tape.callers[-1], callee)
    return values | {name: tape.play(callee.name, values[name]) for name in names}


class HoldingModel(ScalarModel):
    def call(self, op: Op, operands: Numbers) -> list[Number]:
        values = dict(zip((p.name for p in op.operands), operands, strict=True))
        return super().call(op, list(operands_of(op, values).values()))

    def narrowed(self, number: Number, dtype: DType) -> Number:
        rounded, tape = super().narrowed(number, dtype), _tape.get()
        return number + tape.play(dtype.name, rounded - number) if tape else rounded

    def stage(
        self,
        op: Op,
        key: str,
        compute: DType,
        operands: Numbers,
        dtypes: list[DType] | None = None,
    ) -> list[Number]:
        with inside(op):
            return super().stage(op, key, compute, operands, dtypes)
