"""A `for` or `while` on whole blocks: a C loop around the passes of one step."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from opforge_codegen.ir import blocks, graph
from opforge_codegen.ir.blocks import BlockLoop
from opforge_codegen.ir.graph import Node
from opforge_codegen.ir.scalar import Function
from opforge_codegen.targets.c.blocks import BlockPrinter
from opforge_codegen.targets.c.nests import Array, Indices, count_of, times


class SteppingPrinter(BlockPrinter):
    def __init__(self, loop: BlockLoop, function_names: Mapping[Function, str]) -> None:
        super().__init__(loop, function_names)
        self._counts: dict[Node, str] = {}
        self._outside: dict[Node, tuple[BlockLoop, Node]] = {}

    @contextmanager
    def _within(self, loop: BlockLoop) -> Iterator[None]:
        outer, self._loop = self._loop, loop
        yield
        self._loop = outer

    def _read(self, node: Node, at: Indices, is_valid: str | None = None) -> str:
        if node in self._counts:
            return self._counts[node]
        if node not in self._outside:
            return super()._read(node, at, is_valid)
        loop, source = self._outside[node]
        with self._within(loop):
            return self._read(source, at, is_valid)

    def _store(self, node: Node, output: Array | None) -> None:
        if isinstance(node, blocks.Repeat):
            self._repeat(node)
        else:
            super()._store(node, output)

    def _copy_of(self, node: Node, label: str) -> Array:
        array = self.array(label, self._loop.dtypes[node], self._extents(node))
        self._fill(array, node)
        return array

    def _fill(self, array: Array, node: Node) -> None:
        if self._arrays.get(node) is not array:  # as in a sum that is added to in place
            super()._fill(array, node)

    def _copy(self, target: Array, source: Array) -> None:
        self.writer.each(
            target.extents, lambda at: self.writer.line(target.store(at, source.load(at)))
        )

    def _repeat(self, loop: blocks.Repeat) -> None:
        own = loop.variables[: len(loop.roots)]
        state = list(map(self._copy_of, loop.operands, (variable.name for variable in own)))
        self._arrays |= zip(own, state, strict=True)
        self._outside |= {variable: (self._loop, node) for variable, node in loop.outside}
        self.writer.has_loops = True
        if set(graph.walk_all(loop.undo)).isdisjoint(own[: len(loop.body)]):
            self._counted(loop)
        else:
            self._taped(loop, state[: len(loop.body)])
        for node in self._loop.shapes:
            if isinstance(node, graph.Item) and node.operands[0] is loop:
                self._arrays[node] = state[node.index]

    def _counted(self, loop: blocks.Repeat) -> None:
        """Any undoing needs only the number of each step."""
        step, *undo = self._loop.steps[loop]
        count = self._counts[loop.count] = self._fresh("count")
        test = self._arrays[loop.variables[0]].load(())
        test += f" && {count} < {loop.limit}" if loop.limit else ""
        self.writer.line(f"int64_t {count} = 0;")
        with self.writer.block(f"for (; {test}; {count}++)"):
            self._body(step, loop.variables)
        if undo:
            with self.writer.block(f"while ({count}--)"):
                self._body(undo[0], loop.variables[len(loop.body) :])

    def _taped(self, loop: blocks.Repeat, state: Sequence[Array]) -> None:
        """Undoing a step needs the state before it. See tape.h."""
        writer, (step, undo), tape = self.writer, self._loop.steps[loop], self._fresh("tape")
        self._counts[loop.count] = f"{tape}.count"
        slots = [
            replace(
                self.array(f"saved_{array.name}", array.dtype, ("OF_TAPE_LENGTH", *array.extents)),
                extents=array.extents,
                start=times(f"{tape}.slot", count_of(array.extents)),
            )
            for array in state
        ]
        winding = f"of_wind(&{tape}, {state[0].load(())}, {loop.limit or -1})"
        with writer.block(f"for (of_tape {tape} = {{0}}; {winding};)"):
            for action, targets, sources in (("loads", state, slots), ("saves", slots, state)):
                with writer.block(f"if ({tape}.{action})"):
                    for target, source in zip(targets, sources, strict=True):
                        self._copy(target, source)
            with writer.block(f"if ({tape}.is_undoing)"):
                self._body(undo, loop.variables[len(loop.body) :])
            with writer.block("else"):
                self._body(step, loop.variables)

    def _body(self, body: BlockLoop, variables: Sequence[graph.Local]) -> None:
        """No variable changes until all that read it have."""
        pairs = zip(variables, body.outputs, strict=False)
        following = {variable: node for variable, (node, _) in pairs if node is not variable}
        in_place = added_in_place(body, following)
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


def added_in_place(body: BlockLoop, following: Mapping[graph.Local, Node]) -> dict[Node, Node]:
    """Each next value that only adds to some of a variable's elements, which nothing else reads."""
    readers = Counter([*following.values(), *(o for node in body.shapes for o in node.operands)])
    return {
        node: variable
        for variable, node in following.items()
        if isinstance(node, blocks.Accumulate) and node.operands[0] is variable
        if readers[variable] == readers[node] == 1
    }
