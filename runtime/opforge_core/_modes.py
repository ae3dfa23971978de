"""Switches that hold within a block, for the current thread or async task alone."""

import functools
import inspect
from collections.abc import Callable, Generator
from contextvars import ContextVar
from typing import Any, TypeVar

from opforge_core import _C

F = TypeVar("F", bound=Callable[..., Any])
R = TypeVar("R")

# The values to restore, as nested pairs. They live here and not in the Mode, so that one Mode can
# be entered by several threads at once.
_outer_values: ContextVar[Any] = ContextVar("outer_values", default=None)


def call_with(
    variable: ContextVar[Any], value: object, function: Callable[..., R], *args: Any
) -> R:
    """Calls with the variable set. Unlike with a `with` block, no Ctrl-C can leave it set."""
    outer = variable.get()
    try:
        variable.set(value)
        return function(*args)
    finally:
        variable.set(outer)


class Mode:
    """A context manager, and a decorator, that sets one context variable."""

    def __init__(self, variable: ContextVar[Any], value: object) -> None:
        self._variable = variable
        self._value = value

    def __enter__(self) -> None:
        _outer_values.set(((self, self._variable.get()), _outer_values.get()))
        self._variable.set(self._value)

    def __exit__(self, *exception: object) -> None:
        # Blocks in suspended generators can end out of order.
        skipped, entries = [], _outer_values.get()
        while entries and entries[0][0] is not self:
            skipped.append(entries[0])
            entries = entries[1]
        if entries:
            (_, outer), entries = entries
            self._variable.set(outer)
            for entry in reversed(skipped):
                entries = (entry, entries)
            _outer_values.set(entries)

    def __call__(self, function: F) -> F:
        def plain(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Any:
            return (yield from self._resume_within(function(*args, **kwargs)))

        if inspect.isasyncgenfunction(function):
            raise TypeError("use a `with` block inside an async generator, not the decorator")
        wrapper: Any = coroutine if inspect.iscoroutinefunction(function) else plain
        wrapper = generator if inspect.isgeneratorfunction(function) else wrapper
        return functools.wraps(function)(wrapper)  # type: ignore[return-value]

    def _resume_within(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """The mode holds while the generator runs, but not while it is suspended."""
        resume: Callable[[Any], Any] = steps.send
        sent: Any = None
        while True:
            try:
                with self:
                    value = resume(sent)
            except StopIteration as stop:
                return stop.value
            try:
                resume, sent = steps.send, (yield value)
            except BaseException as error:
                resume, sent = steps.throw, error


class no_grad(Mode):
    """Within this, ops record nothing, and leaves that require grad may be written."""

    def __init__(self) -> None:
        super().__init__(_C.grad_mode, False)


class enable_grad(Mode):
    """Within this, ops are recorded again, even inside `no_grad`."""

    def __init__(self) -> None:
        super().__init__(_C.grad_mode, True)


def is_grad_enabled() -> bool:
    """Whether ops are being recorded in this thread or async task."""
    return _C.grad_mode.get()
