"""A reduction or scan in a framework: by its own `sum` and the like where those will do."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from opforge_core._catalogue import BUILTIN_PACK
from opforge_testing.bench.arithmetic import Arithmetic, Values
from opforge_testing.bench.natives.base import State
from opforge_testing.description import Op, Program, category

Run = Callable[[Program, list[Any]], list[Any]]
Combine = Callable[[State, State], State]

# By the op that combines two parts of a state.
_REDUCTIONS = {
    **{"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"},
    **{"logaddexp": "logsumexp", "logical_and": "all", "logical_or": "any"},
}
_SCANS = {"add": "cumulative_sum", "multiply": "cumulative_prod"}
_RUNNING = ("maximum", "minimum", "logaddexp")


def fold(op: Op, values: Values, variant: str, xp: Arithmetic, run: Run) -> list[Any]:
    def stage(key: str, operands: list[Any]) -> list[Any]:
        program = op.program(key, variant)
        return run(program, operands[: len(program.inputs)]) if program else operands

    shape = np.broadcast_shapes(*(np.shape(values[p.name]) for p in op.tensors))
    axis = range(len(shape)) if values["axis"] is None else values["axis"]
    axes = sorted(normalize_axis_tuple(axis, len(shape)))
    kept = [each for each in range(len(shape)) if each not in axes]
    outer, count = tuple(shape[each] for each in kept), math.prod(shape[each] for each in axes)

    def as_rows(value: Any) -> Any:
        array = xp.spread(value, shape)
        if axes == [len(kept)]:
            return array
        return xp("reshape", xp("permute_dims", array, (*kept, *axes)), (*outer, count))

    def combine(left: State, right: State) -> State:
        return [xp.spread(part, tuple(left[0].shape)) for part in stage("combine", left + right)]

    scalars = [values[p.name] for p in op.parameters if p.role == "scalar"]
    state = [as_rows(values[p.name]) for p in op.tensors]
    if op.program("element", variant):
        state = stage("element", [*state, *scalars, xp("arange", count)])
    state = [xp.spread(part, (*outer, count)) for part in state]
    joiners = _joiners(op.program("combine", variant))
    if op.kind == "reduction":
        state, others = _reduced(state, joiners, combine, xp), [count, *scalars]
    else:
        state, others = _scanned(state, joiners, combine, xp), scalars
        if values.get("include_initial"):
            pairs = zip(stage("start", []), state, strict=True)
            state = [xp("concat", (xp.spread(a, (*outer, 1)), b), -1) for a, b in pairs]
    results = stage("finish", state + others) if op.program("finish", variant) else state
    results = [xp.spread(result, tuple(state[0].shape)) for result in results]
    if op.kind == "scan":
        return [xp("moveaxis", result, -1, axes[0]) for result in results]
    if values["keepdims"]:
        ones = tuple(1 if each in axes else length for each, length in enumerate(shape))
        return [xp("reshape", result, ones) for result in results]
    return results


def _joiners(combine: Program | None) -> list[str]:
    """For each part of the state, the built-in op that is all of its `combine`, or ""."""
    assert combine
    found, count = [], len(combine.outputs)
    for number, output in enumerate(combine.outputs):
        action, detail, *operands = combine.steps.get(output, ("", ""))
        pair = [combine.inputs[number], combine.inputs[count + number]]
        is_plain = action == "call" and operands in (pair, pair[::-1])
        found.append(detail.removeprefix(f"{BUILTIN_PACK}.") if is_plain else "")
    return found


def _part(state: State, *bounds: int | None) -> State:
    return [part[..., slice(*bounds)] for part in state]


def _joined(xp: Arithmetic, *states: State) -> State:
    return [xp("concat", parts, -1) for parts in zip(*states, strict=True)]


def _reduced(state: State, joiners: list[str], combine: Combine, xp: Arithmetic) -> State:
    if all(name in _REDUCTIONS for name in joiners):
        return [xp(_REDUCTIONS[name], part, -1) for name, part in zip(joiners, state, strict=True)]
    while half := (length := state[0].shape[-1]) // 2:
        halved = combine(_part(state, half), _part(state, half, 2 * half))
        state = _joined(xp, halved, _part(state, -1, None)) if length % 2 else halved
    return [part[..., 0] for part in state]


def _scanned(state: State, joiners: list[str], combine: Combine, xp: Arithmetic) -> State:
    natives = {name: partial(xp, scan, axis=-1) for name, scan in _SCANS.items()}
    if category(xp.compute) != "complex":
        natives |= {name: partial(xp.natives.written[f"running_{name}"]) for name in _RUNNING}
    if all(name in natives for name in joiners):
        return [natives[name](part) for name, part in zip(joiners, state, strict=True)]
    return (
        xp.natives.scan(combine, state) if xp.natives.has_loops else _in_pairs(state, combine, xp)
    )


def _in_pairs(state: State, combine: Combine, xp: Arithmetic) -> State:
    """Scans the pairs of neighbours, then fills in the places between: twice a loop's work."""
    *outer, length = state[0].shape
    if length < 2:
        return state
    odd = _in_pairs(combine(_part(state, 0, -1, 2), _part(state, 1, None, 2)), combine, xp)
    even = _part(state, 1)
    if length > 2:
        even = _joined(xp, even, combine(_part(odd, (length - 1) // 2), _part(state, 2, None, 2)))
    pairs = zip(_part(even, length // 2), odd, strict=True)
    woven = [xp("reshape", xp("stack", pair, -1), (*outer, length // 2 * 2)) for pair in pairs]
    return _joined(xp, woven, _part(even, -1, None)) if length % 2 else woven
