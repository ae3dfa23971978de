"""Building a formula from nodes, conditions, and the helpers of ops/adjoints.yaml."""

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import TypeAlias

from opforge_codegen.ir import graph
from opforge_codegen.ir.graph import Node, is_number
from opforge_codegen.ir.model import BUILTIN_PACK
from opforge_codegen.passes.library import Scope
from opforge_codegen.passes.resolver import Site

# Where a gradient is live: everywhere, nowhere, or where a tensor of bools says.
Mask: TypeAlias = bool | Node


class Expressions:
    def __init__(self, scope: Scope) -> None:
        self._graph = scope.graph
        self._resolver = scope.resolver
        self._where = scope.op.backward.where
        self._site = Site(scope.library.namespace.packs[BUILTIN_PACK], scope.op.name, "auto")
        self.zero = self.constant(0)

    def constant(self, value: object) -> Node:
        return self._graph.constant(self._where, value)

    def group(self, nodes: Iterable[Node]) -> Node:
        return self._graph.add(graph.Group(self._where, tuple(nodes)))

    def shape_of(self, node: Node) -> Node:
        return self._graph.add(graph.Query(self._where, (node,), "shape"))

    def helper(self, name: str, *arguments: Node) -> Node:
        helper = self._site.pack.helpers[f"fold_{name}"]
        variables = dict(zip(helper.parameters or (), arguments, strict=True))
        return self._resolver.resolve(helper.body, variables, self._site)

    def spread(self, node: Node, shape: Node) -> Node:
        is_plain = not any(isinstance(n, graph.Variable) for n in graph.walk(node, self._is_tensor))
        return self.helper("filled" if is_plain else "spread", node, shape)

    def _is_tensor(self, node: Node) -> bool:
        return not self._graph.is_static(node)

    def named(self, name: str, node: Node) -> Node:
        """So that the printed formula computes it once."""
        self._graph.labels.setdefault(node, name)
        return node

    def operate(self, symbol: str, *operands: Node) -> Node:
        return self._resolver.apply(symbol, *operands, where=self._where)

    def total(self, terms: Iterable[Node]) -> Node:
        present = [term for term in terms if not is_number(term, 0)] or [self.zero]
        return reduce(lambda a, b: self.operate("+", a, b), present)

    def masked(self, value: Node, mask: Mask) -> Node:
        if isinstance(mask, bool) or is_number(value, 0):
            return value if mask else self.zero
        return self._resolver.select(self._where, mask, value, self.zero)

    def all_of(self, *masks: Mask) -> Mask:
        return self._joined("and", masks, decisive=False)

    def any_of(self, *masks: Mask) -> Mask:
        return self._joined("or", masks, decisive=True)

    def _joined(self, symbol: str, masks: tuple[Mask, ...], decisive: bool) -> Mask:
        nodes = [mask for mask in dict.fromkeys(masks) if not isinstance(mask, bool)]
        if decisive in masks or not nodes:
            return decisive if decisive in masks else not decisive
        return reduce(lambda a, b: self.operate(symbol, a, b), nodes)

    def substituted(self, root: Node, values: Mapping[Node, Node]) -> Node:
        done = dict(values)
        for node in graph.walk(root, lambda node: node not in done):
            if node not in done:
                operands = [done[operand] for operand in node.operands]
                is_conversion = isinstance(node, graph.Convert) and node.name == "float"
                is_needless = is_conversion and self._graph.are_static(operands)
                done[node] = operands[0] if is_needless else self._graph.rebuild(node, operands)
        return done[root]
