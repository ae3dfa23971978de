"""What depends only on a call's parameters. It is computed in float64, as Python would, and is
rounded to the op's precision only where it meets a tensor."""

from collections.abc import Collection, Iterable

from opforge_codegen.ir.graph import (
    Call,
    Constant,
    Convert,
    Item,
    Limit,
    Loop,
    Node,
    Operation,
    Primitive,
    Select,
    walk_all,
)
from opforge_codegen.ir.model import Kind

_OF_THE_OPS_PRECISION = ("doubled", "widened", "rounded", "rarely", "coherent", "scaled_exp")


def acts_on_each_element(node: Node) -> bool:
    if isinstance(node, Item):
        return acts_on_each_element(node.operands[0])
    if isinstance(node, Call):
        return node.op.kind is Kind.ELEMENTWISE and not node.op.settings
    if isinstance(node, Loop):
        steps = (each for each in walk_all(node.roots) if each.operands)
        return all(isinstance(each, Operation) or acts_on_each_element(each) for each in steps)
    return isinstance(node, Select | Convert)


def keeps_invariance(node: Node) -> bool:
    """Whether the node is the same for a whole call if its operands are."""
    if isinstance(node, Call):
        return node.op.kind is Kind.ELEMENTWISE and not node.op.settings
    if isinstance(node, Loop):
        steps = (each for each in walk_all(node.roots) if each.operands)
        return all(isinstance(each, Operation) or keeps_invariance(each) for each in steps)
    if isinstance(node, Primitive):
        return node.name not in _OF_THE_OPS_PRECISION
    return isinstance(node, Constant | Limit | Convert | Select | Item)


class Invariants:
    """The nodes that are made of these parameters and of constants."""

    def __init__(self, parameters: Iterable[Node] = ()) -> None:
        self.sources: dict[Node, frozenset[Node]] = {p: frozenset([p]) for p in parameters}

    def add(self, nodes: Iterable[Node], constants: Collection[Node] = ()) -> "Invariants":
        """Operands must come first."""
        sources = self.sources
        for node in nodes:
            if node in sources:
                continue
            if node in constants:
                sources[node] = frozenset()
            elif all(map(sources.__contains__, node.operands)) and keeps_invariance(node):
                sources[node] = frozenset().union(*map(sources.__getitem__, node.operands))
        return self

    def of(self, node: Node) -> frozenset[Node]:
        """The parameters that it is made of; none if it is a constant, or needs a tensor too."""
        return self.sources.get(node, frozenset())
