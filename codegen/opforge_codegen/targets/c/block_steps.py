"""A `for` or `while` on whole blocks: a C loop around the passes of one step."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from opforge_codegen.ir import blocks, graph
from opforge_codegen.ir.blocks import BlockLoop
from opforge_codegen.ir.graph import Node
from opforge_codegen.ir.scalar import Function
from opforge_codegen.targets.c.blocks import BlockPrinter
from opforge_codegen.targets.c.nests import Array, Indices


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

    def _repeat(self, loop: blocks.Repeat) -> None:
        carried = loop.variables[: len(loop.body)]
        state = list(map(self._copy_of, loop.operands, (variable.name for variable in carried)))
        self._arrays |= zip(carried, state, strict=True)
        self._outside |= {variable: (self._loop, node) for variable, node in loop.outside}
        count = self._counts[loop.count] = self._fresh("count")
        test = state[0].load(()) + (f" && {count} < {loop.limit}" if loop.limit else "")
        self.writer.has_loops = True
        with self.writer.block(f"for (int64_t {count} = 0; {test}; {count}++)"):
            with self._within(self._loop.steps[loop]):
                self._step(carried)
        for node in self._loop.shapes:
            if isinstance(node, graph.Item) and node.operands[0] is loop:
                self._arrays[node] = state[node.index]

    def _step(self, variables: tuple[graph.Local, ...]) -> None:
        """No variable changes until all the next values are known."""
        step = self._loop
        for node in step.stored:
            self._store(node, None)
        following = {
            self._arrays[variable]: (
                self._arrays[node] if node in step.stored else self._copy_of(node, f"next_{label}")
            )
            for variable, (node, label) in zip(variables, step.outputs, strict=True)
            if node is not variable
        }
        for target, source in following.items():

            def copy(at: Indices, target: Array = target, source: Array = source) -> None:
                self.writer.line(target.store(at, source.load(at)))

            self.writer.each(target.extents, copy)
