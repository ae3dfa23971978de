"""A block's kernel as a formula on whole batches, which runs op by op.

That serves the devices without fused loops, and gives the higher derivatives. Every tensor in it
has some batch axes, then exactly its node's core axes.
"""

from collections.abc import Sequence
from dataclasses import replace

from opforge_codegen.ir import blocks, graph, lengths, loops
from opforge_codegen.ir.graph import Call, Node
from opforge_codegen.ir.lengths import Shape
from opforge_codegen.passes.blocks.arrays import Arrays, acts_on_each_element, fold_axes, is_fold
from opforge_codegen.passes.blocks.folds import needs_an_element
from opforge_codegen.passes.blocks.guards import static_condition


def batched(arrays: Arrays, roots: Sequence[Node]) -> list[Node]:
    return _Batching(arrays).of(roots)


def _used(node: Node) -> tuple[Node, ...]:
    return node.operands[:1] if isinstance(node, blocks.Inlined) else node.operands


def _parameter_places(node: Node) -> list[int]:
    """Of the operands that a called op takes as Python numbers, and so unrounded."""
    return [node.op.positions[p.name] for p in node.op.scalars] if isinstance(node, Call) else []


class _Batching:
    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self._graph = arrays.graph
        self.done: dict[Node, Node] = {}

    def of(self, roots: Sequence[Node]) -> list[Node]:
        def is_new(node: Node) -> bool:
            return node not in self.done and not self._graph.is_static(node)

        for node in graph.walk_all(roots, is_new, _used):
            if node not in self.done:
                self._add(node)
        return [self.done[root] for root in roots]

    def _add(self, node: Node) -> None:
        found = self.done[node] = node if self._graph.is_static(node) else self._translated(node)
        if node in self._graph.labels and found.operands:
            self._graph.labels.setdefault(found, self._graph.labels[node])

    def _python(self, value: object) -> Node:
        where = self._arrays.scope.op.where
        if isinstance(value, tuple):
            return self._graph.add(graph.Group(where, tuple(map(self._python, value))))
        if isinstance(value, lengths.Length):
            return self._arrays.dimensions.node(value)
        return self._graph.constant(where, value)

    def _extents(self, shape: Shape) -> Node:
        sizes = tuple(map(self._arrays.dimensions.extent, shape))
        return self._graph.add(graph.Group(self._arrays.scope.op.where, sizes))

    def _step(self, node: Node, name: str, *operands: Node) -> Node:
        return self._graph.add(graph.BlockStep(node.where, operands, name))

    def _aligned(self, node: Node, rank: int) -> Node:
        """With axes of length 1 between its batch axes and its own."""
        own = len(self._arrays.shape(node))
        nodes = graph.walk(node, lambda each: not isinstance(each, blocks.Shaped))
        has_axes = (isinstance(n, graph.Variable | blocks.Shaped | graph.Loop) for n in nodes)
        if own == rank or not any(has_axes):
            return self.done[node]
        if isinstance(node, blocks.View) and not own:
            if self._arrays.shape(node.operands[0]) == (1,) * rank:  # as a fold leaves its result
                return self.done[node.operands[0]]
        return self._step(node, "widened", self.done[node], self._python(own), self._python(rank))

    def _repeat(self, loop: graph.Loop) -> Node:
        earlier, loop = set(self.of(loop.operands)), loops.opened(self._graph, loop)
        starts, body = (tuple(self.of(nodes)) for nodes in (loop.operands, loop.body))
        return loops.closed(self._graph, replace(loop, operands=starts, body=body), earlier)

    def _lazy_choice(self, choice: Node, condition: Node) -> Node:
        """Python makes it, since the other branch may fold no elements."""
        arrays = self._arrays
        shape, dtype = arrays.shape(choice), arrays.dtype(choice)
        branches = [arrays.broadcast(arrays.cast(b, dtype), shape) for b in choice.operands[1:]]
        return self._graph.rebuild(choice, [condition, *self.of(branches)])

    def _translated(self, node: Node) -> Node:
        if isinstance(node, blocks.Repeat):
            return self._repeat(node)
        condition = static_condition(self._arrays, node)
        if condition and any(map(needs_an_element, graph.walk(node))):
            return self._lazy_choice(node, condition)
        operands = [self.done[operand] for operand in _used(node)]
        if isinstance(node, blocks.Inlined):
            return operands[0]
        if isinstance(node, Call) and is_fold(node):
            rank = len(self._arrays.shape(node))
            axes = tuple(axis - rank for axis in fold_axes(node))
            is_scan = node.op.parameters[node.op.positions["axis"]].type == "axis"
            value = axes[0] if is_scan else axes
            operands[node.op.positions["axis"]] = self._graph.constant(node.where, value)
        elif acts_on_each_element(node) and not isinstance(node, graph.Item):
            rank = len(self._arrays.shape(node))
            operands = [self._aligned(operand, rank) for operand in node.operands]
            for place in _parameter_places(node):
                if isinstance(operands[place], graph.Convert):
                    (operands[place],) = operands[place].operands
        if not isinstance(node, blocks.Shaped):
            return self._graph.rebuild(node, operands)
        shape = self._extents(node.shape)
        if isinstance(node, blocks.Arange):
            return self._step(node, "arange", shape, self._arrays.scope.operands[0])
        if isinstance(node, blocks.View):
            return self._step(node, "view", *operands, shape, self._python(node.picks))
        if isinstance(node, blocks.Concat):
            ranks = self._python(len(node.shape)), self._python(node.axis)
            return self._step(node, "concat", *ranks, *operands)
        if isinstance(node, blocks.Gather):
            return self._step(node, "gather", self._python(len(node.shape)), *operands)
        if isinstance(node, blocks.WindowScatter):
            return self._step(node, "scatter", operands[0], shape, *operands[1:])
        if isinstance(node, blocks.Accumulate):  # of `prim.overlap_add`, which has one term
            return operands[0]
        assert isinstance(node, blocks.Total)
        return self._step(node, "total", *operands, shape)
