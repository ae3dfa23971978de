"""Typed functions on single elements: what the C and the Python kernels are both printed from."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from opforge_codegen.dtypes import DType
from opforge_codegen.language import primitives


@dataclass(frozen=True, eq=False)
class Value:
    """A `fallback` is `function(*rest) if condition else usual`, with its operands in the order
    condition, usual, rest. Unlike a `select`, it calls the function only where it must."""

    form: Literal["parameter", "literal", "primitive", "convert", "select", "invoke", "fallback"]
    dtype: DType
    operands: tuple["Value", ...] = ()
    name: str = ""  # of a parameter or a primitive
    number: float = 0  # of a literal, which is never complex
    function: "Function | None" = None

    @property
    def primitive(self) -> primitives.Primitive | None:
        return primitives.SCALAR[self.name] if self.form == "primitive" else None

    @property
    def has_rare_inputs(self) -> bool:
        if self.function:
            return self.form == "fallback" or self.function.has_rare_inputs
        is_plain = not self.dtype.is_extended
        return is_plain and self.dtype.category in getattr(self.primitive, "has_rare_inputs", ())


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    parameters: tuple[Value, ...]
    results: tuple[Value, ...]
    labels: Mapping[Value, str] = field(repr=False)
    is_fallback: bool = False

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
        inlined = (s.function.size for s in self.steps if s.function and s.form == "invoke")
        return sum(inlined) + sum(bool(s.operands) for s in self.steps if s.form != "invoke")

    @cached_property
    def is_costly(self) -> bool:
        return any(map(is_costly, self.steps))

    @cached_property
    def has_rare_inputs(self) -> bool:
        return any(step.has_rare_inputs for step in self.steps)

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
