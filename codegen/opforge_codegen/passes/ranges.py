"""The `range(...)` of a `for`, in terms of the number of steps taken."""

from collections.abc import Sequence

from opforge_codegen import limits
from opforge_codegen.diagnostics import Location, SpecError
from opforge_codegen.ir.graph import Constant, Convert, Group, Node
from opforge_codegen.passes.graph_builder import GraphBuilder


class Range:
    """`length` is None unless the bounds are constants."""

    def __init__(
        self, builder: GraphBuilder, where: Location, bounds: Sequence[tuple[Node, Location]]
    ) -> None:
        self._builder = builder
        self._graph = builder.graph
        self._where = where
        given = [self._integer(*bound) for bound in bounds]
        if len(given) == 1:
            given.insert(0, self._number(0))
        self._start, self._stop, self._stride = all_three = [*given, self._number(1)][:3]
        if _constant(self._stride) == 0:
            raise SpecError(bounds[2][1], "the step of a range can't be 0")
        self.length: int | None = None
        start, stop, stride = map(_constant, all_three)
        if start is not None and stop is not None and stride is not None:
            self.length = max(0, -((start - stop) // stride))
            if self.length > limits.RANGE_STEPS:
                raise SpecError(where, f"a range has at most {limits.RANGE_STEPS:,} steps")

    def starts(self) -> Node:
        if self.length is not None:
            return self._number(self.length > 0)
        return self._falls_short(self._start, self._stop)

    def value(self, count: Node) -> Node:
        stride = _constant(self._stride)
        if stride == -1:
            return self._operate("-", self._start, count)
        moved = count if stride == 1 else self._operate("*", count, self._stride)
        return moved if _constant(self._start) == 0 else self._operate("+", self._start, moved)

    def goes_on(self, count: Node) -> Node:
        """After this step. The next value itself might wrap."""
        return self._falls_short(self.value(count), self._operate("-", self._stop, self._stride))

    def _falls_short(self, value: Node, end: Node) -> Node:
        rises, falls = (self._operate(symbol, self._stride, self._number(0)) for symbol in "><")
        below, above = (self._operate(symbol, value, end) for symbol in "<>")
        otherwise = self._builder.select(self._where, falls, above, self._number(False))
        return self._builder.select(self._where, rises, below, otherwise)

    def _integer(self, node: Node, where: Location) -> Node:
        if isinstance(node, Group) or (isinstance(node, Constant) and _constant(node) is None):
            raise SpecError(where, "range takes integers")
        if isinstance(node, Constant):
            return node
        return self._graph.add(Convert(where, (node,), "integer"))

    def _number(self, value: int) -> Node:
        return self._graph.constant(self._where, value)

    def _operate(self, symbol: str, left: Node, right: Node) -> Node:
        return self._builder.apply(symbol, left, right, where=self._where)


def _constant(node: Node) -> int | None:
    return node.value if isinstance(node, Constant) and isinstance(node.value, int) else None
