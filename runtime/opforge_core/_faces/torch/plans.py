"""Remembering what an eager call came to, since working that out costs more than a small kernel.

A plan serves the calls whose tensors have the same dtypes and ranks, and whose numbers are equal.
A view's also needs the same shape.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from opforge_core._faces.steps.step import Step

_MOST_PLANS = 1024


class Plan(NamedTuple):
    step: Step
    inputs: tuple[int | Tensor, ...]  # the place of each among the values, or a constant
    results: int  # how many of the outputs they are

    def inputs_for(self, values: Sequence[Any]) -> list[Tensor]:
        return [values[each] if isinstance(each, int) else each for each in self.inputs]


class ViewPlan(NamedTuple):
    take: Callable[[Tensor], Tensor]
    has_adjoint: bool  # whether the op's gradient is known to be the one that PyTorch would give


_plans: dict[Hashable, Plan | ViewPlan] = {}
find = _plans.get


def remember(key: Hashable, plan: Plan | ViewPlan) -> None:
    if len(_plans) >= _MOST_PLANS:
        _plans.clear()
    _plans[key] = plan


def described(values: Sequence[Any]) -> tuple[Hashable, ...] | None:
    """None if one is more than a tensor, a plain setting or a tuple of integers."""
    words: list[Any] = []
    for value in values:
        kind = type(value)
        if isinstance(value, Tensor):
            words.append((value.dtype, value.ndim))
        elif kind is float:
            words.append((kind, value.hex()))  # -0.0 equals 0.0
        elif kind in (int, bool, str, type(None)) or (
            kind is tuple and all(type(item) is int for item in value)
        ):
            words.append((kind, value))
        else:
            return None
    return tuple(words)


class Recording:
    """What the common layer did for one call."""

    def __init__(self) -> None:
        self.constants: list[Tensor] = []
        self.applied: list[tuple[Step, Sequence[Tensor], Sequence[Tensor]]] = []

    def keep(self, key: Hashable, values: Sequence[Any], results: Sequence[Tensor]) -> None:
        """If it only applied one step, to all the tensors and to constants."""
        places = [(id(value), i) for i, value in enumerate(values) if isinstance(value, Tensor)]
        known: dict[int, int | Tensor] = dict(places)
        if len(self.applied) != 1 or len(known) < len(places):
            return
        ((step, inputs, outputs),) = self.applied
        known |= {id(constant): constant for constant in self.constants}
        pairs = zip(results, outputs, strict=False)
        # The values of a tensor that is no input, such as a count of repeats, are in the step.
        is_whole = known.keys() == set(map(id, inputs))
        if is_whole and all(a is b for a, b in pairs):
            remember(key, Plan(step, tuple(known[id(each)] for each in inputs), len(results)))
