"""Running a loop or a branch of a generated Python kernel, on whole arrays.

A loop's variables are a tuple, whose first member says which elements are still running. A step
takes the number of steps so far, the variables and the outside values, and gives the next ones.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from opforge_core._numerics import primitives
from opforge_core._numerics.doubled import Doubled
from opforge_core._numerics.wide import Wide

State = tuple[Any, ...]
Step = Callable[..., Any]

_MOST_KEPT = 16  # states; a derivative computes those of a longer stretch again


def repeat(step: Step, limit: int | None, state: State, outside: State) -> State:
    return take_steps(partial(_advance, step, outside), limit, state)[0]


def rewind(
    step: Step, undo: Step, limit: int | None, state: State, returning: State, outside: State
) -> State:
    """Takes the steps, and then visits them from the last. `undo` gives the next `returning`."""
    advance = partial(_advance, step, outside)

    def through(first: int, end: int, state: State, returning: State) -> State:
        if end - first > _MOST_KEPT:
            middle, later = (first + end) // 2, state
            for count in range(first, middle):
                later = advance(count, later)
            return through(first, middle, state, through(middle, end, later, returning))
        states = [state]
        for count in range(first, end - 1):
            states.append(advance(count, states[-1]))
        for count, state in reversed(list(zip(range(first, end), states, strict=False))):
            following = undo(np.int64(count), *state, *returning, *outside)
            returning = _where_running(state[0], following, returning)
        return returning

    last, steps = take_steps(advance, limit, state)
    return last + through(0, steps, state, returning)


def branch(function: Step, needed: Any, zeros: State, *arguments: Any) -> State:
    """Calls the function on the elements that need it alone. The others get the zeros."""
    if not np.any(needed):
        return needed, *zeros
    if np.all(needed):
        return needed, *_where_running(needed, function(*arguments), zeros)
    arrays = [x for each in arguments for x in _parts(each)]
    mask = np.broadcast_to(needed, np.broadcast_shapes(*map(np.shape, (needed, *arrays))))
    places = np.cumsum(mask).reshape(mask.shape) - 1

    def packed(array: Any) -> Any:
        return primitives.kernel_input(np.broadcast_to(array, mask.shape, subok=True)[mask])

    found = function(*(_mapped(packed, each) for each in arguments))
    results = found if isinstance(found, tuple) else (found,)
    spread = tuple(_mapped(lambda array: array[places], each) for each in results)
    return needed, *_where_running(needed, spread, zeros)


def _parts(number: Any) -> State:
    return (number.hi, number.lo) if isinstance(number, Doubled) else (number,)


def _mapped(function: Callable[[Any], Any], number: Any) -> Any:
    """A single value stands for every element, and stays as it is."""
    parts = [function(part) if np.ndim(part) else part for part in _parts(number)]
    return Doubled(*parts) if isinstance(number, Doubled) else parts[0]


def take_steps(
    advance: Callable[[int, State], State], limit: int | None, state: State
) -> tuple[State, int]:
    count = 0
    while count != limit and np.any(state[0]):
        state, count = advance(count, state), count + 1
    return state, count


def _advance(step: Step, outside: State, count: int, state: State) -> State:
    return _where_running(state[0], step(np.int64(count), *state, *outside), state)


def _where_running(running: Any, following: Any, state: Sequence[Any]) -> State:
    following = following if isinstance(following, tuple) else (following,)
    if np.all(running):
        return tuple(following)
    return tuple(
        new.where(running, old)
        if isinstance(new, Doubled | Wide)
        else primitives.select(running, new, old)
        for new, old in zip(following, state, strict=True)
    )
