"""Whether a kernel's results depend on an index that is out of range.

Each value gets a flag that follows it, so an index in a branch not taken is no error.
"""

from collections.abc import Sequence
from functools import reduce

from opforge_codegen.ir import blocks, dtypes, graph
from opforge_codegen.ir.graph import Node
from opforge_codegen.ir.lengths import Size
from opforge_codegen.ir.operators import BY_SYMBOL
from opforge_codegen.passes.blocks.arrays import Arrays, acts_on_each_element


def failure_of(arrays: Arrays, results: Sequence[Node]) -> Node | None:
    flags = _Flags(arrays)
    for node in graph.walk_all(results):
        flags.follow(node)
    return flags.anywhere(results)


class _Flags:
    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self._flags: dict[Node, Node] = {}
        self._false = arrays.graph.constant(arrays.scope.op.where, False)

    def _operate(self, symbol: str, *operands: Node) -> Node:
        operator = BY_SYMBOL[symbol, len(operands)]
        return self._arrays.scope.resolver.operate(operator, operands[0].where, *operands)

    def _either(self, flags: Sequence[Node | None]) -> Node | None:
        present = list(dict.fromkeys(filter(None, flags)))
        return reduce(lambda a, b: self._operate("or", a, b), present) if present else None

    def anywhere(self, nodes: Sequence[Node]) -> Node | None:
        arrays, flagged = self._arrays, [node for node in nodes if node in self._flags]
        return self._either(
            [arrays.summed_to(self._flags[n], arrays.shape(n), ()) for n in flagged]
        )

    def _spread(self, node: Node) -> Node:
        return self._arrays.broadcast(self._flags.get(node, self._false), self._arrays.shape(node))

    def follow(self, node: Node) -> None:
        if isinstance(node, blocks.Gather) or any(each in self._flags for each in node.operands):
            if flag := self._flag(node):
                self._flags[node] = flag

    def _flag(self, node: Node) -> Node | None:
        arrays, given = self._arrays, list(map(self._flags.get, node.operands))
        if isinstance(node, graph.Select) and any(given[1:]):
            then, other = (flag or self._false for flag in given[1:])
            chosen = arrays.graph.add(graph.Select(node.where, (node.operands[0], then, other)))
            return self._either([given[0], chosen])
        if isinstance(node, blocks.Inlined):
            return given[1]
        if isinstance(node, graph.Item) or acts_on_each_element(node):
            return self._either(given)
        if isinstance(node, blocks.View):
            return arrays.view(self._spread(node.operands[0]), node.shape, node.picks)
        if isinstance(node, blocks.Concat):
            return arrays.graph.rebuild(node, map(self._spread, node.operands))
        if isinstance(node, blocks.Gather):
            source, *indices = node.operands
            inherited = given[0] and arrays.graph.rebuild(node, [self._spread(source), *indices])
            outside = map(self._outside, indices, arrays.shape(source))
            return self._either([inherited, *given[1:], *outside])
        return self.anywhere(node.operands)  # a fold

    def _outside(self, index: Node, length: Size) -> Node | None:
        arrays, dimensions = self._arrays, self._arrays.dimensions
        counted = index.operands[0] if isinstance(index, blocks.View) else index
        if isinstance(counted, blocks.Arange) and counted.shape == (length,):
            return None
        size = arrays.cast(dimensions.extent(length), dtypes.INT64)
        is_low = self._operate("<", index, self._operate("-", size))
        return self._operate("or", is_low, self._operate(">=", index, size))
