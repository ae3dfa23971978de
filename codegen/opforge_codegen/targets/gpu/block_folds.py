"""A team's reductions and scans within a block. Both combine their states pairwise."""

from collections.abc import Callable, Sequence
from typing import Protocol

from opforge_codegen.ir import dtypes
from opforge_codegen.ir.blocks import FoldStages
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.scalar import Function
from opforge_codegen.targets.c.functions import CPrinter, c_type
from opforge_codegen.targets.c.nests import Indices, Integer, count_of, is_unrolled, offset_of
from opforge_codegen.targets.gpu.teams import Array, Registers, Writer, stored_type, zero_of

_RUN = 4  # elements that a thread combines in order, before its tree takes their total


class Block(Protocol):
    writer: Writer

    def call(self, function: Function, arguments: Sequence[str]) -> list[str]: ...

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
    """`read` gives an element of each tensor, and `scalars` are the fold's parameters."""

    def __init__(
        self,
        block: Block,
        stages: FoldStages,
        extents: Indices,
        read: Callable[[Indices], list[str]],
        scalars: Sequence[str],
        results: Sequence[Array],
    ) -> None:
        self._block, self._writer, self._stages = block, block.writer, stages
        self._extents, self._read, self._scalars, self._results = extents, read, scalars, results
        self._along = tuple(extents[axis] for axis in stages.axes)
        self._kept = tuple(1 if axis in stages.axes else n for axis, n in enumerate(extents))
        self._parts = [value.dtype for value in stages.combine.results]

    def write(self) -> None:
        writer, target = self._writer, self._results[0]
        if self._stages.is_scan and is_unrolled(self._along):
            writer.each(target, self._kept, self._scan_unrolled)
        elif self._stages.is_scan:
            self._scan_in_memory()
        elif is_unrolled(self._along):
            writer.each(target, self._kept, self._reduce_unrolled)
        elif isinstance(target, Registers):
            writer.shared_passes.append(self._along)
            writer.in_order(self._kept, self._reduce_together)
        else:
            writer.shared_passes.append(self._extents)
            self._reduce_in_squads()

    def _at(self, kept: Indices, along: Indices) -> Indices:
        chosen = dict(zip(self._stages.axes, along, strict=True))
        return tuple(chosen.get(axis, index) for axis, index in enumerate(kept))

    def _element(self, kept: Indices, along: Indices) -> list[str]:
        values, element = self._read(self._at(kept, along)), self._stages.element
        if element is None:
            return values
        arguments = [*values, *self._scalars, str(offset_of(along, self._along))]
        return self._block.call(element, arguments[: len(element.parameters)])

    def _combine(self, left: Sequence[str], right: Sequence[str]) -> list[str]:
        return self._block.call(self._stages.combine, [*left, *right])

    def _start(self) -> list[str]:
        """Without a `start`, the sum of an adjoint; any other fold has elements."""
        if self._stages.start:
            return self._block.call(self._stages.start, [])
        return list(map(zero_of, self._parts))

    def _put(self, arrays: Sequence[Array], at: Indices, values: Sequence[str]) -> None:
        self._writer.line(*(a.store(at, v) for a, v in zip(arrays, values, strict=True)))

    def _finish(self, at: Indices, state: Sequence[str]) -> None:
        if finish := self._stages.finish:
            count = [] if self._stages.is_scan else [str(count_of(self._along))]
            state = self._block.call(finish, [*state, *count, *self._scalars])
        self._put(self._results, at, state)

    def _unrolled_states(self, kept: Indices) -> list[list[str]]:
        states: list[list[str]] = []
        self._writer.in_order(self._along, lambda along: states.append(self._element(kept, along)))
        return states

    def _reduce_unrolled(self, kept: Indices) -> None:
        states = self._unrolled_states(kept)
        while len(states) > 1:
            pairs = map(self._combine, states[::2], states[1::2])
            states = [*pairs, *states[len(states) // 2 * 2 :]]
        self._finish(kept, states[0] if states else self._start())

    def _total(self, team: str, kept: Callable[[], Indices], count: Integer) -> list[str]:
        """Of `count` elements, in each thread of the team."""
        writer, kind = self._writer, self._block.state_type(self._stages.combine)
        total, tree, first, run, j, own = map(
            writer.names.fresh, ("total", "tree", "first", "run", "j", "own")
        )

        def assign(name: str, state: Sequence[str]) -> None:
            writer.line(*(f"{name}.part{i} = {value};" for i, value in enumerate(state)))

        writer.line(f"{kind} {total} = {{0}};", f"{kind}_tree {tree} = {{0}};")
        assign(total, self._start())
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
                    assign(own, self._element(place, writer.unflattened(index, self._along)))
                    writer.line(f"{run} = {j} ? {kind}_combined({run}, {own}) : {own};")
            writer.line(f"{total} = {kind}_pushed(&{tree}, {run}, {first} + {step} >= {count});")
        writer.line(f"if (OF_SELF_has_team) {total} = {kind}_of_team({team}, {total}, {count});")
        return [f"{total}.part{i}" for i in range(len(self._parts))]

    def _reduce_together(self, kept: Indices) -> None:
        self._finish(kept, self._total("team", lambda: kept, count_of(self._along)))

    def _reduce_in_squads(self) -> None:
        """The team splits into squads, each of which takes one of the results at a time."""
        writer, results, length = self._writer, count_of(self._kept), count_of(self._along)
        squad, first = writer.names.fresh("squad"), writer.names.fresh("first")
        step = f"{first} += team.lanes / {squad}.lanes"
        with writer.writing(self._results[0]):
            writer.line(f"const of_team {squad} = of_squad(team, {length});")
            with writer.block(f"for (int64_t {first} = 0; {first} < {results}; {step})"):
                own = writer.value(dtypes.INT64, f"{first} + team.lane / {squad}.lanes", "i")
                count = writer.value(dtypes.INT64, f"{own} < {results} ? {length} : 0", "count")
                total = self._total(squad, lambda: writer.unflattened(own, self._kept), count)
                with writer.block(f"if ({own} < {results} && {squad}.lane == 0)"):
                    self._finish(writer.unflattened(own, self._kept), total)

    def _scan_unrolled(self, kept: Indices) -> None:
        """The same tree as in memory."""
        states, widths = self._unrolled_states(kept), (1, 2, 4, 8)
        for width, first in (*((w, 2 * w) for w in widths), *((w, 3 * w) for w in widths[::-1])):
            for i in range(first - 1, len(states), 2 * width):
                states[i] = self._combine(states[i - width], states[i])
        for i, state in enumerate(states):
            self._finish(self._at(kept, (i,)), state)

    def _scan_in_memory(self) -> None:
        """Up a tree of partial states, and down again to fill in the prefixes between them."""
        writer, extents, width = self._writer, self._extents, self._writer.names.fresh("width")
        (axis,), (length,) = self._stages.axes, self._along
        states = [self._block.array("state", part, extents) for part in self._parts]

        def state(at: Indices) -> list[str]:
            return [array.load(at) for array in states]

        def sweep(levels: str, first: int, nodes: str) -> None:
            def merge(at: Indices) -> None:
                right = writer.value(dtypes.INT64, f"(2 * {at[axis]} + {first}) * {width} - 1", "i")
                left, here = (self._at(at, (i,)) for i in (f"({right} - {width})", right))
                self._put(states, here, self._combine(state(left), state(here)))

            with writer.block(levels):
                writer.each(states[0], self._at(extents, (f"({nodes})",)), merge)
                writer.shared_passes.pop()

        writer.each(
            states[0], extents, lambda at: self._put(states, at, self._element(at, (at[axis],)))
        )
        writer.line(f"int64_t {width} = 1;")
        sweep(f"for (; {width} < {length}; {width} *= 2)", 2, f"{length} / {width} / 2")
        sweep(f"for (; {width}; {width} /= 2)", 3, f"({length} / {width} - 1) / 2")
        writer.each(self._results[0], extents, lambda at: self._finish(at, state(at)))
