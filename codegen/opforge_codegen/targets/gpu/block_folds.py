"""A team's reductions and scans within a block. Both combine their states pairwise."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

from opforge_codegen.ir import dtypes
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.scalar import Function
from opforge_codegen.targets.c.block_stages import Fold, State
from opforge_codegen.targets.c.functions import CPrinter, c_type
from opforge_codegen.targets.c.nests import Indices, count_of, is_unrolled
from opforge_codegen.targets.gpu import elements
from opforge_codegen.targets.gpu.arrays import Array, Registers, stored_type
from opforge_codegen.targets.gpu.teams import Writer, width_of


class Block(Protocol):
    writer: Writer

    def array(self, label: str, dtype: DType, extents: Indices) -> Array: ...

    def state_type(self, combine: Function) -> str: ...


def state_definition(name: str, combine: Function, printer: CPrinter) -> str:
    """The struct, and what the runtime's schedule.h makes of it."""
    parts = {f"part{i}": value.dtype for i, value in enumerate(combine.results)}
    arguments = [f"{side}.{part}" for side in ("left", "right") for part in parts]
    fields = " ".join(f"{stored_type(dtype)} {part};" for part, dtype in parts.items())
    body = [
        *(["of_slow_path slow_path = {true, false};"] if combine.has_rare_inputs else []),
        *(f"{c_type(dtype)} {part};" for part, dtype in parts.items()),
        printer.invocation(combine, arguments, list(parts), "&slow_path"),
        *(f"left.{part} = {part};" for part in parts),
        "return left;",
    ]
    heading = f"OF_INLINE {name} {name}_combined({name} left, {name} right)"
    function = [heading, "{", *(f"    {line}" for line in body), "}"]
    return "\n".join(
        [f"typedef struct {{ {fields} }} {name};", *function, f"OF_DEFINE_FOLD({name})"]
    )


class FoldPass:
    def __init__(self, block: Block, fold: Fold, results: Sequence[Array]) -> None:
        self._block, self._writer, self._fold, self._results = block, block.writer, fold, results

    def write(self) -> None:
        writer, target = self._writer, self._results[0]
        if self._fold.stages.is_scan and is_unrolled(self._fold.along):
            writer.each(target, self._fold.kept, self._scan_unrolled)
        elif self._fold.stages.is_scan:
            self._scan_in_memory()
        elif is_unrolled(self._fold.along):
            writer.each(target, self._fold.kept, self._reduce_unrolled)
        elif isinstance(target, Registers):
            writer.shared_passes.append(self._fold.along)
            writer.in_order(self._fold.kept, self._reduce_together)
        else:
            writer.shared_passes.append(self._fold.extents)
            self._reduce_in_squads()

    def _put(self, arrays: Sequence[Array], at: Indices, values: Sequence[str]) -> None:
        for array, value in zip(arrays, values, strict=True):
            self._writer.store(array, at, value)

    def _finish(self, at: Indices, state: State) -> None:
        self._put(self._results, at, self._fold.finish(state))

    def _reduce_unrolled(self, kept: Indices) -> None:
        self._finish(kept, self._fold.unrolled_total(kept))

    def _total(self, team: str, kept: Callable[[], Indices], is_wanted: str = "true") -> State:
        """In each thread of the team. Pairwise in a group, over a thread's, and over the team."""
        writer, kind = self._writer, self._block.state_type(self._fold.stages.combine)
        total, tree, number, own = map(writer.names.fresh, ("total", "tree", "number", "own"))
        along, width = self._fold.along, width_of(self._fold.along)

        def assign(name: str, state: Sequence[str]) -> None:
            writer.line(*(f"{name}.part{i} = {value};" for i, value in enumerate(state)))

        writer.line(f"{kind} {total} = {{0}};", f"{kind}_tree {tree} = {{0}};")
        assign(total, self._fold.start())
        groups = writer.in_groups(along)
        count = writer.value(dtypes.INT64, f"{is_wanted} ? {count_of(groups)} : 0", "count")
        first, step = writer.share(team)
        steps = f"int64_t {number} = {first}; {number} < {count}; {number} += {step}"
        with writer.stage():
            with writer.block(f"OF_ROLLED for ({steps})"):
                place = kept()
                writer.line(f"{kind} {own}[{width}] = {{0}};")
                with writer.group(writer.unflattened(number, groups), along) as group:
                    assign(f"{own}[{group.place}]", self._fold.element(place, group.at))
                    writer.weigh(elements.weight(self._fold.stages.combine))
                run = f"{kind}_of_group({own}, {width}, {group.count})"
                is_last = f"{number} + {step} >= {count}"
                writer.line(f"{total} = {kind}_pushed(&{tree}, {run}, {is_last});")
            filled = f"{count} - part * {team}.lanes"
            writer.line(
                f"if (OF_SELF_has_team) {total} = {kind}_of_team({team}, {total}, {filled});"
            )
            totals = f"((OF_GLOBAL {kind} *)(totals + {writer.stages - 1} * totals_bytes))"
            if writer.can_split:
                writer.line(f"if (OF_SELF_is_split && team.lane == 0) {totals}[part] = {total};")
        if writer.can_split:
            of_part = f"{totals}[team.lane < parts ? team.lane : 0]"
            filled = f"of_least(parts, of_quotient({count} + team.lanes - 1, team.lanes))"
            writer.line(
                f"if (OF_SELF_is_split) {total} = {kind}_of_team(team, {of_part}, {filled});"
            )
        return [f"{total}.part{i}" for i in range(len(self._fold.parts))]

    def _reduce_together(self, kept: Indices) -> None:
        self._finish(kept, self._total("team", lambda: kept))

    def _reduce_in_squads(self) -> None:
        """The team splits into squads, each of which takes one of the results at a time."""
        writer, results = self._writer, count_of(self._fold.kept)
        squad, first = writer.names.fresh("squad"), writer.names.fresh("first")
        step = f"{first} += team.lanes / {squad}.lanes"
        with writer.writing(self._results[0]):
            writer.line(f"const of_team {squad} = of_squad(team, {count_of(self._fold.along)});")
            with writer.block(f"for (int64_t {first} = 0; {first} < {results}; {step})"):
                own = writer.value(dtypes.INT64, f"{first} + team.lane / {squad}.lanes", "i")
                kept = partial(writer.unflattened, own, self._fold.kept)
                total = self._total(squad, kept, f"{own} < {results}")
                with writer.block(f"if ({own} < {results} && {squad}.lane == 0)"):
                    self._finish(kept(), total)

    def _scan_unrolled(self, kept: Indices) -> None:
        """The same tree as in memory."""
        states, widths = self._fold.unrolled_elements(kept), (1, 2, 4, 8)
        for width, first in (*((w, 2 * w) for w in widths), *((w, 3 * w) for w in widths[::-1])):
            for i in range(first - 1, len(states), 2 * width):
                states[i] = self._fold.combine(states[i - width], states[i])
        for i, state in enumerate(states):
            self._finish(self._fold.at(kept, (i,)), state)

    def _scan_in_memory(self) -> None:
        """Up a tree of partial states, and down again to fill in the prefixes between them."""
        writer, extents, width = self._writer, self._fold.extents, self._writer.names.fresh("width")
        (axis,), (length,) = self._fold.stages.axes, self._fold.along
        states = [self._block.array("state", part, extents) for part in self._fold.parts]

        def state(at: Indices) -> list[str]:
            return [writer.load(array, at) for array in states]

        def sweep(levels: str, first: int, nodes: str) -> None:
            def merge(at: Indices) -> None:
                right = writer.value(dtypes.INT64, f"(2 * {at[axis]} + {first}) * {width} - 1", "i")
                left, here = (self._fold.at(at, (i,)) for i in (f"({right} - {width})", right))
                self._put(states, here, self._fold.combine(state(left), state(here)))

            with writer.block(levels):
                level = self._fold.at(extents, (f"({nodes})",))
                writer.each(states[0], level, merge, is_scattered=True)

        writer.each(
            states[0],
            extents,
            lambda at: self._put(states, at, self._fold.element(at, (at[axis],))),
        )
        writer.line(f"int64_t {width} = 1;")
        sweep(f"for (; {width} < {length}; {width} *= 2)", 2, f"{length} / {width} / 2")
        sweep(f"for (; {width}; {width} /= 2)", 3, f"({length} / {width} - 1) / 2")
        writer.each(self._results[0], extents, lambda at: self._finish(at, state(at)))
