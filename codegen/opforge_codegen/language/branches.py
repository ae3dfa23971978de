"""Keeping the branch not taken out of derivatives, where an expression runs on whole tensors.

There both branches are computed, and `where` picks. Its backward sends zeros into the branch not
taken, which turn to NaN at any infinite derivative. So each branch is recomputed from guarded
inputs, locals included: every path between the branch and the rest then passes a selection, in
both directions, and that stays true of the derivative's own graph.
"""

from opforge_codegen.language.graph import Call, Convert, Graph, Guard, Item, Node, Select, walk
from opforge_codegen.model import Kind


def guard_branches(graph: Graph, root: Node) -> Node:
    if not any(isinstance(n, Select) and not graph.is_static(n.operands[0]) for n in walk(root)):
        return root
    done: dict[tuple[Node, tuple[tuple[Node, str], ...]], Node] = {}

    def visit(node: Node, guards: tuple[tuple[Node, str], ...]) -> Node:
        if (node, guards) not in done:
            graph.spend(node.where)
            done[node, guards] = rebuild(node, guards)
        return done[node, guards]

    def rebuild(node: Node, guards: tuple[tuple[Node, str], ...]) -> Node:
        if graph.is_static(node):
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
