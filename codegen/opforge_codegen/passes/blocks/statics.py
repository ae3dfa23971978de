"""Working out a fused kernel's Python values as far as the generator can."""

from typing import Any

from opforge_codegen.diagnostics import Location, SpecError
from opforge_codegen.ir import graph
from opforge_codegen.ir.graph import Constant, Group, Node, Operation
from opforge_codegen.ir.lengths import Length
from opforge_codegen.ir.model import Op
from opforge_codegen.passes.blocks.arrays import Arrays
from opforge_codegen.passes.blocks.shape_functions import FUNCTIONS, axes


class UnfusableError(SpecError):
    def __init__(self, where: Location, what: Op | str) -> None:
        super().__init__(
            where,
            f"{what if isinstance(what, str) else what.name} can't go in a kernel with a "
            "signature; call it from a composite, before or after this op",
        )


def checked_axes(given: object, rank: int, where: Location) -> tuple[int, ...]:
    try:
        return axes(given, rank)
    except ValueError as error:
        raise SpecError(where, str(error)) from None


class Statics:
    """Shapes, axes and keys become constants and tuples. Arithmetic on dimensions stays."""

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self._graph = arrays.graph
        self._dimensions = arrays.dimensions

    def value(self, node: Node) -> Any:
        if isinstance(node, Constant):
            return node.value
        if isinstance(node, Group):
            return tuple(map(self.value, node.operands))
        if isinstance(node, graph.Slice):
            return slice(*map(self.value, node.operands))
        return self._dimensions.size(node)

    def node(self, value: object, where: Location) -> Node:
        if isinstance(value, tuple):
            return self._graph.add(Group(where, tuple(self.node(each, where) for each in value)))
        if isinstance(value, slice):
            ends = self.node((value.start, value.stop, value.step), where).operands
            return self._graph.add(graph.Slice(where, ends))
        if isinstance(value, Length):
            return self._dimensions.node(value)
        return self._graph.constant(where, value)

    def query(self, node: graph.Query, owner: Node) -> Node:
        arrays = self._arrays
        if node.name == "absent":
            return self.node(graph.is_none(owner), node.where)
        if isinstance(owner, Group):
            raise SpecError(node.where, f"a tuple has no {node.name} here")
        if node.name == "dtype":
            return self.node(arrays.dtype(owner).name, node.where)
        shape = arrays.shape(owner)
        answers = {"shape": shape, "ndim": len(shape), "size": FUNCTIONS["count"](shape, None)}
        return self.node(answers[node.name], node.where)

    def shape_call(self, node: graph.ShapeCall, operands: tuple[Node, ...]) -> Node:
        if node.name not in FUNCTIONS:
            raise UnfusableError(node.where, f"shapes.{node.name}")
        try:
            found = FUNCTIONS[node.name](*map(self.value, operands))
        except (ValueError, TypeError, LookupError) as error:
            raise SpecError(node.where, str(error)) from None
        return self.node(found, node.where)

    def operation(self, node: Operation, operands: tuple[Node, ...]) -> Node:
        symbol, ranks = node.operator.symbol, list(map(self._dimensions.rank, operands))
        if symbol in ("is", "is not"):
            return self.node(graph.is_none(operands[0]) == (symbol == "is"), node.where)
        if symbol in ("and", "or") and isinstance(first := operands[0], Constant):
            return first if bool(first.value) == (symbol == "or") else operands[1]
        if None not in ranks:
            return self._arrays.scope.resolver.operate(node.operator, node.where, *operands)
        if symbol in ("in", "not in") and not isinstance(operands[0], Constant):
            return self._graph.rebuild(node, operands)
        try:
            return self.node(node.operator.fold(*map(self.value, operands)), node.where)
        except (ValueError, TypeError, LookupError) as error:
            raise SpecError(node.where, f"cannot work this out: {error}") from None
