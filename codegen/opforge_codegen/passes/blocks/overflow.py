"""Integer arithmetic of a block that ends in a float, and so needn't wrap on its way there."""

import math
from collections.abc import Collection

from opforge_codegen.ir import graph
from opforge_codegen.ir.graph import Constant, Node, Operation, symbol_of
from opforge_codegen.passes.library import Scope

_SAFE_DEGREE = 2  # a product of two lengths or indices fits


def _is_polynomial(node: Node) -> bool:
    if isinstance(node, graph.Convert):  # it gives a dtype to work on dimensions and parameters
        return node.name == "int64" and isinstance(node.operands[0], Operation)
    return symbol_of(node) in ("+", "-", "*") or (
        symbol_of(node) == "**" and isinstance(node.operands[1], Constant)
    )


def may_leave_int64(root: Node, undefined: Collection[Node]) -> bool:
    """Whether it is a polynomial of a high degree, or may be NaN as a float."""
    degrees: dict[Node, float] = {}
    for node in graph.walk(root, _is_polynomial):
        if not _is_polynomial(node):
            degree = 0 if isinstance(node, Constant) else 1
            degrees[node] = math.inf if node in undefined else degree
        elif symbol_of(node) == "**":
            base, power = node.operands
            assert isinstance(power, Constant) and isinstance(power.value, int)
            degrees[node] = degrees[base] * power.value
        else:
            parts = [degrees[operand] for operand in node.operands]
            degrees[node] = sum(parts) if symbol_of(node) == "*" else max(parts)
    return degrees[root] > _SAFE_DEGREE


def in_float64(scope: Scope, root: Node, undefined: Collection[Node]) -> Node:
    done: dict[Node, Node] = {}
    for node in graph.walk(root, _is_polynomial):
        if isinstance(node, graph.Convert) and _is_polynomial(node):
            done[node] = done[node.operands[0]]
        elif _is_polynomial(node):
            operands = (done[operand] for operand in node.operands)
            done[node] = scope.resolver.apply(str(symbol_of(node)), *operands, where=node.where)
        elif isinstance(node, Constant):
            done[node] = node
        else:
            done[node] = scope.graph.add(graph.Convert(node.where, (node,), "float64"))
            if node in undefined:
                nan = scope.graph.constant(node.where, math.nan)
                done[node] = scope.resolver.select(node.where, node.operands[0], nan, done[node])
    return done[root]
