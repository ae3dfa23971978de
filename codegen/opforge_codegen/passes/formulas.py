"""Making an expression fit to run on whole tensors, and to be differentiated there."""

from collections.abc import Sequence

from opforge_codegen.diagnostics import SpecError
from opforge_codegen.ir import graph, loops, primitives
from opforge_codegen.ir.formula import Formula
from opforge_codegen.ir.graph import Named, Node
from opforge_codegen.passes import absence
from opforge_codegen.passes.branches import guard_branches, needs_tape
from opforge_codegen.passes.gating import gated_nodes
from opforge_codegen.passes.invariance import Invariants
from opforge_codegen.passes.library import Scope


def make_formula(scope: Scope, name: str, parameters: Sequence[Named], root: Node) -> Formula:
    may_lack_gradients = len(scope.grads) > 1 and not set(scope.grads).isdisjoint(parameters)
    if may_lack_gradients:
        root = absence.distribute_over_choices(scope, root, scope.grads)
    if any(isinstance(node, graph.Loop) for node in graph.walk(root)):
        (root,) = gated_nodes(scope.resolver, [root])
    if not (is_taped := needs_tape(scope, root)):
        root = guard_branches(scope, root, _unrounded_nodes(scope, graph.walk(root))[0])
    if may_lack_gradients:
        root = absence.mark_terms(scope, root)
    nodes, model = graph.walk(root), _model(scope, parameters)
    for node in loops.with_bodies(nodes):
        if isinstance(node, graph.Primitive) and node.name not in (
            *primitives.HINTS,
            *primitives.VIEW,
        ):
            raise SpecError(
                node.where, "a primitive can only be used in a kernel; call an op instead"
            )
    unrounded, rounded = map(frozenset, _unrounded_nodes(scope, nodes if model else []))
    return Formula(
        scope.op, name, scope.graph, tuple(parameters), root, model, unrounded, rounded, is_taped
    )


def _model(scope: Scope, parameters: Sequence[Named]) -> Named | None:
    """The first tensor that is always there, and if possible one in the op's own dtype."""
    unfit = {p.name for p in scope.op.operands if not p.carries_gradient}
    optional = {p.name for p in scope.op.operands if not p.required}
    tensors = [p for p in parameters if isinstance(p, graph.Variable) and p.name not in optional]
    return min(tensors, key=lambda tensor: tensor.name in unfit, default=None)


def _unrounded_nodes(scope: Scope, nodes: list[Node]) -> tuple[set[Node], set[Node]]:
    """What is computed from parameters alone, in float64; and of that, what is then rounded."""
    op, statics = scope.op, set(filter(scope.graph.is_static, nodes))
    if op.kind.has_kernels:
        floats = {*map(scope.variable, scope.exact_parameters), *scope.literal_parameters}
        others = {p: scope.variable(p.name) for p in op.scalars if p.type != "float"}
        invariants = Invariants([*floats, *others.values()]).add(nodes, statics)
        found = {node for node in nodes if not floats.isdisjoint(invariants.of(node))}
        # In the loops too, a product with an integer parameter stays in float64.
        integers = {variable for p, variable in others.items() if p.type == "int"}
        return found, {node for node in found if integers.isdisjoint(invariants.of(node))}
    from_settings: set[Node] = {node for node in nodes if isinstance(node, graph.Setting)}
    from_settings.discard(scope.position)
    for node in nodes:
        if node in statics and not from_settings.isdisjoint(node.operands):
            from_settings.add(node)
    invariants = Invariants(from_settings).add(nodes, statics)
    found = {node for node in nodes if invariants.of(node)} - statics
    return found, found
