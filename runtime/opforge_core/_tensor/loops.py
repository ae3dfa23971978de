"""Running a loop of a generated formula, op by op.

A loop's variables are a tuple, whose first member says whether it is running: a Python value, or a
tensor with an answer for each element. A step takes the number of steps so far and the variables,
and gives the next ones.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._catalogue import core_op
from opforge_core._tensor.blocks import widened

State = tuple[Any, ...]
Step = Callable[..., State]


def bound(value: Any) -> Any:
    """An argument of `range`. A count that a loop has carried on tensors is a float."""
    if not isinstance(value, Tensor):
        return operator.index(value)
    whole = core_op("astype")(value, np.dtype(np.int64))
    if value.dtype.kind not in "biu" and _any(whole != value):
        raise TypeError("range takes integers, but a bound has a fraction or is not finite")
    return whole


def count_on(count: int, model: Tensor) -> Tensor:
    result: Tensor = core_op("full")((), count, np.dtype(np.int64), model.device)
    return result


def repeat(step: Step, limit: int | None, state: State, gives_up: bool = False) -> State:
    last, _ = take_steps(step, limit, state)
    return _undefined_where(last[0], last, limit) if gives_up else last


def repeat_on_blocks(step: Step, limit: int | None, state: State, ranks: Sequence[int]) -> State:
    """Each block of a batch ends on its own. The variables have these numbers of core axes.

    The first step is always traced, so that whether there is a gradient doesn't turn on values.
    """
    count, where = 0, core_op("where")
    while count != limit and (_any(running := state[0]) or not count):
        following = step(count, *state)
        if _any(where(running, False, True)) or running.device == "meta":
            triples = zip(ranks, following, state, strict=True)
            following = tuple(where(widened(running, 0, r), new, old) for r, new, old in triples)
        state, count = following, count + 1
    return state


def rewind(
    step: Step,
    undo: Step,
    limit: int | None,
    state: State,
    returning: State,
    gives_up: bool = False,
) -> State:
    """Takes the steps, and then visits them from the last. `undo` gives the next `returning`."""
    states: dict[int, State] = {}

    def recorded(count: int, *state: Any) -> State:
        states[count] = state
        return step(count, *state)

    last, steps = take_steps(recorded, limit, state)
    for count in reversed(range(steps)):
        state = states.pop(count)
        returning = _where_running(state[0], undo(count, *state, *returning), returning)
    return last + (_undefined_where(last[0], returning, limit) if gives_up else returning)


def take_steps(step: Step, limit: int | None, state: State) -> tuple[State, int]:
    """No shape or dtype may turn on the values, nor whether there is a gradient. So with a tensor
    as the condition it goes on until those have settled, even if no element does."""
    count, idle, layouts = 0, 0, None
    while count != limit:
        if not _any(running := state[0]):
            if not isinstance(running, Tensor) or layouts == _layouts(state) or idle > len(state):
                break
            idle += 1
        layouts = _layouts(state)
        state, count = _where_running(running, step(count, *state), state), count + 1
    return state, count


def _layouts(state: State) -> list[object]:
    return [(x.shape, x.dtype, x.requires_grad) for x in state if isinstance(x, Tensor)]


def _any(running: Any) -> bool:
    if not isinstance(running, Tensor):
        return bool(running)
    if running.dtype.kind != "b":
        raise TypeError(f"a loop's condition must be bool, not {running.dtype}")
    return running.device != "meta" and bool(core_op("any")(running))


def _where_running(running: Any, following: State, state: State) -> State:
    if not isinstance(running, Tensor) or (
        running is following[0] and not running.ndim and _any(running)
    ):
        return following
    return tuple(
        core_op("where")(running, new, old) for new, old in zip(following, state, strict=True)
    )


def _undefined_where(stuck: Any, values: State, limit: int | None) -> State:
    if not _any(stuck):
        return values
    if not isinstance(stuck, Tensor):
        raise ValueError(f"a 'while' on shapes or parameters has not ended after {limit:,} steps")
    return tuple(core_op("where")(stuck, _undefined(value), value) for value in values)


def _undefined(value: Tensor) -> Tensor:
    """A product, so that its gradient is NaN too."""
    if value.dtype.kind in "biu":
        return _C.from_array(np.array(-1).astype(value.dtype), value.device)
    result: Tensor = core_op("multiply")(value, math.nan)
    return result
