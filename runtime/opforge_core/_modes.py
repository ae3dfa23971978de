"""Switches that hold within a block, for the current thread or async task alone."""

import functools
import inspect
from collections.abc import Callable, Generator
from contextvars import ContextVar
from threading import get_ident
from typing import Any, TypeVar

from opforge_core import _C

F = TypeVar("F", bound=Callable[..., Any])
R = TypeVar("R")

# A block's setting is [value, outer setting, thread, whether it has ended], as src/switch.c reads.
_OUTER, _HAS_ENDED = 1, 3

# The open blocks, as nested pairs. They live here and not in the Mode, so that one Mode can be
# entered by several threads at once.
_open_blocks: ContextVar[Any] = ContextVar("open_blocks", default=None)


def call_with(switch: "_C.Switch[Any]", value: object, function: Callable[..., R], *args: Any) -> R:
    """Calls with the switch set. Unlike with a `with` block, no Ctrl-C can leave it set."""
    variable = switch.variable
    outer = variable.get()
    setting = [value, outer, get_ident(), False]
    try:
        variable.set(setting)
        return function(*args)
    finally:
        setting[_HAS_ENDED] = True
        variable.set(outer)


class Mode:
    """A context manager, and a decorator, that sets one switch."""

    def __init__(self, switch: "_C.Switch[Any]", value: object) -> None:
        self._variable = switch.variable
        self._value = value

    def __enter__(self) -> None:
        setting = [self._value, self._variable.get(), get_ident(), False]
        _open_blocks.set(((self, setting), _open_blocks.get()))
        self._variable.set(setting)

    def __exit__(self, *exception: object) -> None:
        # Blocks in suspended generators can end out of order.
        skipped, entries = [], _open_blocks.get()
        while entries and entries[0][0] is not self:
            skipped.append(entries[0])
            entries = entries[1]
        if entries:
            (_, setting), entries = entries
            setting[_HAS_ENDED] = True
            self._variable.set(setting[_OUTER])
            for entry in reversed(skipped):
                entries = (entry, entries)
            _open_blocks.set(entries)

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
