"""Typed functions on single elements: what the C and the Python kernels are both printed from."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from opforge_codegen.ir import dtypes, primitives
from opforge_codegen.ir.dtypes import DType

STEP_COUNT = ":count"  # the name of a step's first parameter, and of no spec's

# A loop within these bounds is left to the compiler to unroll.
_MOST_SHORT_STEPS = 16
_MOST_SHORT_OPERATIONS = 256

# Rough counts of instructions.
_QUOTIENT_COST, _FUNCTION_COST, _DOUBLED_FACTOR, _LEAST_LARGE_COST = 6, 24, 8, 300
_USUAL_STEPS = 8  # of a loop whose count isn't known


@dataclass(eq=False, slots=True)  # never changed, but like a graph's nodes too many to freeze
class Value:
    """A `fallback` is `function(*rest) if condition else usual`, with its operands in the order
    condition, usual, rest. Unlike a `select`, it calls the function only where it must.

    A `loop` has the operands of a graph's Loop, and is read only by an `item`. So is a `branch`,
    a call that need be made only where its first operand holds. Zeros follow that, which are its
    items from 1 on where no call is made, and then the arguments.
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
        "branch",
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
    def has_items(self) -> bool:
        return self.form in ("loop", "branch")

    @property
    def has_long_loops(self) -> bool:
        if self.iteration:
            return not self.iteration.is_short
        return bool(self.form == "branch" and self.function and self.function.has_long_loops)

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
        self.is_costly = self.has_rare_inputs = self.has_long_loops = self.has_branches = False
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
            if step.has_items:
                self.has_branches = self.has_branches or step.form == "branch"
                self.has_long_loops = self.has_long_loops or step.has_long_loops
            if step.operands:
                self.size += step.function.size if step.function and step.form != "fallback" else 1
            if step.function or step.iteration:
                self.is_costly = self.is_costly or is_costly(step)
                self.has_rare_inputs = self.has_rare_inputs or step.has_rare_inputs
        self.callees = tuple(callees)

    @cached_property
    def cost(self) -> int:
        return sum(map(cost_of, self.steps))

    @property
    def is_large(self) -> bool:
        """Whether a kernel calls its loop, in place of a copy of its steps."""
        return self.has_branches or self.cost >= _LEAST_LARGE_COST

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
    if step.has_items:
        return True
    if step.function:
        return step.function.is_costly
    return bool(step.primitive and step.primitive.costly)


def cost_of(step: Value) -> int:
    """With all that it calls, but for a rare branch."""
    if iteration := step.iteration:
        steps = iteration.limit if iteration.limit and iteration.is_uniform else _USUAL_STEPS
        return min(steps, 4 * _USUAL_STEPS) * sum(body.cost for body in iteration.bodies)
    if step.function:
        return 1 if step.form == "fallback" else step.function.cost
    if not step.operands or step.form == "item" or step.name in ("real", "imag", "complex"):
        return 0
    cost = 1
    if step.primitive and step.primitive.costly:
        cost = _QUOTIENT_COST if step.name in ("divide", "sqrt") else _FUNCTION_COST
    return cost * _DOUBLED_FACTOR if step.dtype.is_extended and step.primitive else cost


def producer(value: Value) -> Value:
    return value.operands[0] if value.form == "item" else value


def constant_steps(steps: Iterable[Value], given: Collection[Value] = ()) -> set[Value]:
    """Those that no parameter decides but the given ones. Without any, no loop or branch counts."""
    found: set[Value] = set()
    for step in steps:
        if step.form == "parameter":
            is_constant = step in given
        else:
            is_constant = found.issuperset(step.operands) and bool(given or not step.has_items)
        if is_constant:
            found.add(step)
    return found


def branch(function: Function, arguments: Sequence[Value]) -> list[Value]:
    """The results of a call that is made everywhere, until gating gives it a condition."""
    zeros = [_zero(result.dtype) for result in function.results]
    always = Value("literal", dtypes.BOOL, number=1)
    call = Value("branch", dtypes.BOOL, (always, *zeros, *arguments), function=function)
    return [Value("item", zero.dtype, (call,), number=i) for i, zero in enumerate(zeros, 1)]


def _zero(dtype: DType) -> Value:
    if dtype.category == "complex":
        return Value("primitive", dtype, (_zero(dtype.real),) * 2, "complex")
    if plain := next((plain for plain, each in dtypes.DOUBLED.items() if each is dtype), None):
        return Value("convert", dtype, (_zero(plain),))
    return Value("literal", dtype)


def copy_of(step: Value, operands: Sequence[Value], labels: dict[Value, str]) -> Value:
    """With these operands, and with its label."""
    if tuple(operands) == step.operands:
        return step
    copy = step.on(tuple(operands))
    if step in labels:
        labels[copy] = labels[step]
    return copy


def converted(value: Value, dtype: DType) -> Value:
    """In another real, integer or bool dtype."""
    if value.dtype is dtype:
        return value
    if dtype is dtypes.BOOL:
        return Value("primitive", dtype, (value, Value("literal", value.dtype)), "not_equal")
    return Value("convert", dtype, (value,))


def cut(
    name: str,
    inputs: Sequence[Value],
    results: Sequence[Value],
    labels: Mapping[Value, str],
    carriers: Sequence[DType] = (),
) -> Function:
    """The steps between some values and others, as a function.

    With `carriers`, it takes and gives them in those dtypes, so that a bool can go as a number.
    """
    carriers = carriers or [value.dtype for value in (*inputs, *results)]
    parameters = tuple(
        Value("parameter", dtype, name=name_of(value, labels))
        for value, dtype in zip(inputs, carriers, strict=False)
    )
    copies = {v: converted(p, v.dtype) for v, p in zip(inputs, parameters, strict=True)}
    steps = dependencies(results, known=inputs)
    kept = {step: labels[step] for step in steps if step in labels}
    for step in steps:
        copies[step] = copy_of(step, [copies[operand] for operand in step.operands], kept)
    given = map(converted, (copies[value] for value in results), carriers[len(inputs) :])
    return Function(name, parameters, tuple(given), kept)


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
