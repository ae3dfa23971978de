"""An expression run step by step on arrays, by the ops themselves, to see where it branches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._numerics import primitives
from opforge_testing.calls import REFUSALS, Call
from opforge_testing.description import (
    FOLDS,
    DType,
    Loop,
    Op,
    Parameter,
    Program,
    category,
    described,
)
from opforge_testing.dtypes import is_half, kind_of
from opforge_testing.oracles.blocks import Batch

UNKNOWN: Any = object()  # the value of a step that couldn't be run

_MOST_STEPS = 200  # of a loop; a trace only looks for inputs, and needn't see it end
STEPS_ALWAYS_TRACED = 3

_STAND_INS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("doubled", "widened", "rounded", "rarely", "coherent"), lambda x, *_: x),
    "scaled_exp": lambda x, power: np.exp(x + power * np.log(2)),
    **{name: getattr(np, name) for name in ("divide", "real", "imag")},
}


class Trace:
    def __init__(
        self, program: Program, inputs: Sequence[Any], working: DType, is_elementwise: bool
    ) -> None:
        """An input may be a partial.

        If `is_elementwise`, as in a search that traces many times over, ops of other kinds aren't
        called, and a loop with a long body takes only its first step.
        """
        self.program = program
        self._values = dict(zip(program.inputs, inputs, strict=True))
        self._working = working
        self._is_elementwise = is_elementwise
        self._steps: dict[int, list[Trace]] = {}

    def steps_of(self, name: str) -> list["Trace"]:
        """Of a loop. The second input of each says which elements take it."""
        if self[name] is UNKNOWN and not self._is_elementwise:
            return []
        return self._steps.get(id(self.program.steps[name][1]), [])

    @np.errstate(all="ignore")
    def __getitem__(self, name: Any) -> Any:
        """A step is run when it is first asked for."""
        return self._value(name)

    def _value(self, name: Any) -> Any:
        if not isinstance(name, str):
            return name
        if name not in self._values:
            try:
                self._values[name] = self._narrowed(self._run(*self.program.steps[name]))
            except (*REFUSALS, TypeError):  # a branch not taken needn't make sense
                self._values[name] = UNKNOWN
        value = self._values[name]
        return value() if isinstance(value, partial) else value

    def _run(self, action: str, detail: Any, *names: Any) -> Any:
        operands = list(map(self._value, names))
        if action == "if":
            condition = self._value(detail)
            if condition is not UNKNOWN and not isinstance(condition, np.ndarray):
                return operands[not condition]
            operands.insert(0, condition)
        if any(operand is UNKNOWN for operand in operands):
            return UNKNOWN
        match action:
            case "if":
                return np.where(*operands)
            case "loop":
                return self._repeat(detail, operands)
            case "convert":
                is_kept = detail == "float" and kind_of(np.result_type(operands[0])) not in "iu"
                return operands[0] if is_kept else np.asarray(operands[0]).astype(detail)
            case "constant":
                return detail
            case "static":
                return detail(*operands)
            case "item":
                return operands[0][detail]
            case "subscript" | "unpacked":
                key = operands[1] if action == "subscript" else detail
                return UNKNOWN if self._is_elementwise else np.asarray(operands[0][key])
            case "query":
                return operands[0] is None if detail == "absent" else getattr(operands[0], detail)
            case "limit":
                return getattr(np.finfo(self._working), {"huge": "max"}.get(detail, detail)).item()
            case "primitive":
                return self._primitive(detail, operands)
        return self._call(described(detail), operands)

    def _repeat(self, loop: Loop, operands: list[Any]) -> Any:
        names, steps = loop.body.outputs, self._steps.setdefault(id(loop), [])
        state, outside = operands[: len(names)], operands[len(names) :]
        is_cut_short = self._is_elementwise and loop.is_long
        for count in range(min(loop.limit or _MOST_STEPS, _MOST_STEPS)):
            is_masked = isinstance(running := state[0], np.ndarray)
            if not np.any(running) and (count >= STEPS_ALWAYS_TRACED or not is_masked):
                break
            step = Trace(loop.body, [count, *state, *outside], self._working, self._is_elementwise)
            steps.append(step)
            following = [UNKNOWN] if is_cut_short else list(map(step._value, names))
            if any(value is UNKNOWN for value in following):
                return UNKNOWN
            pairs = zip(following, state, strict=True)
            state = [self._narrowed(np.where(running, *p)) if is_masked else p[0] for p in pairs]
        return state

    def _primitive(self, name: str, operands: list[Any]) -> Any:
        dtype = np.result_type(*operands)
        dtype = self._working if kind_of(dtype) == "f" else dtype
        function = _STAND_INS.get(name) or getattr(primitives, name)
        return np.asarray(function(*(np.asarray(operand, dtype) for operand in operands)))

    def _call(self, op: Op, operands: list[Any]) -> Any:
        if _is_listed(op) or (self._is_elementwise and op.kind != "elementwise"):
            return UNKNOWN
        found = op.function()(**{p.name: x for p, x in zip(op.parameters, operands, strict=True)})
        return tuple(map(_C.to_array, found)) if op.results[1:] else _C.to_array(found)

    def _narrowed(self, value: Any) -> Any:
        """Python numbers and integers alone would give float64."""
        if not isinstance(value, np.ndarray) or value.dtype == self._working:
            return value
        if value.dtype == object:  # it stands in for None
            return value.astype(np.int64 if int in map(type, value.flat) else bool)
        if kind_of(value.dtype) in "fc":
            lowest = np.complex64 if value.dtype.kind == "c" else self._working
            return value.astype(np.promote_types(self._working, lowest), copy=False)
        return value


@cache
def _is_listed(op: Op) -> bool:
    return op.has_length or any(p.form in ("list", "variadic") for p in op.tensors)


def traces(call: Call, is_elementwise: bool) -> dict[str, Trace]:
    """Of the expressions that get the call's arguments themselves, by key."""
    op, variant = call.op, category(call.compute)
    key = "element" if op.kind in FOLDS else "kernel"
    own = op.programs.get(f"{key}.{call.compute}") or op.programs.get(f"{key}.{call.working}")
    program = own or op.program(key, variant)
    is_listed = op.kind == "composite" and op.declared_parameters
    if not program or op.kind == "view" or is_listed or not op.tensors:
        return {}
    values = call.parameters | {
        name: array.astype(np.float32) if is_half(array.dtype) else array
        for name, array in call.converted().items()
    }
    if op.kind == "composite":
        inputs = op.expression_inputs(values)
    elif op.kind in FOLDS:
        ordered = sorted(op.operands, key=lambda p: not p.is_tensor)
        inputs = [*(values[p.name] for p in ordered), UNKNOWN][: len(program.inputs)]
    else:
        inputs = [values[p.name] for p in op.operands]
    working = np.promote_types(call.working, np.float32)
    found = {key: (forward := Trace(program, inputs, working, is_elementwise))}
    if kind_of(call.compute) in "fc":
        results = [partial(forward.__getitem__, name) for name in program.outputs]
        for name, backward in op.programs.items():
            if name.startswith("backward"):
                given = [*(1.0 for _ in results), *results, *inputs]
                found[name] = Trace(backward, given, working, is_elementwise)
    return found


def as_composites(call: Call) -> Iterator[Call]:
    """Each block of a call with a signature, as a call of a composite that can be traced."""
    op = _composite(call.op)
    for block in Batch(call.op, call.parameters | dict(call.arrays)).blocks():
        arrays = {name: block.pop(name) for name in call.arrays}
        yield Call(op, call.compute, arrays, block)


@cache
def _composite(op: Op) -> Op:
    declared = {parameter.name: parameter for parameter in op.parameters}
    parameters = tuple(declared.get(n, Parameter(n, "setting", "int")) for n in op.block_inputs)
    return replace(
        op, kind="composite", signature="", parameters=parameters, declared_parameters=()
    )
