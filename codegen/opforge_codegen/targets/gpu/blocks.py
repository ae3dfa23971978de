"""A kernel with core dimensions, as the statements that a team of threads runs for one block.

The runtime's blocks.c.j2 puts them in a loop over the batch, and says what they can use.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from opforge_codegen.identifiers import Names
from opforge_codegen.ir import blocks, dtypes, graph
from opforge_codegen.ir.blocks import BlockLoop, Pick
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.graph import Node
from opforge_codegen.ir.scalar import Function, Value
from opforge_codegen.targets.c.block_steps import added_in_place
from opforge_codegen.targets.c.functions import CPrinter, c_name, c_type
from opforge_codegen.targets.c.nests import Indices, Integer, count_of, is_unrolled, plus, times
from opforge_codegen.targets.gpu.block_folds import FoldPass, state_definition
from opforge_codegen.targets.gpu.teams import (
    Array,
    Operand,
    Registers,
    Writer,
    stored_type,
    zero_of,
)

_GIVEN_NAMES = ("team", "blocks", "scratch", "summed", "failed")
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


def _itemsize(dtype: DType) -> int:
    return dtype.itemsize * (2 if dtype.is_extended else 1)


def _is_sparse(node: Node) -> bool:
    terms = node.operands if isinstance(node, blocks.Accumulate) else (node,)
    return all(isinstance(term, blocks.Place | blocks.Scatter) for term in terms)


class BlockPrinter:
    def __init__(self, loop: BlockLoop, printer: CPrinter) -> None:
        self._loop, self._printer = loop, printer
        taken = [*_GIVEN_NAMES, *map(c_name, printer.function_names.values())]
        self.writer = Writer(Names(taken, CPrinter.reserved))
        self._prologue = ["of_slow_path slow_path = {true, false};"]
        self._words: dict[str, tuple[object, ...]] = {}  # by their names in C
        self._uniforms: dict[tuple[bool, int], str] = {}
        self._states: dict[Function, str] = {}
        self._arrays: dict[Node, Array] = {}
        self._counts: dict[Node, str] = {}  # of the steps that loops have taken
        self._outside: dict[Node, tuple[BlockLoop, Node]] = {}  # what a loop's step reads there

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
        return Printed(
            "\n".join(states),
            "\n".join(self._prologue + writer.lines),
            tuple(self._words.values()),
            tuple(output.number for output in direct.values() if output.is_exact),
            tuple(dict.fromkeys(map(self._count, writer.shared_passes))),
            max([4, *(len(each) * max(each) for each in sizes)]),
        )

    def _fresh(self, label: str) -> str:
        return self.writer.names.fresh(self._printer.identifier(label))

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

    def _uniform(self, node: Node) -> str:
        if isinstance(node, graph.Constant):
            assert isinstance(node.value, int | float)
            dtype = dtypes.FLOAT64 if isinstance(node.value, float) else dtypes.INT64
            return self._printer.literal(Value("literal", dtype, number=node.value + 0), False)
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

    def _extents(self, node: Node) -> Indices:
        extents, shape = self._loop.sizes.extents, self._loop.shapes[node]
        return tuple(n if isinstance(n, int) else self._integer(extents[n]) for n in shape)

    def _picked(self, picks: Sequence[Pick], at: Indices) -> Indices:
        def index(pick: Pick) -> Integer:
            start, offsets = pick.start, self._loop.sizes.offsets
            first = start if isinstance(start, int) else self._integer(offsets[start])
            return first if pick.axis is None else plus(first, times(pick.step, at[pick.axis]))

        return tuple(map(index, picks))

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
        return results

    @contextmanager
    def _within(self, loop: BlockLoop) -> Iterator[None]:
        outer, self._loop = self._loop, loop
        yield
        self._loop = outer

    def _read(self, node: Node, at: Indices, is_valid: str | None = None) -> str:
        """One element. `at` may be for a larger shape that the node broadcasts to."""
        if node in self._counts:
            return self._counts[node]
        if node in self._outside:
            loop, source = self._outside[node]
            with self._within(loop):
                return self._read(source, at, is_valid)
        if node not in self._loop.shapes:
            return self._uniform(node)
        shape = self._loop.shapes[node]
        pairs = zip(shape, at[len(at) - len(shape) :], strict=True)
        at = tuple(0 if length == 1 else index for length, index in pairs)
        if array := self._arrays.get(node):
            code = array.load(at)
            return f"({is_valid} ? {code} : {zero_of(array.dtype)})" if is_valid else code
        return self.writer.once((node, at, is_valid), lambda: self._compute(node, at, is_valid))

    def _compute(self, node: Node, at: Indices, is_valid: str | None) -> str:
        if isinstance(node, blocks.Arange):
            return f"(int64_t)({at[0]})"
        if isinstance(node, blocks.View):
            return self._read(node.operands[0], self._picked(node.picks, at), is_valid)
        if isinstance(node, blocks.Gather):
            source, *indices = node.operands
            return self._read(source, *self._checked(indices, self._extents(source), at, is_valid))
        function, leaves = self._loop.pieces[node]
        arguments = [self._read(leaf, at, is_valid) for leaf in leaves]
        return self.call(function, arguments, self._loop.labels.get(node, "t"))[0]

    def _checked(
        self, indices: Sequence[Node], extents: Indices, at: Indices, is_valid: str | None
    ) -> tuple[Indices, str]:
        """Indices that count from the start, and whether they are all in range."""
        value, found, tests = self.writer.value, [], [is_valid or "true"]
        for node, extent in zip(indices, extents, strict=True):
            given = self._read(node, at, is_valid)
            found.append(index := value(dtypes.INT64, f"of_from_start({given}, {extent})", "index"))
            tests.append(f"(uint64_t){index} < (uint64_t){extent}")
        return tuple(found), value(dtypes.BOOL, " && ".join(tests), "is_within")

    def _fill(self, array: Array, node: Node) -> None:
        if self._arrays.get(node) is not array:  # as in a sum that is added to in place
            line = self.writer.line
            self.writer.each(
                array, array.extents, lambda at: line(array.store(at, self._read(node, at)))
            )

    def _copy(self, target: Array, source: Array) -> None:
        line = self.writer.line
        self.writer.each(target, target.extents, lambda at: line(target.store(at, source.load(at))))

    def _copy_of(self, node: Node, label: str) -> Array:
        array = self.array(label, self._loop.dtypes[node], self._extents(node))
        self._fill(array, node)
        return array

    def _store(self, node: Node, output: Array | None) -> None:
        loop = self._loop
        if isinstance(node, blocks.Repeat):
            self._repeat(node)
        elif node in loop.folds:
            self._fold(node, output)
        else:
            label = loop.labels.get(node, "t")
            array = output or self.array(label, loop.dtypes[node], self._extents(node))
            if isinstance(node, blocks.Concat):
                self._concatenate(array, node)
            elif isinstance(node, blocks.Accumulate):
                self._accumulate(array, node.operands)
            else:
                self._fill(array, node)
            self._arrays[node] = array

    def _concatenate(self, array: Array, node: blocks.Concat) -> None:
        start: Integer = 0
        for part in node.operands:

            def copy(at: Indices, part: Node = part, start: Integer = start) -> None:
                place = (*at[: node.axis], plus(start, at[node.axis]), *at[node.axis + 1 :])
                self.writer.line(array.store(place, self._read(part, at)))

            self.writer.each(array, self._extents(part), copy)
            start = plus(start, self._extents(part)[node.axis])

    def _accumulate(self, array: Array, terms: Sequence[Node]) -> None:
        writer = self.writer
        if not _is_sparse(terms[0]):
            self._fill(array, terms[0])
            terms = terms[1:]
        elif not isinstance(array, Registers):
            self._clear(array)
        for term in terms:

            def add(at: Indices, term: Node = term) -> None:
                values, *indices = term.operands
                value, is_within = self._read(values, at), ""
                if isinstance(term, blocks.Place):
                    place = self._picked(term.picks, at)
                else:
                    place, is_within = self._checked(indices, array.extents, at, None)
                with writer.block(is_within and f"if ({is_within})"):
                    addition = self._loop.additions[array.dtype]
                    writer.line(
                        array.store(place, *self.call(addition, [array.load(place), value]))
                    )

            may_collide = isinstance(term, blocks.Scatter)
            writer.each(array, self._extents(term.operands[0]), add, may_collide=may_collide)

    def _clear(self, array: Array) -> None:
        """Unless it is a gradient that the batch shares, which the runtime clears just once."""
        writer, zero = self.writer, zero_of(array.dtype)
        if not isinstance(array, Operand):
            writer.each(array, array.extents, lambda at: writer.line(array.store(at, zero)))
            return
        with writer.block(f"if (!(summed >> {array.number} & 1))"):
            unguarded = replace(array, is_exact=False)  # the barriers of the next pass will do
            writer.each(unguarded, array.extents, lambda at: writer.line(array.store(at, zero)))
            writer.shared_passes.pop()

    def _fold(self, node: Node, output: Array | None) -> None:
        loop, tensors, scalars = self._loop, list(node.operands), []
        items: dict[int, Node] = {0: node}
        if isinstance(node, graph.Call):
            given = dict(zip(node.op.parameters, node.operands, strict=True))
            tensors = [given[parameter] for parameter in node.op.tensors]
            scalars = [self._uniform(given[parameter]) for parameter in node.op.scalars]
            items = self._items_of(node) if len(node.op.results) > 1 else items
        stages, label, extents = loop.folds[node], loop.labels.get(node, "t"), self._extents(node)
        made = (stages.finish or stages.combine).results
        results = [output] if output else [self.array(label, v.dtype, extents) for v in made]

        def read(at: Indices) -> list[str]:
            return [self._read(tensor, at) for tensor in tensors]

        FoldPass(self, stages, self._extents(tensors[0]), read, scalars, results).write()
        self._arrays |= {item: results[index] for index, item in items.items()}

    def _items_of(self, whole: Node) -> dict[int, Node]:
        items = (node for node in self._loop.shapes if isinstance(node, graph.Item))
        return {item.index: item for item in items if item.operands[0] is whole}

    def _repeat(self, loop: blocks.Repeat) -> None:
        """Every thread has the same condition, so the team stays together."""
        own = loop.variables[: len(loop.roots)]
        state = list(map(self._copy_of, loop.operands, (variable.name for variable in own)))
        self._arrays |= zip(own, state, strict=True)
        self._outside |= {variable: (self._loop, node) for variable, node in loop.outside}
        if set(graph.walk_all(loop.undo)).isdisjoint(own[: len(loop.body)]):
            self._counted(loop, state[0].load(()))
        else:
            self._taped(loop, state[: len(loop.body)])
        self._arrays |= {item: state[index] for index, item in self._items_of(loop).items()}

    def _counted(self, loop: blocks.Repeat, is_running: str) -> None:
        """Any undoing needs only the number of each step."""
        writer, (step, *undo) = self.writer, self._loop.steps[loop]
        count = self._counts[loop.count] = self._fresh("count")
        limit = f" && {count} < {loop.limit}" if loop.limit else ""
        writer.line(f"int64_t {count} = 0;")
        with writer.block(f"OF_ROLLED for (; {is_running}{limit}; {count}++)"):
            self._step(step, loop.variables)
        if undo:
            with writer.block(f"OF_ROLLED while ({count}--)"):
                self._step(undo[0], loop.variables[len(loop.body) :])

    def _taped(self, loop: blocks.Repeat, state: Sequence[Array]) -> None:
        """Undoing a step needs the state before it. See tape.h."""
        writer, (step, undo), tape = self.writer, self._loop.steps[loop], self._fresh("tape")
        self._counts[loop.count] = f"{tape}.count"
        slots = []
        for array in state:
            saved = self.array(f"saved_{array.name}", array.dtype, (_TAPE_LENGTH, *array.extents))
            slot = f"({plus(saved.name, times(f'{tape}.slot', count_of(array.extents)))})"
            slots.append(Array(slot, array.dtype, array.extents))
        winding = f"of_wind(&{tape}, {state[0].load(())}, {loop.limit or -1})"
        with writer.block(f"for (of_tape {tape} = {{0}}; {winding};)"):
            for action, targets, sources in (("loads", state, slots), ("saves", slots, state)):
                with writer.block(f"if ({tape}.{action})"):
                    for target, source in zip(targets, sources, strict=True):
                        self._copy(target, source)
            with writer.block(f"if ({tape}.is_undoing)"):
                self._step(undo, loop.variables[len(loop.body) :])
            with writer.block("else"):
                self._step(step, loop.variables)

    def _step(self, body: BlockLoop, variables: Sequence[graph.Local]) -> None:
        """No variable changes until all that read it have."""
        pairs = zip(variables, body.outputs, strict=False)
        following = {variable: node for variable, (node, _) in pairs if node is not variable}
        in_place: Mapping[Node, Node] = added_in_place(body, following)
        outer, self._arrays = self._arrays, dict(self._arrays)
        with self._within(body):
            for node in body.stored:
                self._store(node, self._arrays[in_place[node]] if node in in_place else None)
            sources = {
                variable: self._arrays[node]
                if node in body.stored
                else self._copy_of(node, f"next_{variable.name}")
                for variable, node in following.items()
                if node not in in_place
            }
        self._arrays = outer
        for variable, source in sources.items():
            self._copy(outer[variable], source)
