"""The loops that a cheap reduction or scan has beside its stages' own: folds.h and sweeps.h."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from opforge_codegen.ir.model import Kind
from opforge_codegen.ir.scalar import Function, Value
from opforge_codegen.passes.planning.plan import OpPlan
from opforge_codegen.passes.unrolling import (
    can_unroll,
    is_cheap,
    is_exact,
    is_extreme,
    rows_of,
    series_of,
)
from opforge_codegen.targets.c.functions import CPrinter, c_name
from opforge_codegen.targets.c.loops import gives, takes

Arguments = tuple[Function | str, ...]


class BranchingPrinter(CPrinter):
    """For a scalar loop, in which a select would make each step wait for the last."""

    def is_conditional(self, value: Value) -> bool:
        return value.form == "select"

    def call(self, value: Value, operands: list[str]) -> str:
        if self.is_conditional(value):
            return "({} ? {} : {})".format(*operands)
        return super().call(value, operands)


class ExtremePrinter(BranchingPrinter):
    """GCC finds its instructions for the larger and the smaller only in this form."""

    def is_conditional(self, value: Value) -> bool:
        return is_extreme(value)


@dataclass(frozen=True)
class FoldLoop:
    """A macro's use. The runtime seeks its loops by the name of `combine`, with an ending."""

    macro: str
    combine: Function
    ending: str
    arguments: Arguments
    made: Mapping[Function, str] = field(default_factory=dict)  # new functions, and their endings
    variants: tuple[str, ...] = ("",)  # further endings, if it defines several loops
    printer: type[CPrinter] = CPrinter

    @property
    def functions(self) -> list[Function]:
        return [each for each in self.arguments if isinstance(each, Function)]

    def definition(self, names: Mapping[Function, str]) -> str:
        words = [each if isinstance(each, str) else c_name(names[each]) for each in self.arguments]
        return f"{self.macro}({', '.join((c_name(names[self.combine]) + self.ending, *words))})"


def fold_loops(op: OpPlan) -> list[FoldLoop]:
    if op.op.kind not in (Kind.REDUCTION, Kind.SCAN):
        return []
    forms = [stages for each in op.signatures for stages in (each.kernels, each.quick) if stages]
    found: list[FoldLoop] = []
    for element, combine, finish, _ in dict.fromkeys(forms):
        assert combine is not None
        if op.op.kind is Kind.SCAN:
            found += _of_scan(op, element, combine, finish)
        elif can_unroll(element) and can_unroll(combine):
            found += _of_reduction(op, element, combine)
    return found


def _of_reduction(op: OpPlan, element: Function | None, combine: Function) -> Iterator[FoldLoop]:
    rows, state = rows_of(element, combine, len(op.op.operands)), gives(combine)
    functions = {rows.one: "_of_one", rows.run: "_of_run", rows.join: "_in_order"}
    counting = "OF_WITH_POSITIONS" if rows.has_position else "OF_WITHOUT_POSITIONS"
    arguments: Arguments = (*functions, takes(rows.arrays), state, str(rows.lanes), counting)
    made = {each: ending for each, ending in functions.items() if each not in (element, combine)}
    yield FoldLoop("OF_ROWS_LOOP", combine, "_of_rows", arguments, made, printer=ExtremePrinter)
    yield FoldLoop("OF_NEIGHBOURS_LOOP", combine, "_of_neighbours", (combine, state))


def _of_scan(
    op: OpPlan, element: Function | None, combine: Function, finish: Function | None
) -> Iterator[FoldLoop]:
    """Only cheap stages spend more on memory than on arithmetic."""
    has_parameters = finish and len(finish.parameters) > len(combine.results)
    if has_parameters or not (is_cheap(combine) and is_cheap(finish)):
        return
    lists = gives(combine), gives(finish or combine)
    if all(d.category == "real" for f in (combine, finish or combine) for d in f.dtypes):
        arguments = (lists[0], finish or "of_same_state", lists[1])
        yield FoldLoop("OF_SWEEPS", combine, "", arguments, variants=("_up", "_down"))
    elif is_exact(combine) and is_cheap(element) and not op.op.scalars:
        series = series_of(element, combine, finish, len(op.op.operands))
        made = {series.first: "_first", series.next: "_next"}
        listed: Arguments = (*made, takes(series.arrays), *lists)
        yield FoldLoop(
            "OF_SERIES_LOOP", combine, "_in_series", listed, made, printer=BranchingPrinter
        )
