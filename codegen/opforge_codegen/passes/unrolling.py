"""Several stages of a reduction or a scan as one function, so that they run in registers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from opforge_codegen.ir import dtypes
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.scalar import Function, Value, constant_steps, converted, cost_of

# A larger stage is bound by its arithmetic, and eight copies would only slow the compiler.
_LARGEST_UNROLLED = 24
_VECTOR_BYTES = 64  # as in fold_abi.h

State = tuple[Value, ...]


@dataclass(frozen=True)
class Rows:
    """What folds a row of vectors, lane by lane.

    `one` takes an element of each array. `run` takes those at one lane of eight vectors, the first
    vector's first. If the op counts positions, both then take the first one, and `run` the distance
    to the next. `join` is `combine`, for a left state whose positions are the earlier.
    """

    one: Function
    run: Function
    join: Function
    arrays: tuple[Value, ...]
    has_position: bool
    lanes: int


@dataclass(frozen=True)
class Series:
    """The steps of a scan that goes in order, as OF_SERIES_LOOP describes them."""

    first: Function
    next: Function
    arrays: tuple[Value, ...]


def is_cheap(stage: Function | None) -> bool:
    return not stage or not (
        stage.size > _LARGEST_UNROLLED or stage.is_costly or stage.has_rare_inputs
    )


def can_unroll(stage: Function | None) -> bool:
    """Whether it is cheap once the compiler has worked out its constants."""
    if not stage or is_cheap(stage):
        return True
    constants = constant_steps(stage.steps)
    cost = sum(cost_of(step) for step in stage.steps if step not in constants)
    is_straight = not (stage.has_rare_inputs or any(step.has_items for step in stage.steps))
    return is_straight and not stage.has_branches and cost <= _LARGEST_UNROLLED


def is_exact(function: Function) -> bool:
    """Whether it only compares and chooses its floats."""
    return all(
        is_exact(step.function)
        if step.function
        else step.form in ("parameter", "literal", "select") or not step.dtype.is_inexact
        for step in function.steps
    )


def _inputs(element: Function | None, combine: Function, operands: int) -> tuple[State, State]:
    """The arrays that a fold reads, and its position if it counts them."""
    inputs = element.parameters if element else combine.parameters[: len(combine.results)]
    return inputs[:operands], inputs[operands:]


def rows_of(element: Function | None, combine: Function, operands: int) -> Rows:
    arrays, position = _inputs(element, combine, operands)
    narrowest = min(8, *(part.dtype.itemsize for part in (*arrays, *combine.results)))
    pitch = tuple(Value("parameter", dtypes.INT64, name="pitch") for _ in position)
    # As narrow as the lanes, so that one mask selects both a value and its offset.
    tree = _Tree(dtypes.BY_NAME[f"int{8 * max(narrowest, 2)}"])
    columns = [tuple([array.on(()) for array in arrays]) for _ in range(8)]
    states = [
        tree.inline(element, (*column, *(tree.position(position[0], each, i) for each in pitch)))
        if element
        else column
        for i, column in enumerate(columns)
    ]
    counters = tree.counters(states[0])
    while len(states) > 1:
        pairs = zip(states[::2], states[1::2], strict=True)
        states = [tree.inline(combine, left + right) for left, right in pairs]
        counters = counters if counters <= tree.counters(states[0]) else set()
    parameters = (*(value for column in columns for value in column), *position, *pitch)
    return Rows(
        one=element or Function(combine.name, arrays, arrays, {}),
        run=Function(combine.name, parameters, states[0], {}),
        join=_in_order(combine, counters) if counters else combine,
        arrays=arrays,
        has_position=bool(position),
        lanes=_VECTOR_BYTES // narrowest,
    )


def series_of(
    element: Function | None, combine: Function, finish: Function | None, operands: int
) -> Series:
    arrays, position = _inputs(element, combine, operands)
    inputs = (*arrays, *(position or [Value("parameter", dtypes.INT64, name="position")]))
    before = tuple([part.on(()) for part in combine.parameters[: len(combine.results)]])
    inline = _Inliner().inline
    own = inline(element, (*arrays, *position)) if element else arrays

    def step(parameters: State, state: State) -> Function:
        results = inline(finish, state) if finish else state
        return Function(combine.name, parameters, (*state, *results), {})

    return Series(step(inputs, own), step(before + inputs, inline(combine, before + own)), arrays)


def _in_order(combine: Function, counters: Collection[int]) -> Function:
    """`counters` are the parts of the state that hold one of its elements' positions."""
    inliner, parts = _Inliner(), len(combine.results)
    for first, ranks in ((0, {0, 1}), (parts, {2, 3})):  # each side has several elements
        inliner.ranks |= {combine.parameters[first + part]: ranks for part in counters}
    results = inliner.inline(combine, combine.parameters)
    return Function(combine.name, combine.parameters, results, {})


class _Inliner:
    """Inlines stages. It knows the order of positions, so that a tie costs no comparison."""

    def __init__(self) -> None:
        self.ranks: dict[Value, set[int]] = {}  # which elements a position may belong to

    def inline(self, function: Function, arguments: Sequence[Value]) -> State:
        copies = dict(zip(function.parameters, arguments, strict=True))
        for step in function.steps:
            if step not in copies:
                operands = tuple(map(copies.__getitem__, step.operands))
                copies[step] = self._simplified(step.on(operands))
        return tuple(copies[result] for result in function.results)

    def _simplified(self, step: Value) -> Value:
        if step.form == "invoke" and step.function:
            return self.inline(step.function, step.operands)[0]
        if step.form == "select" and step.operands[0].form == "literal":
            return step.operands[1 if step.operands[0].number else 2]
        if (
            step.primitive
            and step.name == "less"
            and all(each in self.ranks for each in step.operands)
        ):
            lefts, rights = (self.ranks[each] for each in step.operands)
            outcomes = {left < right for left in lefts for right in rights}
            if len(outcomes) == 1:
                return Value("literal", dtypes.BOOL, number=outcomes.pop())
        return step


class _Tree(_Inliner):
    """Keeps a position as a narrow offset from the first, for as long as it is only chosen."""

    def __init__(self, offset_type: DType) -> None:
        super().__init__()
        self._offset_type = offset_type
        self._offsets: dict[Value, Value] = {}

    def position(self, first: Value, pitch: Value, rank: int) -> Value:
        kind = self._offset_type
        factors = converted(pitch, kind), Value("literal", kind, number=rank)
        return self._at(first, Value("primitive", kind, factors, "multiply"), {rank})

    def counters(self, state: State) -> set[int]:
        return {part for part, value in enumerate(state) if value in self.ranks}

    def _at(self, first: Value, offset: Value, ranks: set[int]) -> Value:
        value = Value("primitive", dtypes.INT64, (first, converted(offset, dtypes.INT64)), "add")
        self.ranks[value], self._offsets[value] = ranks, offset
        return value

    def _simplified(self, step: Value) -> Value:
        simpler = super()._simplified(step)
        if simpler is not step or step.form != "select":
            return simpler
        condition, a, b = step.operands
        if a not in self.ranks or b not in self.ranks:
            return _with_extreme_apart(step)
        offset = Value("select", self._offset_type, (condition, self._offsets[a], self._offsets[b]))
        return self._at(a.operands[0], offset, self.ranks[a] | self.ranks[b])


def is_extreme(step: Value) -> bool:
    """Whether it is `a if a < b else b` or `a if b < a else b`, which is one instruction on x86."""
    if step.form != "select" or step.dtype.category != "real":
        return False
    condition, *choices = step.operands
    is_comparison = condition.primitive is not None and condition.name == "less"
    return is_comparison and set(condition.operands) == set(choices)


def _with_extreme_apart(select: Value) -> Value:
    """So a maximum that keeps a NaN takes three instructions, and not four."""
    condition, a, b = select.operands
    if condition.primitive and condition.name == "bit_or":
        for one, other in (condition.operands, condition.operands[::-1]):
            if is_extreme(extreme := select.on((one, a, b))):
                return select.on((other, a, extreme))
    return select
