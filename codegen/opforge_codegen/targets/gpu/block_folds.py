"""A team's reductions and scans within a block. Both combine their states pairwise."""

from collections.abc import Callable, Sequence
from typing import Protocol

from opforge_codegen.ir import dtypes
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.scalar import Function
from opforge_codegen.targets.c.block_stages import Fold, State
from opforge_codegen.targets.c.functions import CPrinter, c_type
from opforge_codegen.targets.c.nests import Indices, Integer, count_of, is_unrolled
from opforge_codegen.targets.gpu.teams import Array, Registers, Writer, stored_type

_RUN = 4  # elements that a thread combines in order, before its tree takes their total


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
        *["of_slow_path slow_path = {true, false};"] * combine.has_rare_inputs,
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
        self._writer.line(*(a.store(at, v) for a, v in zip(arrays, values, strict=True)))

    def _finish(self, at: Indices, state: State) -> None:
        self._put(self._results, at, self._fold.finish(state))

    def _reduce_unrolled(self, kept: Indices) -> None:
        self._finish(kept, self._fold.unrolled_total(kept))

    def _total(self, team: str, kept: Callable[[], Indices], count: Integer) -> list[str]:
        """Of `count` elements, in each thread of the team."""
        writer, kind = self._writer, self._block.state_type(self._fold.stages.combine)
        total, tree, first, run, j, own = map(
            writer.names.fresh, ("total", "tree", "first", "run", "j", "own")
        )

        def assign(name: str, state: Sequence[str]) -> None:
            writer.line(*(f"{name}.part{i} = {value};" for i, value in enumerate(state)))

        writer.line(f"{kind} {total} = {{0}};", f"{kind}_tree {tree} = {{0}};")
        assign(total, self._fold.start())
        step = f"{_RUN} * {team}.lanes"
        runs = (
            f"OF_ROLLED for (int64_t {first} = {team}.lane; {first} < {count}; {first} += {step})"
        )
        with writer.block(runs):
            place = kept()
            writer.line(f"{kind} {run} = {{0}}, {own} = {{0}};")
            with writer.block(f"OF_UNROLLED for (int {j} = 0; {j} < {_RUN}; {j}++)"):
                index = writer.value(dtypes.INT64, f"{first} + {j} * {team}.lanes", "i")
                with writer.block(f"if ({index} < {count})"):
                    assign(
                        own, self._fold.element(place, writer.unflattened(index, self._fold.along))
                    )
                    writer.line(f"{run} = {j} ? {kind}_combined({run}, {own}) : {own};")
            writer.line(f"{total} = {kind}_pushed(&{tree}, {run}, {first} + {step} >= {count});")
        writer.line(f"if (OF_SELF_has_team) {total} = {kind}_of_team({team}, {total}, {count});")
        return [f"{total}.part{i}" for i in range(len(self._fold.parts))]

    def _reduce_together(self, kept: Indices) -> None:
        self._finish(kept, self._total("team", lambda: kept, count_of(self._fold.along)))

    def _reduce_in_squads(self) -> None:
        """The team splits into squads, each of which takes one of the results at a time."""
        writer, results, length = (
            self._writer,
            count_of(self._fold.kept),
            count_of(self._fold.along),
        )
        squad, first = writer.names.fresh("squad"), writer.names.fresh("first")
        step = f"{first} += team.lanes / {squad}.lanes"
        with writer.writing(self._results[0]):
            writer.line(f"const of_team {squad} = of_squad(team, {length});")
            with writer.block(f"for (int64_t {first} = 0; {first} < {results}; {step})"):
                own = writer.value(dtypes.INT64, f"{first} + team.lane / {squad}.lanes", "i")
                count = writer.value(dtypes.INT64, f"{own} < {results} ? {length} : 0", "count")
                total = self._total(squad, lambda: writer.unflattened(own, self._fold.kept), count)
                with writer.block(f"if ({own} < {results} && {squad}.lane == 0)"):
                    self._finish(writer.unflattened(own, self._fold.kept), total)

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
            return [array.load(at) for array in states]

        def sweep(levels: str, first: int, nodes: str) -> None:
            def merge(at: Indices) -> None:
                right = writer.value(dtypes.INT64, f"(2 * {at[axis]} + {first}) * {width} - 1", "i")
                left, here = (self._fold.at(at, (i,)) for i in (f"({right} - {width})", right))
                self._put(states, here, self._fold.combine(state(left), state(here)))

            with writer.block(levels):
                writer.each(states[0], self._fold.at(extents, (f"({nodes})",)), merge)
                writer.shared_passes.pop()

        writer.each(
            states[0],
            extents,
            lambda at: self._put(states, at, self._fold.element(at, (at[axis],))),
        )
        writer.line(f"int64_t {width} = 1;")
        sweep(f"for (; {width} < {length}; {width} *= 2)", 2, f"{length} / {width} / 2")
        sweep(f"for (; {width}; {width} /= 2)", 3, f"({length} / {width} - 1) / 2")
        writer.each(self._results[0], extents, lambda at: self._finish(at, state(at)))
