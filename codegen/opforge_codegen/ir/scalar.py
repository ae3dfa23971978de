"""Typed functions on single elements: what the C and the Python kernels are both printed from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from opforge_codegen.ir import primitives
from opforge_codegen.ir.dtypes import DType


@dataclass(eq=False, slots=True)  # never changed, but like a graph's nodes too many to freeze
class Value:
    """A `fallback` is `function(*rest) if condition else usual`, with its operands in the order
    condition, usual, rest. Unlike a `select`, it calls the function only where it must."""

    form: Literal["parameter", "literal", "primitive", "convert", "select", "invoke", "fallback"]
    dtype: DType
    operands: tuple["Value", ...] = ()
    name: str = ""  # of a parameter or a primitive
    number: float = 0  # of a literal, which is never complex
    function: "Function | None" = None
    primitive: primitives.Primitive | None = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.primitive = primitives.SCALAR[self.name] if self.form == "primitive" else None

    @property
    def has_rare_inputs(self) -> bool:
        if self.function:
            return self.form == "fallback" or self.function.has_rare_inputs
        is_plain = not self.dtype.is_extended
        return is_plain and self.dtype.category in getattr(self.primitive, "has_rare_inputs", ())


class Function:
    def __init__(
        self,
        name: str,
        parameters: tuple[Value, ...],
        results: tuple[Value, ...],
        labels: Mapping[Value, str],
        is_fallback: bool = False,
    ) -> None:
        self.name = name
        self.parameters = parameters
        self.results = results
        self.labels = labels
        self.is_fallback = is_fallback
        self.dtypes = tuple([value.dtype for value in parameters + results])
        # What the results depend on, each after its operands; and those used more than once.
        self.shared_steps: set[Value] = set()
        self.steps = tuple(dependencies(results, self.shared_steps))
        self.size = 0  # operations, once the compiler has inlined every call
        self.is_costly = self.has_rare_inputs = False
        callees: dict[Function, None] = {}
        for step in self.steps:
            if step.function:
                callees[step.function] = None
            if step.operands:
                self.size += step.function.size if step.function and step.form == "invoke" else 1
            if step.function or step.primitive:
                self.is_costly = self.is_costly or is_costly(step)
                self.has_rare_inputs = self.has_rare_inputs or step.has_rare_inputs
        self.callees = tuple(callees)

    @property
    def is_identity(self) -> bool:
        return self.results == self.parameters


def is_costly(step: Value) -> bool:
    if step.function:
        return step.function.is_costly
    return bool(step.primitive and step.primitive.costly)


def dependencies(roots: Iterable[Value], met_again: set[Value] | None = None) -> list[Value]:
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
            elif met_again is not None:
                met_again.add(value)
        else:
            pending.pop()
            if path:
                ordered.append(path.pop())
    return ordered
