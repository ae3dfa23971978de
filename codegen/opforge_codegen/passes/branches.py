"""Keeping the branch not taken out of derivatives, where an expression runs on whole tensors.

There both branches are computed, and `where` picks. Its backward sends zeros into the branch not
taken, which turn to NaN at any infinite derivative. So each branch is recomputed from guarded
inputs, locals included: every path between the branch and the rest then passes a selection, in
both directions, and that stays true of the derivative's own graph.

That takes a branch whose elements line up with the condition's. For any other the runtime does
the same from a tape, in opforge_core/_branches.py.
"""

from collections.abc import Collection

from opforge_codegen.ir.graph import Call, Convert, Graph, Guard, Item, Node, Select, walk
from opforge_codegen.ir.model import Kind, Op
from opforge_codegen.passes.library import Scope


def needs_tape(scope: Scope, root: Node) -> bool:
    """Whether a branch could leak NaN from where `guard_branches` doesn't reach."""
    computed: set[Node] = set()  # by more than views, so that 0 sent back may turn to NaN
    out_of_reach: set[Node] = set()
    for node in walk(root):
        if scope.graph.is_static(node) or (isinstance(node, Call) and not _has_gradient(node.op)):
            continue
        if isinstance(node, Select) and not scope.graph.is_static(node.operands[0]):
            if not out_of_reach.isdisjoint(node.operands[1:]):
                return True
        is_fed = not computed.isdisjoint(node.operands)
        if isinstance(node, Call) and is_fed and _only_selects(scope, node.op):
            return True
        if is_fed or (isinstance(node, Call) and node.op.kind is not Kind.VIEW):
            computed.add(node)
            if not _acts_on_each_element(node) or not out_of_reach.isdisjoint(node.operands):
                out_of_reach.add(node)
    return False


def _has_gradient(op: Op) -> bool:
    is_floating = any(r.dtype(dtype).is_inexact for r in op.results for dtype in op.dtypes)
    covered = (op.kind is Kind.COMPOSITE or op.backward.covers(p.name) for p in op.tensors)
    return is_floating and any(covered)


def _only_selects(scope: Scope, op: Op) -> bool:
    """Whether the op's kernel is a choice among its own arguments, by another of them."""
    kernel = op.expressions.get("kernel")
    if op.kind is not Kind.ELEMENTWISE or not kernel or list(kernel.texts) != ["default"]:
        return False
    body = scope.library.body(op, "default")
    return isinstance(body, Select) and not any(operand.operands for operand in body.operands)


def guard_branches(graph: Graph, root: Node, invariants: Collection[Node]) -> Node:
    """The `invariants` are made of parameters, and have no gradient to guard."""
    if not any(isinstance(n, Select) and not graph.is_static(n.operands[0]) for n in walk(root)):
        return root
    done: dict[tuple[Node, tuple[tuple[Node, str], ...]], Node] = {}

    def visit(node: Node, guards: tuple[tuple[Node, str], ...]) -> Node:
        if (node, guards) not in done:
            graph.spend(node.where)
            done[node, guards] = rebuild(node, guards)
        return done[node, guards]

    def rebuild(node: Node, guards: tuple[tuple[Node, str], ...]) -> Node:
        if graph.is_static(node) or node in invariants:
            return node
        if isinstance(node, Call) and all(result.rule == "bool" for result in node.op.results):
            guards = ()  # no gradient passes
        if guards and not _acts_on_each_element(node):
            condition, side = guards[-1]
            return graph.add(Guard(node.where, (condition, visit(node, guards[:-1])), side))
        if not isinstance(node, Select) or graph.is_static(node.operands[0]):
            return graph.rebuild(node, [visit(operand, guards) for operand in node.operands])
        condition = visit(node.operands[0], ())
        branches = [
            visit(branch, (*guards, (condition, side)) if _acts_on_each_element(branch) else guards)
            for branch, side in zip(node.operands[1:], ("within", "outside"), strict=True)
        ]
        return graph.rebuild(node, (condition, *branches))

    return visit(root, ())


def _acts_on_each_element(node: Node) -> bool:
    if isinstance(node, Item):
        return _acts_on_each_element(node.operands[0])
    if isinstance(node, Call):
        return node.op.kind is Kind.ELEMENTWISE and not node.op.settings
    return isinstance(node, Select | Convert)
