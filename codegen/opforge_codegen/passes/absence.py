"""The gradient of an unused result is absent, and a term that is linear in it drops out.

Zeros could not stand in for it, since they turn to NaN at an infinite derivative. Within a kernel
the generator knows which results are unused. For an op's own results only the backward pass does.
"""

from opforge_codegen.ir import graph
from opforge_codegen.ir.graph import Call, Group, Node, Select, Term, Variable
from opforge_codegen.ir.model import Kind
from opforge_codegen.passes.library import Scope
from opforge_codegen.passes.linearity import is_zero, linear_operands, linear_terms


def absent_gradient(scope: Scope) -> Variable:
    return scope.variable("grad:")


def drop_absent_terms(scope: Scope, root: Node) -> Node:
    """The formula with 0 for each term that is linear in `absent_gradient`."""
    absent = absent_gradient(scope)
    root = distribute_over_choices(scope, root, [absent])
    terms, kept = linear_terms(scope.library, root, [absent]), dict[Node, Node]()
    for node in graph.walk(root):
        if node in terms and not isinstance(node, Group | graph.Loop):
            kept[node] = scope.graph.constant(node.where, 0)
        else:
            kept[node] = scope.graph.rebuild(node, [kept[operand] for operand in node.operands])
    return kept[root]


def mark_terms(scope: Scope, root: Node) -> Node:
    """The formula with a Term around each call or selection that is linear in the gradients."""
    terms, marked = linear_terms(scope.library, root, scope.grads), dict[Node, Node]()
    for node in graph.walk(root):
        marked[node] = scope.graph.rebuild(node, [marked[operand] for operand in node.operands])
        if (
            terms.get(node)
            and not scope.graph.is_static_choice(node)
            and not isinstance(node, Group | graph.Loop)
        ):
            factors = (marked[factor] for factor in terms[node])
            term = scope.graph.add(Term(node.where, (marked[node], *factors)))
            if label := scope.graph.labels.pop(marked[node], None):
                scope.graph.labels[term] = label
            marked[node] = term
    return marked[root]


def distribute_over_choices(scope: Scope, root: Node, grads: list[Variable]) -> Node:
    """`(a if c else b) * x` as `a * x if c else b * x`, so that `a` can be absent without `b`."""
    seeds: dict[Node, frozenset[Node]] = {grad: frozenset([grad]) for grad in grads}
    mixed: set[Node] = set()  # choices that lead to different gradients
    done: dict[Node, Node] = {}

    def noted(node: Node) -> Node:
        given = [seeds[operand] for operand in node.operands if operand in seeds]
        if given and not scope.graph.is_static(node):
            seeds[node] = frozenset().union(*given)
        if isinstance(node, Select):
            then, other = branches = node.operands[1:]
            if seeds.get(then) != seeds.get(other) or not mixed.isdisjoint(branches):
                mixed.add(node)
        return node

    def distribute(node: Node) -> Node:
        if not isinstance(node, Call) or node.op.kind is not Kind.ELEMENTWISE or node.op.settings:
            return noted(node)
        factors = linear_operands(scope.library, node, seeds)
        if len(factors) != 1 or (choice := factors[0]) not in mixed:
            return noted(node)
        condition, *branches = choice.operands
        if scope.graph.is_static(condition) or any(is_zero(scope.library, b) for b in branches):
            return noted(node)
        scope.graph.spend(node.where)
        applied = [
            distribute(scope.graph.rebuild(node, [b if o is choice else o for o in node.operands]))
            for b in branches
        ]
        return noted(scope.graph.add(Select(node.where, (condition, *applied))))

    for node in graph.walk(root):
        done[node] = distribute(scope.graph.rebuild(node, [done[each] for each in node.operands]))
    return done[root]
