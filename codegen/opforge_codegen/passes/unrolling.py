"""Three levels of a reduction's tree as one function, so that they run in registers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from opforge_codegen.ir import dtypes
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.model import Kind
from opforge_codegen.ir.scalar import Function, Value
from opforge_codegen.passes.planning.plan import OpPlan

# A larger stage is bound by its arithmetic, and eight copies would only slow the compiler.
_LARGEST_UNROLLED = 24
_VECTOR_BYTES = 64  # as in reduce.c


@dataclass(frozen=True)
class Run:
    """From the elements at one lane of eight vectors in a row, to their state.

    The parameters are each array's element in the first vector, then in the second, and so on;
    and last, if the op counts them, the position of the first.
    """

    function: Function
    arrays: tuple[Value, ...]
    has_position: bool
    lanes: int


def is_cheap(stage: Function | None) -> bool:
    return not stage or not (
        stage.size > _LARGEST_UNROLLED or stage.is_costly or stage.has_rare_inputs
    )


def _cheap_combines(op: OpPlan) -> dict[Function, Function | None]:
    """Each with its `element`."""
    forms = [stages for each in op.signatures for stages in (each.kernels, each.quick) if stages]
    pairs = [stages[:2] for stages in forms if op.op.kind is Kind.REDUCTION]
    return {combine: element for element, combine in pairs if combine and is_cheap(combine)}


@cache
def unrolled_combines(op: OpPlan) -> dict[Function, str]:
    """For each cheap `combine`, its form on eight states, with the name that the runtime seeks."""
    return {_of_eight(each): f"{op.function_names[each]}_of_eight" for each in _cheap_combines(op)}


@cache
def unrolled_runs(op: OpPlan) -> dict[str, Run]:
    """The same with `element` fused in, for neighbours in memory, which it reads in order."""
    return {
        f"{op.function_names[combine]}_of_run": _of_run(op, element, combine)
        for combine, element in _cheap_combines(op).items()
        if is_cheap(element)
    }


def _of_eight(combine: Function) -> Function:
    states = [
        tuple(Value("parameter", part.dtype, name=f"state{i}") for part in combine.results)
        for i in range(8)
    ]
    parameters = tuple(part for state in states for part in state)
    return Function(combine.name, parameters, _Tree().join(combine, states), {})


def _of_run(op: OpPlan, element: Function | None, combine: Function) -> Run:
    inputs = element.parameters if element else combine.parameters[: len(combine.results)]
    has_position = element is not None and len(inputs) > len(op.op.operands)
    arrays, first = (inputs[:-1], inputs[-1:]) if has_position else (inputs, ())
    narrowest = min(8, *(part.dtype.itemsize for part in combine.results))
    lanes = _VECTOR_BYTES // narrowest
    # As narrow as the lanes, so that one mask selects both a value and its offset.
    tree = _Tree(dtypes.BY_NAME[f"int{8 * max(narrowest, 2)}"])
    columns = [tuple([array.on(()) for array in arrays]) for _ in range(8)]
    states = [
        tree.inline(element, (*column, *(tree.position(each, i * lanes) for each in first)))
        if element
        else column
        for i, column in enumerate(columns)
    ]
    parameters = (*(value for column in columns for value in column), *first)
    function = Function(combine.name, parameters, tree.join(combine, states), {})
    return Run(function, arrays, has_position, lanes)


@dataclass(frozen=True)
class _Position:
    first: Value
    offset: Value
    possible: set[int]  # the values that `offset` may have


class _Tree:
    """Inlines stages. It knows the order of positions, so that a tie costs no comparison."""

    def __init__(self, offset_type: DType = dtypes.INT64) -> None:
        self._offset_type = offset_type
        self._positions: dict[Value, _Position] = {}

    def position(self, first: Value, offset: int) -> Value:
        return self._at(
            _Position(first, Value("literal", self._offset_type, number=offset), {offset})
        )

    def _at(self, position: _Position) -> Value:
        step = position.offset
        if step.dtype is not dtypes.INT64:
            step = Value("convert", dtypes.INT64, (step,))
        value = Value("primitive", dtypes.INT64, (position.first, step), "add")
        self._positions[value] = position
        return value

    def join(self, combine: Function, states: list[tuple[Value, ...]]) -> tuple[Value, ...]:
        while len(states) > 1:
            pairs = zip(states[::2], states[1::2], strict=True)
            states = [self.inline(combine, left + right) for left, right in pairs]
        return states[0]

    def inline(self, function: Function, arguments: Sequence[Value]) -> tuple[Value, ...]:
        copies = dict(zip(function.parameters, arguments, strict=True))
        for step in function.steps:
            if step not in copies:
                operands = tuple(map(copies.__getitem__, step.operands))
                copies[step] = self._simplified(step.on(operands))
        return tuple(copies[result] for result in function.results)

    def _simplified(self, step: Value) -> Value:
        if step.form == "select" and step.operands[0].form == "literal":
            return step.operands[1 if step.operands[0].number else 2]
        if len(step.operands) < 2 or step.operands[-1] not in self._positions:
            return step
        a, b = self._positions.get(step.operands[-2]), self._positions[step.operands[-1]]
        if a is None:
            return step
        if step.form == "select":
            offset = Value("select", self._offset_type, (step.operands[0], a.offset, b.offset))
            return self._at(_Position(a.first, offset, a.possible | b.possible))
        if step.name == "less":
            outcomes = {left < right for left in a.possible for right in b.possible}
            if len(outcomes) == 1:
                return Value("literal", dtypes.BOOL, number=outcomes.pop())
        return step
