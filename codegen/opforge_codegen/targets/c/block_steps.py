"""A `for` or `while` on whole blocks: a C loop around the passes of one step."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence

from opforge_codegen.ir import blocks, graph
from opforge_codegen.ir.blocks import BlockLoop
from opforge_codegen.ir.graph import Node
from opforge_codegen.targets.c.block_traversal import A, Traversal
from opforge_codegen.targets.c.nests import Indices


class Stepping(Traversal[A]):
    """On a GPU, every thread of a team has the same condition, so they stay together."""

    before_loop = ""

    @abstractmethod
    def _slot(self, array: A, label: str, slot: str) -> A:
        """One of a tape's copies of the array, by its number."""

    def _store(self, node: Node, output: A | None) -> None:
        if isinstance(node, blocks.Repeat):
            self._repeat(node)
        else:
            super()._store(node, output)

    def _copy_of(self, node: Node, label: str) -> A:
        array = self.array(label, self._loop.dtypes[node], self._extents(node))
        self._fill(array, node)
        return array

    def _copy(self, target: A, source: A) -> None:
        def copy(at: Indices) -> None:
            self.writer.line(target.store(at, self._load(source, at)))

        self._pass(target, target.extents, copy)

    def _repeat(self, loop: blocks.Repeat) -> None:
        own = loop.variables[: len(loop.roots)]
        state = list(map(self._copy_of, loop.operands, (variable.name for variable in own)))
        self._arrays |= zip(own, state, strict=True)
        self._outside |= {variable: (self._loop, node) for variable, node in loop.outside}
        if set(graph.walk_all(loop.undo)).isdisjoint(own[: len(loop.body)]):
            self._counted(loop)
        else:
            self._taped(loop, state[: len(loop.body)])
        self._arrays |= {item: state[index] for index, item in self._items_of(loop).items()}

    def _counted(self, loop: blocks.Repeat) -> None:
        """Any undoing needs only the number of each step."""
        step, *undo = self._loop.steps[loop]
        count = self._counts[loop.count] = self._fresh("count")
        test = self._load(self._arrays[loop.variables[0]], ())
        test += f" && {count} < {loop.limit}" if loop.limit else ""
        self.writer.line(f"int64_t {count} = 0;")
        with self.writer.block(f"{self.before_loop}for (; {test}; {count}++)"):
            self._step(step, loop.variables)
        if undo:
            with self.writer.block(f"{self.before_loop}while ({count}--)"):
                self._step(undo[0], loop.variables[len(loop.body) :])

    def _taped(self, loop: blocks.Repeat, state: Sequence[A]) -> None:
        """Undoing a step needs the state before it. See tape.h."""
        writer, (step, undo), tape = self.writer, self._loop.steps[loop], self._fresh("tape")
        self._counts[loop.count] = f"{tape}.count"
        slots = [self._slot(array, f"saved_{array.name}", f"{tape}.slot") for array in state]
        winding = f"of_wind(&{tape}, {self._load(state[0], ())}, {loop.limit or -1})"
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
        in_place = _added_in_place(body, following)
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


def _added_in_place(body: BlockLoop, following: Mapping[graph.Local, Node]) -> dict[Node, Node]:
    """Each next value that only adds to some of a variable's elements, which nothing else reads."""
    readers = Counter([*following.values(), *(o for node in body.shapes for o in node.operands)])
    return {
        node: variable
        for variable, node in following.items()
        if isinstance(node, blocks.Accumulate) and node.operands[0] is variable
        if readers[variable] == readers[node] == 1
    }
