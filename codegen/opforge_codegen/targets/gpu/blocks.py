"""A kernel with core dimensions, as the statements that a team of threads runs for one block.

The runtime's blocks.c.j2 puts them in a loop over the batch, and says what they can use.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from opforge_codegen.identifiers import Names
from opforge_codegen.ir import blocks, graph
from opforge_codegen.ir.blocks import BlockLoop
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.graph import Node
from opforge_codegen.ir.scalar import Function
from opforge_codegen.targets.c.block_plans import has_only_plain_passes
from opforge_codegen.targets.c.block_stages import Fold
from opforge_codegen.targets.c.block_steps import Stepping
from opforge_codegen.targets.c.functions import CPrinter, c_name, c_type
from opforge_codegen.targets.c.nests import Indices, Integer, count_of, is_unrolled, plus, times
from opforge_codegen.targets.gpu import elements
from opforge_codegen.targets.gpu.arrays import (
    Array,
    Operand,
    Registers,
    group_type,
    stored_type,
    zero_of,
)
from opforge_codegen.targets.gpu.block_folds import FoldPass, state_definition
from opforge_codegen.targets.gpu.teams import WIDTH, Writer

_GIVEN_NAMES = (
    "team leads blocks scratch summed failed part parts stage totals totals_bytes".split()
)
_TAPE_LENGTH = 48  # as in tape.h

Count = tuple[int, ...]  # a factor, and then the places of the call's integers that multiply it


class Printed(NamedTuple):
    declarations: str
    body: str
    # What the table must start with: ("integer", place), ("real", place), ("stride", operand,
    # axis), or the offset of a scratch array, ("scratch", itemsize, *count).
    words: tuple[tuple[object, ...], ...]
    exact: tuple[int, ...]  # the outputs that it adds to in memory, in its own dtype
    passes: tuple[Count, ...]  # those that threads can share
    state_bytes: int  # of the largest fold's, at least
    # The operands that it moves in groups, each with its own width, or 0 for that of a pass.
    grouped: tuple[tuple[int, int], ...]
    weight: int  # about how many instructions it repeats for each element of a group
    stages: int  # if several teams can share one block, and else 0


def _itemsize(dtype: DType) -> int:
    return dtype.itemsize * (2 if dtype.is_extended else 1)


def _is_sparse(node: Node) -> bool:
    terms = node.operands if isinstance(node, blocks.Accumulate) else (node,)
    return all(isinstance(term, blocks.Place | blocks.Scatter) for term in terms)


def index_check(loop: BlockLoop) -> BlockLoop:
    """The loop without its results: it only finds whether an index is out of range."""
    assert loop.failure
    needed = set(graph.walk_all([loop.failure]))
    return replace(loop, outputs=(), stored=tuple(n for n in loop.stored if n in needed))


class BlockPrinter(Stepping[Array]):
    writer: Writer
    before_loop = "OF_ROLLED "

    def __init__(self, loop: BlockLoop, printer: CPrinter) -> None:
        super().__init__(loop, printer)
        taken = [*_GIVEN_NAMES, *map(c_name, printer.function_names.values())]
        self.writer = Writer(Names(taken, CPrinter.reserved), has_only_plain_passes(loop))
        self._prologue = ["of_slow_path slow_path = {true, false};"]
        self._words: dict[str, tuple[object, ...]] = {}  # by their names in C
        self._uniforms: dict[tuple[bool, int], str] = {}
        self._states: dict[Function, str] = {}

    def printed(self) -> Printed:
        loop, writer = self._loop, self.writer
        for number, node in enumerate(loop.inputs):
            self._arrays[node] = self._operand(number, node)
        outputs = [
            (n, self._operand(i, n)) for i, (n, _) in enumerate(loop.outputs, len(loop.inputs))
        ]
        # An output may be rounded or added to, so it can't stand for a value that is read again.
        read = [o for node in loop.shapes for o in node.operands] + [node for node, _ in outputs]
        direct = {
            node: replace(output, is_exact=_is_sparse(node))
            for node, output in outputs
            if node in loop.stored and read.count(node) == 1 and not is_unrolled(output.extents)
            if _is_sparse(node) or not isinstance(node, blocks.Accumulate)
        }
        for node in loop.stored:
            self._store(node, direct.get(node))
        for node, output in outputs:
            if node not in direct:
                self._fill(output, node)
        if loop.failure:
            writer.line(f"failed |= {self._read(loop.failure, ())};")
        states = (state_definition(name, f, self._printer) for f, name in self._states.items())
        sizes = [[_itemsize(value.dtype) for value in each.results] for each in self._states]
        moved = writer.moved_in_groups
        groups = dict.fromkeys(
            f"OF_DEFINE_GROUP({array.stored_group}, {stored_type(array.dtype)}, {WIDTH})"
            for array in moved
            if array.stored_group == group_type(array.dtype)
        )
        return Printed(
            "\n".join([*groups, *states]),
            "\n".join(self._prologue + writer.lines),
            tuple(self._words.values()),
            tuple(output.number for output in direct.values() if output.is_exact),
            tuple(dict.fromkeys(map(self._count, writer.shared_passes))),
            max([4, *(len(each) * max(each) for each in sizes)]),
            tuple({x.number: x.row_length for x in moved if isinstance(x, Operand)}.items()),
            writer.weight,
            writer.stages,
        )

    def _word(self, label: str, meaning: tuple[object, ...], kind: str, form: str = "{}") -> str:
        name, word = self._fresh(label), f"OF_WORD({len(self._words)})"
        self._prologue.append(f"{kind} const {name} = {form.format(word)};")
        self._words[name] = meaning
        return name

    def _count(self, extents: Indices) -> Count:
        places = (self._words[each][1] for each in extents if isinstance(each, str))
        factor = math.prod(each for each in extents if isinstance(each, int))
        return factor, *(place for place in places if isinstance(place, int))

    def _operand(self, number: int, node: Node) -> Operand:
        extents = self._extents(node)
        strides = tuple(
            0 if extent == 1 else self._word("stride", ("stride", number, axis), "int64_t")
            for axis, extent in enumerate(extents)
        )
        return Operand(f"blocks[{number}]", self._loop.dtypes[node], extents, number, strides)

    def _given(self, node: Node) -> str:
        is_real, place = key = self._loop.sizes.places[node]
        if key not in self._uniforms:
            label = node.name if isinstance(node, graph.Setting) else "size"
            self._uniforms[key] = (
                self._word(label, ("real", place), "double", "of_from_bits_f64({})")
                if is_real
                else self._word(label, ("integer", place), "int64_t")
            )
        return self._uniforms[key]

    def _integer(self, node: Node) -> Integer:
        code = self._uniform(node)
        return int(code) if isinstance(node, graph.Constant) else code

    def array(self, label: str, dtype: DType, extents: Indices) -> Array:
        if is_unrolled(extents):
            name = self._fresh(label)
            self.writer.line(f"{c_type(dtype)} {name}[{count_of(extents) or 1}] = {{0}};")
            return Registers(name, dtype, extents)
        kind = f"OF_GLOBAL {stored_type(dtype)} *"
        meaning = "scratch", _itemsize(dtype), *self._count(extents)
        return Array(self._word(label, meaning, kind, f"({kind})(scratch + {{}})"), dtype, extents)

    def state_type(self, combine: Function) -> str:
        return self._states.setdefault(combine, f"OF_SELF_state{len(self._states)}")

    def call(self, function: Function, arguments: Sequence[str], label: str = "t") -> list[str]:
        results = [self._fresh(label) for _ in function.results]
        pairs = zip(function.results, results, strict=True)
        declared = " ".join(f"{c_type(value.dtype)} {name};" for value, name in pairs)
        called = self._printer.invocation(function, arguments, results, "&slow_path")
        self.writer.line(f"{declared} {called}")
        self.writer.weigh(elements.weight(function))
        return results

    def _pass(self, target: Array, extents: Indices, body: Callable[[Indices], None]) -> None:
        self.writer.each(target, extents, body)

    def _load(self, array: Array, at: Indices, is_valid: str | None = None) -> str:
        if is_valid:
            return f"({is_valid} ? {array.load(at)} : {zero_of(array.dtype)})"
        return self.writer.load(array, at)

    def _put(self, array: Array, at: Indices, value: str) -> None:
        self.writer.store(array, at, value)

    def _fill(self, array: Array, node: Node) -> None:
        if not isinstance(array, Operand) or not array.row_length:
            super()._fill(array, node)
            return

        def fill_row(at: Indices) -> None:
            values = [self._read(node, (*at, i)) for i in range(array.row_length)]
            self.writer.store_row(array, at, values)

        self.writer.each(array, array.extents[:-1], fill_row)

    def _compute(self, node: Node, at: Indices, is_valid: str | None) -> str:
        return self.writer.once((node, at, is_valid), partial(super()._compute, node, at, is_valid))

    def _accumulate(self, array: Array, terms: Sequence[Node]) -> None:
        if not _is_sparse(terms[0]):
            self._fill(array, terms[0])
            terms = terms[1:]
        elif not isinstance(array, Registers):
            self._clear(array)
        for term in terms:
            add, may_collide = partial(self._add, array, term), isinstance(term, blocks.Scatter)
            self.writer.each(array, self._extents(term.operands[0]), add, may_collide=may_collide)

    def _clear(self, array: Array) -> None:
        """Unless it is a gradient that the batch shares, which the runtime clears just once."""
        writer, zero = self.writer, zero_of(array.dtype)
        if not isinstance(array, Operand):
            writer.each(array, array.extents, lambda at: writer.store(array, at, zero))
            return
        with writer.block(f"if (!(summed >> {array.number} & 1))"):
            unguarded = replace(array, is_exact=False)  # the barriers of the next pass will do
            writer.each(unguarded, array.extents, lambda at: writer.store(array, at, zero))
            writer.shared_passes.pop()

    def _write_fold(self, fold: Fold, tensors: Sequence[Node], results: Sequence[Array]) -> None:
        FoldPass(self, fold, results).write()

    def _slot(self, array: Array, label: str, slot: str) -> Array:
        tape = self.array(label, array.dtype, (_TAPE_LENGTH, *array.extents))
        start = plus(tape.name, times(slot, count_of(array.extents)))
        return Array(f"({start})", array.dtype, array.extents)
