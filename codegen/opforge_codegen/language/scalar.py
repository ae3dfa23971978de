"""Typed functions on single elements: what the C and the Python kernels are both printed from."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from opforge_codegen.dtypes import DType
from opforge_codegen.language import primitives


@dataclass(eq=False, slots=True)  # never changed, but like a graph's nodes too many to freeze
class Value:
    form: Literal["parameter", "literal", "primitive", "convert", "select", "invoke"]
    dtype: DType
    operands: tuple["Value", ...] = ()
    name: str = ""  # of a parameter or a primitive
    number: float = 0  # of a literal, which is never complex
    function: "Function | None" = None
    primitive: primitives.Primitive | None = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.primitive = primitives.SCALAR[self.name] if self.form == "primitive" else None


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

    @cached_property
    def shared_steps(self) -> frozenset[Value]:
        """Those that are used more than once."""
        uses = Counter([*[o for step in self.steps for o in step.operands], *self.results])
        return frozenset([value for value, count in uses.items() if count > 1])

    @cached_property
    def callees(self) -> tuple["Function", ...]:
        return tuple(dict.fromkeys([step.function for step in self.steps if step.function]))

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

    @cached_property
    def dtypes(self) -> tuple[DType, ...]:
        return tuple(value.dtype for value in self.parameters + self.results)


def is_costly(step: Value) -> bool:
    if step.function:
        return step.function.is_costly
    return bool(step.primitive and step.primitive.costly)


def dependencies(roots: Iterable[Value]) -> list[Value]:
    ordered: list[Value] = []
    seen: set[Value] = set()
    path: list[Value] = []
    pending = [iter(roots)]
    while pending:
        for value in pending[-1]:
            if value not in seen:
                seen.add(value)
                if value.operands:
                    path.append(value)
                    pending.append(iter(value.operands))
                    break
                ordered.append(value)
        else:
            pending.pop()
            if path:
                ordered.append(path.pop())
    return ordered
