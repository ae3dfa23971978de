"""Choosing the schedule of include/opforge/loops.h that runs a scalar function over arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from opforge_codegen.ir.scalar import Function, Value
from opforge_codegen.passes.hoisting import Hoisted
from opforge_codegen.targets.c.functions import c_name
from opforge_codegen.targets.c.groups import LANES, runs_in_groups
from opforge_codegen.targets.c.slow_paths import has_vector_slow_path
from opforge_codegen.targets.c.stages import schedule_of

_VECTOR_BITS = 512  # the widest
_LONGEST_SHORT_KERNEL = 32
_INTERLEAVED_COSTS = range(20, 91)  # one to three elementary functions


@dataclass(frozen=True)
class Loop:
    macro: str
    arguments: tuple[object, ...]  # those after the function's name
    lanes: int = 1  # it is quickest on a multiple of this many elements

    @property
    def is_on_arrays(self) -> bool:
        """Then it calls a primitive, and not the function."""
        return self.macro == "OF_ARRAY_LOOP"

    @property
    def is_on_groups(self) -> bool:
        """Then it also calls the function's form for a group of elements."""
        return self.macro.endswith("_GROUP_LOOP")

    @property
    def is_staged(self) -> bool:
        return self.macro == "OF_STAGED_LOOP"

    @property
    def inlines_function(self) -> bool:
        return not (self.is_on_arrays or self.is_staged or self.macro == "OF_IMPORTED_LOOP")

    def definition(self, name: str) -> str:
        return f"{self.macro}({', '.join(map(str, (c_name(name), *self.arguments)))})"


def _suffixes(values: Sequence[Value]) -> str:
    return ", ".join(value.dtype.suffix for value in values)


def takes(parameters: Sequence[Value]) -> str:
    return f"OF_TAKES({_suffixes(parameters)})" if parameters else "OF_TAKES_NOTHING"


def gives(function: Function) -> str:
    form = "OF_RETURNS" if len(function.results) == 1 else "OF_WRITES"
    return f"{form}({_suffixes(function.results)})"


def loop(function: Function) -> Loop:
    only, *others = function.results
    is_one_step = not others and only.operands == function.parameters
    if is_one_step and only.primitive and only.primitive.has_array_form:
        suffix = only.dtype.suffix
        return Loop("OF_ARRAY_LOOP", (f"of_{only.name}_array_{suffix}", suffix))
    chosen = inlining_loop(function)
    if chosen.macro == "OF_LONG_LOOP" and (ways := _vectors_at_once(function)) > 1:
        return Loop("OF_INTERLEAVED_LOOP", (*chosen.arguments, ways), ways * chosen.lanes)
    return chosen


def inlining_loop(function: Function) -> Loop:
    """One that gives the bits that the function does within another."""
    if schedule_of(function):
        lanes = _VECTOR_BITS // min(dtype.bits for dtype in function.dtypes)
        return Loop("OF_STAGED_LOOP", (takes(function.parameters), gives(function)), lanes)
    return _scheduled(function)


def imported_loop(function: Function, symbol: str) -> Loop:
    return Loop("OF_IMPORTED_LOOP", (symbol,))


def _vectors_at_once(function: Function) -> int:
    """Each costs as much again to compile, so they are kept for the commonest kernels."""
    if not (function.is_costly and function.cost in _INTERLEAVED_COSTS):
        return 1
    names = {dtype.name for dtype in function.dtypes}
    if len(function.parameters) == 1 and names in ({"float32"}, {"float64"}):
        return 4
    return 2 if names == {"float32"} else 1


def _scheduled(function: Function) -> Loop:
    operands, types = (takes(function.parameters), gives(function)), function.dtypes
    narrowest = min(dtype.bits for dtype in types)
    if runs_in_groups(function):
        macro = "OF_SLOW_PATH_GROUP_LOOP" if function.has_rare_inputs else "OF_GROUP_LOOP"
        return Loop(macro, operands, LANES)
    if function.has_rare_inputs:
        # A flag of half the width makes the compiler interleave two vectors, which hides latency.
        # A complex kernel has enough to do in one, and is too long to double.
        is_real = all(dtype.category == "real" for dtype in types)
        flag = narrowest // 2 if is_real else narrowest
        lanes = _VECTOR_BITS // flag
        may_update = is_real and 1 < len(function.results) <= len(function.parameters)
        if not may_update and has_vector_slow_path(function):
            return Loop("OF_VECTOR_SLOW_PATH_LOOP", (*operands, lanes, f"u{flag}"), lanes)
        macro = "OF_UPDATING_LOOP" if may_update else "OF_SLOW_PATH_LOOP"
        return Loop(macro, (*operands, lanes, f"u{flag}"), lanes)
    if function.is_costly or function.size > _LONGEST_SHORT_KERNEL:
        lanes = _VECTOR_BITS // narrowest
        return Loop("OF_LONG_LOOP", (*operands, lanes), lanes)
    is_uniform = len(function.results) == 1 and function.parameters and len(set(types)) == 1
    if is_uniform and types[0].category == "complex":
        return Loop("OF_COMPLEX_LOOP", operands)
    return Loop("OF_LOOP", operands)


def hoisted_loop(kernel: Function, parts: Hoisted, names: Mapping[Function, str]) -> Loop:
    once, each = c_name(names[parts.once]), c_name(names[parts.each])
    operands = takes(kernel.parameters), gives(kernel)
    rest = parts.each
    is_plain = not (rest.has_rare_inputs or rest.has_branches or runs_in_groups(rest))
    is_short = is_plain and rest.size <= _LONGEST_SHORT_KERNEL
    macro = "OF_SHORT_HOISTED_LOOP" if is_short else "OF_HOISTED_LOOP"
    return Loop(macro, (*operands, once, gives(parts.once), each, *parts.parameters))
