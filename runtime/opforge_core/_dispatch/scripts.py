"""Writing down the calls of ops that a formula makes, for src/dispatch/replay.c to make again.

Which calls those are depends on shapes, dtypes and settings alone, unless the formula reads a
value. The core sees that, and then keeps no script.
"""

import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._catalogue import BUILTIN_PACK
from opforge_core._tables import Function

# The number of a register, the complement of a constant's number, or a tuple of places. The
# registers hold the formula's tensors, and then the results of each step.
Place: TypeAlias = "int | tuple[Place, ...]"

_LARGEST_CONSTANT = 512  # elements
_IMMUTABLE = (int, float, complex, str, type(None), type(...), np.dtype, np.number, np.bool_)


class Step(NamedTuple):
    op: _C.Op
    places: Place  # one for each parameter
    result_count: int
    last_uses: bytes  # the registers to let go of after it


class Script(NamedTuple):
    steps: tuple[Step, ...]
    constants: tuple[object, ...]
    result: Place


class _Variable:
    """A tensor that the formula had. Only a constant is held, lest recording take more memory."""

    def __init__(self, tensor: Tensor, is_constant: bool) -> None:
        self.tensor = weakref.ref(tensor)
        self.constant = tensor.data if is_constant else None


class _Call(NamedTuple):
    op: _C.Op
    values: tuple[Any, ...]  # with a variable for each tensor
    results: list[_Variable]


def record_script(
    formula: Function, arguments: tuple[Any, ...], tensors: tuple[Tensor, ...], registers: int
) -> tuple[Any, Script | None]:
    """The formula's value, and its script if it can have one. `tensors` are the arguments'."""
    recorder = _Recorder(tensors, registers)
    value = _C.intercepted(recorder.call, formula, *arguments)
    result = recorder.named(value)
    if not recorder.is_complete:
        return value, None
    # The caller may write to a result, so that must not be a constant's memory.
    returned = {leaf._storage for leaf in _leaves(value) if isinstance(leaf, Tensor)}
    for call in recorder.calls:
        if any(v.constant is not None and v.constant._storage in returned for v in call.results):
            for variable in call.results:
                variable.constant = None
    calls = [call for call in recorder.calls if call.results[0].constant is None]
    return value, _script(recorder.arguments, calls, result)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _variables(value: Any) -> list[_Variable]:
    return [leaf for leaf in _leaves(value) if type(leaf) is _Variable]


def _is_immutable(value: Any) -> bool:
    if isinstance(value, slice):
        return all(map(_is_immutable, (value.start, value.stop, value.step)))
    return isinstance(value, _IMMUTABLE)


def _is_pure(op: _C.Op) -> bool:
    """A pack's external function, which its composites may call too, could be anything."""
    facts, parameters = op._definition.facts, op._definition.parameters
    is_known = facts.pack == BUILTIN_PACK or facts.kind not in ("composite", "external")
    return is_known and not any(parameter.is_key for parameter in parameters)


class _Recorder:
    def __init__(self, tensors: tuple[Tensor, ...], registers: int) -> None:
        self._by_id: dict[int, _Variable] = {}
        self._room = registers - len(tensors)
        self.arguments = [self._add(tensor, False) for tensor in tensors]
        self.calls: list[_Call] = []
        self.is_complete = True  # the calls say all that the formula does

    def _add(self, tensor: Tensor, is_constant: bool) -> _Variable:
        variable = self._by_id[id(tensor)] = _Variable(tensor, is_constant)
        return variable

    def named(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self.named, value))
        if (variable := self._by_id.get(id(value))) and variable.tensor() is value:
            return variable
        self.is_complete &= _is_immutable(value)  # and so no tensor that came from elsewhere
        return value

    def call(self, op: _C.Op, values: tuple[Any, ...], out: Any) -> Any:
        try:
            value = op._apply(values, out)
        except Exception:
            self.is_complete = False  # the formula may go on, and the error may turn on values
            raise
        self.is_complete &= out is None
        if self.is_complete:
            self._note(op, values, value)
        return value

    def _note(self, op: _C.Op, values: tuple[Any, ...], value: Any) -> None:
        if any(value is given for given in values):
            return  # as with copy=False
        named, results = self.named(values), list(_leaves(value))
        settings = (v for p, v in zip(op._definition.parameters, named, strict=True) if p.convert)
        self._room -= len(results)
        if self._room < 0 or _variables(tuple(settings)) or any(x.device != "cpu" for x in results):
            self.is_complete = False
        elif results:
            is_constant = (
                all(variable.constant is not None for variable in _variables(named))
                and all(result.size <= _LARGEST_CONSTANT for result in results)
                and _is_pure(op)
            )
            self.calls.append(_Call(op, named, [self._add(x, is_constant) for x in results]))


def _script(arguments: list[_Variable], calls: list[_Call], result: Any) -> Script:
    held = [*arguments, *(variable for call in calls for variable in call.results)]
    registers = {variable: number for number, variable in enumerate(held)}
    constants: list[object] = []

    def place(value: Any) -> Place:
        if type(value) is _Variable:
            if value.constant is None:
                return registers[value]
            value = value.constant
            value._readonly = True
        elif isinstance(value, tuple) and _variables(value):
            return tuple(map(place, value))
        constants.append(value)
        return -len(constants)

    steps, needed = [], set(_variables(result))
    for op, values, results in reversed(calls):
        used = {v for v in (*_variables(values), *results) if v in registers}
        last_uses = bytes(map(registers.__getitem__, used - needed))
        steps.append(Step(op, tuple(map(place, values)), len(results), last_uses))
        needed |= used
    found = place(result)
    return Script(tuple(reversed(steps)), tuple(constants), found)
