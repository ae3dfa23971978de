"""Integer arithmetic of a block that ends in a float, and so needn't wrap on its way there."""

import math
from collections.abc import Collection

from opforge_codegen.ir import graph
from opforge_codegen.ir.graph import Call, Constant, Node, Operation
from opforge_codegen.ir.operators import BY_SYMBOL
from opforge_codegen.passes.library import Scope

_SAFE_DEGREE = 2  # a product of two lengths or indices fits


def symbol_of(node: Node) -> str | None:
    if isinstance(node, Operation):
        return node.operator.symbol
    return node.op.operator if isinstance(node, Call) else None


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
            degrees[node] = math.inf if node in undefined else not isinstance(node, Constant)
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
            operator = BY_SYMBOL[str(symbol_of(node)), len(node.operands)]
            done[node] = scope.resolver.operate(
                operator, node.where, *map(done.__getitem__, node.operands)
            )
        elif isinstance(node, Constant):
            done[node] = node
        else:
            done[node] = scope.graph.add(graph.Convert(node.where, (node,), "float64"))
            if node in undefined:
                nan = scope.graph.constant(node.where, math.nan)
                done[node] = scope.resolver.select(node.where, node.operands[0], nan, done[node])
    return done[root]
