"""An entry's formula as a function in PyTorch or JAX, much as a user would have written it.

Each built-in op that it calls is the framework's own function, and the gradients are the
framework's too. A kernel with a signature goes through `vmap`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from opforge_core._tensor.rules import joined
from opforge_testing import closed_forms
from opforge_testing.bench import folds
from opforge_testing.bench.arithmetic import Arithmetic, Values
from opforge_testing.bench.natives.base import Natives, State
from opforge_testing.calls import Call
from opforge_testing.description import (
    FOLDS,
    DType,
    Loop,
    Op,
    Program,
    category,
    described,
    is_inexact,
    working_dtype,
)
from opforge_testing.dtypes import dtype_named
from opforge_testing.frameworks import UnavailableError
from opforge_testing.frameworks.base import Function
from opforge_testing.oracles.blocks import Batch, sized

_MOST_UNROLLED = 32  # steps, where the framework has loops of its own
_MOST_STEPS = 1000  # of a `while`


@dataclass(frozen=True)
class Style:
    """Care that costs time, and that a user would take only if the results called for it."""

    masks_loops: bool = False  # an element that has finished keeps its values
    clamps_indices: bool = False  # one may be out of range, where its value isn't used
    guards_branches: bool = False  # a NaN in a branch not taken stays out of the gradients


def styles(op: Op, with_gradients: bool) -> list[Style]:
    """Those that may differ for this op, the cheapest first."""
    actions = set(_actions(op))
    masks = (False, True) if "loop" in actions else (False,)
    guards = (False, True) if with_gradients and actions & {"if", "where"} else (False,)
    clamps = (False, True) if "subscript" in actions else (False,)
    return [Style(mask, clamp, guard) for guard in guards for clamp in clamps for mask in masks]


def _actions(op: Op) -> Iterator[str]:
    for each in op.own_reach:
        for program in (p for key, p in each.programs.items() if not key.startswith("backward")):
            yield from ("where" if _is_where(step) else step[0] for step in program.all_steps())


def _is_where(step: tuple[Any, ...]) -> bool:
    return step[0] == "call" and step[1].endswith(".where") and described(step[1]).is_builtin


def count_steps(call: Call, natives: Natives, inputs: Sequence[Any]) -> dict[int, int]:
    """The most steps that each loop takes on these inputs, by its `id`.

    PyTorch can't compile a loop that depends on values, and JAX can't differentiate one. So they
    are told the count, which spares them the test.
    """
    careful = Style(masks_loops=True, clamps_indices=True)
    machine = _Machine(Arithmetic(natives, call.compute), careful, is_counting=True)
    if "loop" in _actions(call.op):
        machine.on(call, *inputs)
    return machine.steps


def formula(
    call: Call, natives: Natives, style: Style, steps: dict[int, int], with_gradients: bool
) -> Function:
    machine = _Machine(Arithmetic(natives, call.compute), style, steps, with_gradients)
    return partial(machine.on, call)


@dataclass
class _Machine:
    xp: Arithmetic
    style: Style
    steps: dict[int, int] = field(default_factory=dict)
    with_gradients: bool = False
    is_counting: bool = False

    def on(self, call: Call, *arrays: Any) -> list[Any]:
        op, xp = call.op, self.xp
        values = call.parameters | dict(zip(call.arrays, arrays, strict=True))
        for parameter in op.tensors:  # for `promote`, and for a `dtype` parameter
            values[parameter.name] = xp.array(values[parameter.name], parameter.dtype(call.compute))
        results = self._by_entry(op, values, call.compute)
        if op.has_length:
            return results
        if op.kind == "elementwise":
            given = values[setting.name] if (setting := op.setting("shape")) else ()
            shape = np.broadcast_shapes(given, *(array.shape for array in arrays))
            results = [xp.spread(result, shape) for result in results]
        return list(map(xp.array, results, call.result_dtypes))

    def _call(self, op: Op, operands: list[Any]) -> Any:
        values = {p.name: value for p, value in zip(op.parameters, operands, strict=True)}
        if op.is_builtin and (native := self.xp.natives.find(op)):
            return self.xp.apply(op, native, values)
        if op.is_variadic:
            values |= {p.name: joined(values[p.name]) for p in op.tensors if p.form == "list"}
            values |= {p.name: joined(values[p.name]) for p in op.tensors if p.form == "variadic"}
            values |= {name: None for name, flag in op.flags.items() if not values[flag]}
            values = closed_forms.flattened(op, values)
            op = closed_forms.closed(op, values)
        if op.kind != "elementwise":
            values |= {p.name: self.xp.array(values[p.name]) for p in op.tensors}
        shared = [values[p.name] for p in op.tensors if p.role in ("shared", "real")]
        dtype = self.xp.common_dtype(shared)
        if op.compute_dtype(dtype) != dtype and not is_inexact(dtype):
            dtype = self.xp.real if op.promotion != "widen_ints" else dtype
        results = self._by_entry(op, values, dtype)
        return results if op.has_length or results[1:] else results[0]

    def _by_entry(self, op: Op, values: Values, dtype: DType) -> list[Any]:
        variant = category(dtype)
        if op.kind in FOLDS:
            return folds.fold(op, values, variant, self.xp, self.run)
        if not (kernel := op.program("kernel", variant)):
            if op.is_builtin:
                raise UnavailableError(f"{self.xp.natives.title} has no function for `{op.name}`")
            raise UnavailableError(f"`{op.name}` is external, so its entry has no formula")
        if op.kind == "fused":
            return self._on_blocks(op, kernel, values)
        if op.kind == "elementwise":
            operands = [values[p.name] for p in op.operands]
            if (residual := op.program("solves", variant)) and self.with_gradients:
                return [self._root(kernel, residual, operands)]
            return self.run(kernel, operands)
        inputs = op.expression_inputs(values)
        if not op.has_length:
            return self.run(kernel, inputs)
        (length,) = self.run(op.programs["length"], inputs)
        return [self.run(kernel, [*inputs, position])[0] for position in range(length)]

    def _root(self, kernel: Program, residual: Program, operands: list[Any]) -> Any:
        """With the implicit derivative, by a Newton step whose value is 0."""
        xp, held = self.xp, list(map(self.xp.held, operands))
        shape = np.broadcast_shapes(*map(np.shape, operands))
        root = xp.spread(_Machine(xp, self.style, self.steps).run(kernel, held)[0], shape)
        slope = xp.natives.slope(lambda x: self.run(residual, [x, *held])[0], root)
        (miss,) = self.run(residual, [root, *operands])
        return root - (miss - xp.held(miss)) / slope

    def _on_blocks(self, op: Op, kernel: Program, values: Values) -> list[Any]:
        xp, axis = self.xp, values["axis"] if op.takes_axis else -1
        outlines = {name: np.broadcast_to(0, values[name].shape) for name in op.cores}
        batch = Batch(op, {**values, **outlines})
        ranks = list(map(len, op.cores.values()))

        def on_batch(shape: tuple[int, ...], *arrays: Any) -> list[Any]:
            if not shape:
                block = {**batch.variables, **dict(zip(op.cores, arrays, strict=True))}
                found = self.run(kernel, [block[name] for name in op.block_inputs])
                cores = (sized(core, block) for core in op.result_cores)
                return list(map(xp.spread, found, cores))
            given, axes = [], list[int | None]()
            for array, rank in zip(arrays, ranks, strict=True):
                has_axis = array.ndim - rank == len(shape)
                axes.append(0 if has_axis and array.shape[0] == shape[0] else None)
                given.append(array[0] if has_axis and axes[-1] is None else array)
            return list(xp.natives.mapped(partial(on_batch, shape[1:]), axes)(*given))

        def moved(array: Any, core: tuple[Any, ...], source: int, to: int) -> Any:
            is_moved = core and array.ndim > 1 and axis != -1
            return xp("moveaxis", array, source, to) if is_moved else array

        arrays = [moved(values[name], core, axis, -1) for name, core in op.cores.items()]
        results = zip(on_batch(batch.shape, *arrays), op.result_cores, strict=True)
        return [moved(result, core, -1, axis) for result, core in results]

    def run(self, program: Program, inputs: Sequence[Any]) -> list[Any]:
        known = dict(zip(program.inputs, inputs, strict=True))
        return list(map(self._evaluator(program, set(program.steps), known.get), program.outputs))

    def _evaluator(
        self, program: Program, own: set[str], outer: Callable[[str], Any]
    ) -> Callable[[Any], Any]:
        """It takes its own steps when they are needed, and asks for any other value."""
        known: dict[str, Any] = {}

        def value(name: Any) -> Any:
            if not isinstance(name, str):
                return name
            if name not in known:
                known[name] = step(name, *program.steps[name]) if name in own else outer(name)
            return known[name]

        def step(name: str, action: str, detail: Any, *names: Any) -> Any:
            if action == "if":
                return choice(name, value(detail), *names)
            if _is_where((action, detail)):
                return choice(name, value(names[0]), *names[1:])
            return self._perform(action, detail, list(map(value, names)))

        def choice(name: str, condition: Any, then: Any, otherwise: Any) -> Any:
            if not self.xp.natives.is_array(condition):
                return value(then if condition else otherwise)
            condition = self.xp.array(condition, np.dtype(bool))
            pair = branch(name, then, condition, True), branch(name, otherwise, condition, False)
            return self.xp("where", condition, *pair)

        def branch(choice: str, last: Any, condition: Any, is_then: bool) -> Any:
            if not (self.style.guards_branches and (steps := _only_for(program, choice, last))):
                return value(last)
            return self._evaluator(
                program, steps, lambda name: self._guarded(value(name), condition, is_then)
            )(last)

        return value

    def _guarded(self, value: Any, condition: Any, is_then: bool) -> Any:
        """It gets a gradient only where the branch is taken."""
        xp = self.xp
        if not (xp.natives.is_array(value) and is_inexact(xp.dtype_of(value))):
            return value
        if condition.ndim and value.ndim and value.shape[-1] not in (1, condition.shape[-1]):
            return value
        pair = value, xp.held(value)
        return xp("where", condition, *(pair if is_then else pair[::-1]))

    def _perform(self, action: str, detail: Any, operands: list[Any]) -> Any:
        xp = self.xp
        match action, detail:
            case "call", _:
                return self._call(described(detail), operands)
            case "loop", _:
                return self._loop(detail, operands)
            case "primitive", _:
                return xp.primitive(detail, operands)
            case "constant", _:
                return detail
            case "static", _:
                found = detail(*operands)  # an array, in place of an argument that is None
                return xp.array(np.array(found.tolist())) if type(found) is np.ndarray else found
            case "item" | "unpacked", _:
                return operands[0][detail]
            case "subscript", _:
                return xp.natives.subscript(operands[0], operands[1], self.style.clamps_indices)
            case "limit", _:
                limits = np.finfo(working_dtype(xp.compute))
                return float(getattr(limits, "max" if detail == "huge" else detail))
            case "convert", "float":
                is_integer = xp.dtype_of(operands[0]).kind in "iu"
                return xp("astype", operands[0], xp.real) if is_integer else operands[0]
            case "convert", _:
                return xp("astype", operands[0], dtype_named(detail))
            case "query", "absent":
                return operands[0] is None
            case "query", "dtype":
                return xp.common_dtype(joined(operands[0]))
        if isinstance(operands[0], tuple):
            return getattr(operands[0], detail)
        return getattr(np.broadcast_to(0, np.shape(operands[0])), detail)

    def _loop(self, loop: Loop, operands: list[Any]) -> State:
        natives, variables = self.xp.natives, len(loop.body.outputs)
        state, outside = operands[:variables], operands[variables:]
        needed, count = self.steps.get(id(loop), 0), 0

        def step(count: Any, state: State) -> State:
            following = self.run(loop.body, [count, *state, *outside])
            if not (self.style.masks_loops and natives.is_array(state[0])):
                return following
            return [
                self.xp("where", state[0], *pair) for pair in zip(following, state, strict=True)
            ]

        # Python values, as shapes are, can't change within the framework's own loop.
        is_long = needed > _MOST_UNROLLED and all(s[0] != "static" for s in loop.body.all_steps())
        while count != loop.limit:
            is_known = not natives.is_array(state[0])
            if self.is_counting:
                goes_on = state[0] if is_known else natives.is_any(state[0])
            else:
                goes_on = state[0] if is_known else count < needed
            if not goes_on:
                break
            if natives.has_loops and not self.is_counting and (is_long or not is_known):
                may_stop = loop.gives_up and not self.with_gradients
                return natives.repeat(step, state, range(count, needed), may_stop)
            if loop.gives_up and count == _MOST_STEPS:
                raise UnavailableError(f"a `while` takes over {_MOST_STEPS:,} steps")
            state, count = step(count, state), count + 1
        if self.is_counting:
            self.steps[id(loop)] = max(count, needed)
        return state


def _only_for(program: Program, choice: str, last: Any) -> set[str]:
    """The steps that serve nothing but the branch of `choice` that ends in `last`."""
    users: dict[Any, list[str | None]] = {name: [None] for name in program.outputs}
    for name, (action, detail, *operands) in program.steps.items():
        for operand in (detail, *operands) if action == "if" else operands:
            users.setdefault(operand, []).append(name)
    found = {last} if last in program.steps and users[last] == [choice] else set()
    for name in reversed(list(program.steps)):
        if found.issuperset(users.get(name, [None])):
            found.add(name)
    return found
