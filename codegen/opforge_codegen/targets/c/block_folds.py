"""The passes of a block that reduce or scan. Both combine their states pairwise, but for short
windows."""

from collections.abc import Sequence
from functools import partial
from typing import Protocol

from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.scalar import Function
from opforge_codegen.passes.unrolling import is_cheap
from opforge_codegen.targets.c.block_stages import Fold, State
from opforge_codegen.targets.c.functions import c_type
from opforge_codegen.targets.c.nests import (
    Array,
    Indices,
    Integer,
    Writer,
    count_of,
    is_unrolled,
    plus,
)

# A larger window is folded pairwise, which is slow for one whose last axis is short.
_WIDEST_IN_ORDER, _MOST_IN_ORDER = 64, 4096


class Block(Protocol):
    writer: Writer

    def states(self, parts: Sequence[DType], extents: Indices) -> list[Array]: ...

    def tree(self, combine: Function) -> tuple[str, str]: ...


def _is_plain(combine: Function) -> bool:
    is_real = [value.dtype.category for value in combine.results] == ["real"]
    return is_real and is_cheap(combine) and not combine.has_rare_inputs


def tree_definition(name: str, combine: Function) -> str:
    """`name` is that of the function in C."""
    parts = ", ".join(c_type(value.dtype) for value in combine.results)
    if _is_plain(combine):
        return f"OF_DEFINE_PLAIN_TREE({name}, {parts})"
    form = "OF_SEVERAL_PARTS" if combine.results[1:] else "OF_ONE_PART"
    path = "OF_WITH_SLOW_PATH" if combine.has_rare_inputs else "OF_NO_SLOW_PATH"
    return f"OF_DEFINE_TREE({name}, {form}, {path}, {parts})"


class FoldPass:
    """`source` is the fold's only tensor, if that lies in memory."""

    def __init__(
        self, block: Block, fold: Fold, results: Sequence[Array], source: Array | None
    ) -> None:
        stages, extents = fold.stages, fold.extents
        is_along_memory = stages.axes[-1:] == (len(extents) - 1,) and extents[-1] != 1
        is_direct = is_along_memory and not stages.element and _is_plain(stages.combine)
        self._source = source if is_direct else None
        self._block, self._writer, self._fold, self._results = block, block.writer, fold, results

    def write(self) -> None:
        kept = self._fold.kept
        if self._fold.stages.is_scan:
            states = self._block.states(self._fold.parts, self._fold.along)
            self._writer.outer(kept, lambda at: self._scan(at, states))
        elif is_unrolled(self._fold.along):
            self._writer.each(kept, self._reduce_unrolled)
        elif self._fold.stages.is_over_windows and not is_unrolled(kept):
            count, width = count_of(self._fold.along), self._fold.along[-1]
            is_short = (
                f"0 < {count} && {count} <= {_MOST_IN_ORDER} && {width} <= {_WIDEST_IN_ORDER}"
            )
            with self._writer.block(f"if ({is_short})"):
                self._reduce_side_by_side()
            with self._writer.block("else"):
                self._writer.outer(kept, self._reduce)
        else:
            self._writer.outer(kept, self._reduce)

    def _reduce_side_by_side(self) -> None:
        """A window is too short to fill vectors, so a row of results takes each step together."""
        fold, writer = self._fold, self._writer
        last = max(axis for axis, length in enumerate(fold.kept) if length != 1)
        row = fold.kept[last:]
        states = self._block.states(fold.parts, row)

        def state(at: Indices) -> State:
            return [array.load(at) for array in states]

        def reduce_row(outer: Indices) -> None:
            def begin(at: Indices) -> None:
                self._put(states, at, fold.element(outer + at, (0,) * len(fold.along)))

            def step(along: Indices) -> None:
                def merge(at: Indices) -> None:
                    self._put(states, at, fold.combine(state(at), fold.element(outer + at, along)))

                with writer.block(f"if ({' | '.join(map(str, along))})"):
                    writer.each(row, merge, is_repeatable=False)

            writer.each(row, begin)
            writer.outer(fold.along, step)
            writer.each(row, lambda at: self._finish(outer + at, state(at)))

        writer.outer(fold.kept[:last], reduce_row)

    def _finish(self, at: Indices, state: State) -> None:
        self._put(self._results, at, self._fold.finish(state))

    def _put(self, arrays: Sequence[Array], at: Indices, values: Sequence[str]) -> None:
        if len(arrays) == 1:
            self._writer.store(arrays[0], at, values[0])
        else:
            self._writer.line(*(a.store(at, v) for a, v in zip(arrays, values, strict=True)))

    def _reduce_unrolled(self, kept: Indices) -> None:
        self._finish(kept, self._fold.unrolled_total(kept))

    def _tree(self) -> tuple[str, str, list[Array]]:
        """The name of its functions, its variable, and the parts of its states."""
        name, tree = self._block.tree(self._fold.stages.combine)
        parts = [
            Array(f"{tree}.part_{len(self._fold.parts) - i}", dtype, ("OF_TREE",), is_local=True)
            for i, dtype in enumerate(self._fold.parts)
        ]
        self._writer.has_loops = True
        return name, tree, parts

    def _reduce(self, kept: Indices) -> None:
        writer, (name, tree, parts) = self._writer, self._tree()
        index, (*outer, length) = writer.names.fresh("i"), self._fold.along

        def row(macro: str, along: Indices) -> None:
            at, heading = (*along, plus("chunk.start", index)), f"{macro}({name}, {tree}, {length})"
            if self._source:
                first = self._source.pointer(self._fold.at(kept, (*along, "chunk.start")))
                shortened = (
                    f"    chunk.count = shorten_{name}({parts[0].name}, {first}, chunk.count);"
                )
                writer.line(heading, shortened)
                return
            with writer.block(heading):
                writer.vector_loop(
                    index,
                    "chunk.count",
                    lambda: self._put(parts, (index,), self._fold.element(kept, at)),
                )

        self._put(parts, ("OF_CHUNK",), self._fold.start())
        if writer.shares_passes:
            row("OF_FOLD_PASS", (0,) * len(outer))
        else:
            writer.line(f"{tree}.pushed = 0;")
            writer.outer(tuple(outer), partial(row, "OF_FOLD"))
            writer.line(f"finish_{name}(&{tree});")
        with writer.forgetting():  # the next fold's tree may be this one
            self._finish(kept, [part.load(("OF_CHUNK",)) for part in parts])

    def _scan(self, kept: Indices, states: Sequence[Array]) -> None:
        """Up a tree of partial states, and down again to fill in the prefixes between them."""
        writer, (length,) = self._writer, self._fold.along

        def state(index: Integer) -> list[str]:
            return [array.load((index,)) for array in states]

        writer.each(
            self._fold.along, lambda at: self._put(states, at, self._fold.element(kept, at))
        )
        writer.has_loops = True
        width, index = writer.names.fresh("width"), writer.names.fresh("i")

        def merge() -> None:
            self._put(
                states, (index,), self._fold.combine(state(f"({index} - {width})"), state(index))
            )

        writer.line(f"ptrdiff_t {width} = 1;")
        for levels, first in (
            (f"for (; {width} < {length}; {width} *= 2)", f"2 * {width} - 1"),
            (f"for (; {width}; {width} /= 2)", f"3 * {width} - 1"),
        ):
            nodes = f"for (ptrdiff_t {index} = {first}; {index} < {length}; {index} += 2 * {width})"
            with writer.block(levels), writer.block(nodes):
                writer.once(merge)
        writer.each(
            self._fold.along, lambda at: self._finish(self._fold.at(kept, at), state(at[0]))
        )
