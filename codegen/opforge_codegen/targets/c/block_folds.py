"""The passes of a block that reduce or scan. Both combine their states pairwise."""

from collections.abc import Callable, Sequence
from typing import Protocol

from opforge_codegen.ir.blocks import FoldStages
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.scalar import Function
from opforge_codegen.targets.c.functions import c_type
from opforge_codegen.targets.c.nests import (
    Array,
    Indices,
    Integer,
    Writer,
    count_of,
    is_unrolled,
    offset_of,
    plus,
)


class Block(Protocol):
    writer: Writer

    def call(self, function: Function, arguments: Sequence[str]) -> list[str]: ...

    def states(self, parts: Sequence[DType], extents: Indices) -> list[Array]: ...

    def tree(self, combine: Function) -> str: ...


def tree_definition(name: str, combine: Function) -> str:
    """What OF_DEFINE_TREE needs. `name` is that of the function in C."""
    parts = {f"part_{i}": c_type(value.dtype) for i, value in enumerate(combine.results)}
    arguments = [f"tree->{part}[{side}]" for side in ("left", "right") for part in parts]
    merge = []
    if combine.has_rare_inputs:
        merge.append("of_slow_path slow_path = {.enabled = true};")
        arguments.append("&slow_path")
    if len(parts) == 1:
        merge.append(f"tree->part_0[to] = {name}({', '.join(arguments)});")
    else:
        merge += [f"{kind} {part};" for part, kind in parts.items()]
        merge.append(f"{name}({', '.join([*arguments, *(f'&{part}' for part in parts)])});")
        merge += [f"tree->{part}[to] = {part};" for part in parts]
    fields = [f"_Alignas(64) {kind} {part}[OF_TREE];" for part, kind in parts.items()]
    moves = [f"tree->{part}[to] = tree->{part}[from];" for part in parts]
    heading = f"OF_INLINE void {{}}_{name}(tree_{name} *tree, ptrdiff_t to, {{}})"
    lines = ["typedef struct {", *_indented([*fields, "uint64_t pushed;"]), f"}} tree_{name};", ""]
    lines += [
        heading.format("merge", "ptrdiff_t left, ptrdiff_t right"),
        "{",
        *_indented(merge),
        "}",
        "",
    ]
    lines += [heading.format("move", "ptrdiff_t from"), "{", *_indented(moves), "}", ""]
    return "\n".join([*lines, f"OF_DEFINE_TREE({name})", ""])


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" for line in lines]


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
        self._block = block
        self._writer = block.writer
        self._stages = stages
        self._extents = extents
        self._read = read
        self._scalars = scalars
        self._results = results
        self._along = tuple(extents[axis] for axis in stages.axes)
        self._parts = [value.dtype for value in stages.combine.results]

    def write(self) -> None:
        kept = tuple(1 if a in self._stages.axes else n for a, n in enumerate(self._extents))
        if self._stages.is_scan:
            states = self._block.states(self._parts, self._along)
            self._writer.outer(kept, lambda at: self._scan(at, states))
        elif is_unrolled(self._along):
            self._writer.each(kept, self._reduce_unrolled)
        else:
            self._writer.outer(kept, self._reduce)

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
        return [f"({c_type(dtype)}){{0}}" for dtype in self._parts]

    def _finish(self, at: Indices, state: Sequence[str]) -> None:
        if finish := self._stages.finish:
            count = [] if self._stages.is_scan else [str(count_of(self._along))]
            state = self._block.call(finish, [*state, *count, *self._scalars])
        self._put(self._results, at, state)

    def _put(self, arrays: Sequence[Array], at: Indices, values: Sequence[str]) -> None:
        if len(arrays) == 1:
            self._writer.store(arrays[0], at, values[0])
        else:
            self._writer.line(*(a.store(at, v) for a, v in zip(arrays, values, strict=True)))

    def _reduce(self, kept: Indices) -> None:
        with self._writer.block(""):  # so that the trees share their stack
            self._finish(kept, self._in_chunks(kept))

    def _reduce_unrolled(self, kept: Indices) -> None:
        states: list[list[str]] = []
        self._writer.each(self._along, lambda along: states.append(self._element(kept, along)))
        while len(states) > 1:
            pairs = map(self._combine, states[::2], states[1::2])
            states = [*pairs, *states[len(states) // 2 * 2 :]]
        self._finish(kept, states[0] if states else self._start())

    def _in_chunks(self, kept: Indices) -> list[str]:
        writer, name = self._writer, self._block.tree(self._stages.combine)
        tree, start, chunk, index = map(writer.names.fresh, ("tree", "start", "chunk", "i"))
        parts = [
            Array(f"{tree}.part_{i}", dtype, ("OF_TREE",), is_local=True)
            for i, dtype in enumerate(self._parts)
        ]
        *outer, length = self._along

        def put(place: Integer, state: Sequence[str]) -> None:
            self._put(parts, (place,), state)

        def row(along: Indices) -> None:
            heading = f"for (ptrdiff_t {start} = 0; {start} < {length}; {start} += OF_CHUNK)"
            with writer.block(heading):
                writer.line(f"const ptrdiff_t {chunk} = of_fewer({length} - {start}, OF_CHUNK);")
                at = (*along, plus(start, index))
                writer.vector_loop(index, chunk, lambda: put(index, self._element(kept, at)))
                writer.line(f"push_{name}(&{tree}, {chunk});")

        writer.has_loops = True
        writer.line(f"tree_{name} {tree}; {tree}.pushed = 0;")
        put("OF_CHUNK", self._start())
        writer.outer(tuple(outer), row)
        writer.line(f"finish_{name}(&{tree});")
        return [part.load(("OF_CHUNK",)) for part in parts]

    def _scan(self, kept: Indices, states: Sequence[Array]) -> None:
        """Up a tree of partial states, and down again to fill in the prefixes between them."""
        writer, (length,) = self._writer, self._along

        def state(index: Integer) -> list[str]:
            return [array.load((index,)) for array in states]

        writer.each(self._along, lambda at: self._put(states, at, self._element(kept, at)))
        writer.has_loops = True
        width, index = writer.names.fresh("width"), writer.names.fresh("i")

        def merge() -> None:
            self._put(states, (index,), self._combine(state(f"({index} - {width})"), state(index)))

        writer.line(f"ptrdiff_t {width} = 1;")
        for levels, first in (
            (f"for (; {width} < {length}; {width} *= 2)", f"2 * {width} - 1"),
            (f"for (; {width}; {width} /= 2)", f"3 * {width} - 1"),
        ):
            nodes = f"for (ptrdiff_t {index} = {first}; {index} < {length}; {index} += 2 * {width})"
            with writer.block(levels), writer.block(nodes):
                writer.once(merge)
        writer.each(self._along, lambda at: self._finish(self._at(kept, at), state(at[0])))
