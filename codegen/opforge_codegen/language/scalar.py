"""Typed functions on single elements: what the C and the Python kernels are both printed from."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from opforge_codegen.dtypes import DType
from opforge_codegen.language import primitives


@dataclass(frozen=True, eq=False)
class Value:
    form: Literal["parameter", "literal", "primitive", "convert", "select", "invoke"]
    dtype: DType
    operands: tuple["Value", ...] = ()
    name: str = ""  # of a parameter or a primitive
    number: float = 0  # of a literal, which is never complex
    function: "Function | None" = None

    @property
    def primitive(self) -> primitives.Primitive | None:
        return primitives.SCALAR[self.name] if self.form == "primitive" else None


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    parameters: tuple[Value, ...]
    results: tuple[Value, ...]
    labels: Mapping[Value, str] = field(repr=False)

    @cached_property
    def steps(self) -> tuple[Value, ...]:
        """What the results depend on, each after its operands."""
        return tuple(dependencies(self.results))

    @property
    def callees(self) -> Iterator["Function"]:
        return (step.function for step in self.steps if step.function)

    @cached_property
    def size(self) -> int:
        """Operations, once the compiler has inlined every call."""
        return sum(s.function.size if s.function else bool(s.operands) for s in self.steps)

    @cached_property
    def is_costly(self) -> bool:
        return any(map(is_costly, self.steps))

    @cached_property
    def has_rare_inputs(self) -> bool:
        own = any(step.primitive and step.primitive.has_rare_inputs for step in self.steps)
        return own or any(callee.has_rare_inputs for callee in self.callees)

    @property
    def is_identity(self) -> bool:
        return self.results == self.parameters

    @property
    def dtypes(self) -> tuple[DType, ...]:
        return tuple(value.dtype for value in self.parameters + self.results)


def is_costly(step: Value) -> bool:
    if step.function:
        return step.function.is_costly
    return bool(step.primitive and step.primitive.costly)


def dependencies(roots: Iterable[Value]) -> Iterator[Value]:
    seen: set[Value] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        value, finished = stack.pop()
        if finished:
            yield value
        elif value not in seen:
            seen.add(value)
            stack += [(value, True), *((operand, False) for operand in reversed(value.operands))]
