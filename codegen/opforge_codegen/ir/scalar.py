"""Typed functions on single elements: what the C and the Python kernels are both printed from."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from opforge_codegen.ir import primitives
from opforge_codegen.ir.dtypes import DType

STEP_COUNT = ":count"  # the name of a step's first parameter, and of no spec's

# A loop within these bounds is left to the compiler to unroll.
_MOST_SHORT_STEPS = 16
_MOST_SHORT_OPERATIONS = 256


@dataclass(eq=False, slots=True)  # never changed, but like a graph's nodes too many to freeze
class Value:
    """A `fallback` is `function(*rest) if condition else usual`, with its operands in the order
    condition, usual, rest. Unlike a `select`, it calls the function only where it must.

    A `loop` has the operands of a graph's Loop, and is read only by an `item`.
    """

    form: Literal[
        "parameter",
        "literal",
        "primitive",
        "convert",
        "select",
        "invoke",
        "fallback",
        "loop",
        "item",
    ]
    dtype: DType
    operands: tuple["Value", ...] = ()
    name: str = ""  # of a parameter or a primitive
    number: float = 0  # of a literal, which is never complex; or an item's place
    function: "Function | None" = None
    iteration: "Iteration | None" = None
    primitive: primitives.Primitive | None = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.primitive = primitives.SCALAR[self.name] if self.form == "primitive" else None

    def on(self, operands: tuple["Value", ...]) -> "Value":
        """The same step on other operands."""
        return Value(
            self.form, self.dtype, operands, self.name, self.number, self.function, self.iteration
        )

    @property
    def has_rare_inputs(self) -> bool:
        if self.iteration:
            return any(body.has_rare_inputs for body in self.iteration.bodies)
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
        self.is_costly = self.has_rare_inputs = self.has_long_loops = False
        callees: dict[Function, None] = {}
        for step in self.steps:
            if primitive := step.primitive:  # as most are
                self.size += 1
                self.is_costly = self.is_costly or primitive.costly
                if primitive.has_rare_inputs and step.has_rare_inputs:
                    self.has_rare_inputs = True
                continue
            if step.function:
                callees[step.function] = None
            if step.iteration:
                callees |= dict.fromkeys(step.iteration.bodies)
                self.size += step.iteration.size
                self.shared_steps.update(step.operands[step.iteration.variables :])
                self.has_long_loops = self.has_long_loops or not step.iteration.is_short
            if step.operands:
                self.size += step.function.size if step.function and step.form == "invoke" else 1
            if step.function or step.iteration:
                self.is_costly = self.is_costly or is_costly(step)
                self.has_rare_inputs = self.has_rare_inputs or step.has_rare_inputs
        self.callees = tuple(callees)

    @property
    def is_step(self) -> bool:
        """Whether it is a body of a loop."""
        return bool(self.parameters) and self.parameters[0].name == STEP_COUNT

    @property
    def is_identity(self) -> bool:
        return self.results == self.parameters


@dataclass(frozen=True, eq=False)
class Iteration:
    """What a loop does. Each body takes the count of steps, then the loop's variables.

    `step` gives the next values of those that are carried, and lacks those that `undo` gives.
    """

    step: Function
    undo: Function | None
    limit: int | None

    @property
    def bodies(self) -> tuple[Function, ...]:
        return (self.step, self.undo) if self.undo else (self.step,)

    @property
    def carried(self) -> int:
        return len(self.step.results)

    @property
    def returning(self) -> int:
        """How many variables `undo` carries."""
        return len(self.undo.results) if self.undo else 0

    @property
    def variables(self) -> int:
        """How many of the loop's operands are first values."""
        return self.carried + self.returning

    def places(self, body: Function) -> list[int]:
        """Which of the loop's operands each parameter after the first stands for."""
        skipped = self.returning if body is self.step else 0
        return [i + skipped * (i >= self.carried) for i in range(len(body.parameters) - 1)]

    @property
    def is_uniform(self) -> bool:
        """Whether each element whose results are needed takes all the steps."""
        return self.step.results[0] is self.step.parameters[1]

    @property
    def is_short(self) -> bool:
        if not (self.is_uniform and self.limit) or self.undo or self.step.has_long_loops:
            return False
        operations = self.limit * self.step.size
        return self.limit <= _MOST_SHORT_STEPS and operations <= _MOST_SHORT_OPERATIONS

    @property
    def size(self) -> int:
        copies = self.limit if self.limit and self.is_short else 1
        return copies * sum(body.size for body in self.bodies)


def is_costly(step: Value) -> bool:
    if step.iteration:
        return True
    if step.function:
        return step.function.is_costly
    return bool(step.primitive and step.primitive.costly)


def copy_of(step: Value, operands: Sequence[Value], labels: dict[Value, str]) -> Value:
    """With these operands, and with its label."""
    if tuple(operands) == step.operands:
        return step
    copy = step.on(tuple(operands))
    if step in labels:
        labels[copy] = labels[step]
    return copy


def cut(
    name: str, inputs: Sequence[Value], results: Sequence[Value], labels: Mapping[Value, str]
) -> Function:
    """The steps between some values and others, as a function."""
    copies = {v: Value("parameter", v.dtype, name=name_of(v, labels)) for v in inputs}
    steps = dependencies(results, known=inputs)
    kept = {step: labels[step] for step in steps if step in labels}
    for step in steps:
        copies[step] = copy_of(step, [copies[operand] for operand in step.operands], kept)
    parameters, given = (tuple([copies[v] for v in values]) for values in (inputs, results))
    return Function(name, parameters, given, kept)


def name_of(value: Value, labels: Mapping[Value, str]) -> str:
    return value.name if value.form == "parameter" else labels.get(value, "t")


def dependencies(
    roots: Iterable[Value], met_again: set[Value] | None = None, known: Collection[Value] = ()
) -> list[Value]:
    """Each after its operands, but none of the `known`, nor what only those need."""
    ordered: list[Value] = []
    seen: set[Value] = set(known)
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
