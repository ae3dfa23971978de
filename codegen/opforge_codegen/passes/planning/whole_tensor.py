"""Views, composites and external ops, whose expressions run on whole tensors."""

from dataclasses import replace

from opforge_codegen import limits
from opforge_codegen.diagnostics import SpecError
from opforge_codegen.ir import graph, loops
from opforge_codegen.ir.formula import Formula
from opforge_codegen.ir.graph import Node
from opforge_codegen.ir.kernel import Kernel
from opforge_codegen.ir.model import Kind, Op
from opforge_codegen.passes.formulas import make_formula
from opforge_codegen.passes.kernels import expression_for
from opforge_codegen.passes.library import Reach, Scope
from opforge_codegen.passes.planning.gradients import find_sources, resolve_formulas
from opforge_codegen.passes.planning.plan import Gradient, OpPlan, Signature


def gradients_of(scope: Scope) -> tuple[Gradient, ...]:
    gradients = []
    formulas = resolve_formulas(scope, scope.backward_variables(with_settings=True))
    for name, formula in formulas.items():
        with scope.library.diagnostics.catching(scope.op.name):
            gradients.append(gradient_of(scope, f"grad_{name}", (name,), formula))
    return tuple(gradients)


def gradient_of(scope: Scope, name: str, targets: tuple[str, ...], formula: Node) -> Gradient:
    """With several targets, the formula gives a tuple."""
    sources = find_sources(scope, formula)
    if scope.op.kind.has_kernels:
        # The kind spreads a fold's gradient over the operands' common shape.
        tensors = scope.operands[: len(scope.op.tensors)]
        sources |= {f"{t.name}.shape": t for t in tensors if t not in sources.values()}
    parameters = [*sources.values(), *scope.settings]
    if isinstance(scope.variable(targets[0]), graph.ListVariable):
        parameters.append(scope.position)
    untyped = Kernel(tuple(parameters), (), graph.parts(formula), scope.graph.labels)
    function = make_formula(scope, name, parameters, formula)
    return Gradient(targets, tuple(sources), untyped, None, function)


def inputs_of(scope: Scope, key: str) -> list[graph.Named]:
    position = [scope.position] if scope.op.has_length and key != "length" else []
    return [*scope.operands, *scope.settings, *position]


def _resolve(scope: Scope, key: str) -> Node:
    text = expression_for(scope.op, key, "default")
    return scope.resolve(text, key, {node.name: node for node in inputs_of(scope, key)})


def _plan(scope: Scope, key: str, root: Node, gradients: tuple[Gradient, ...]) -> OpPlan:
    body, length = make_formula(scope, key, inputs_of(scope, key), root), None
    if scope.op.has_length:
        count = _resolve(scope, "length")
        if not scope.graph.is_static(count):
            raise SpecError(count.where, "length must be a Python value, such as x.shape[0]")
        length = make_formula(scope, "length", inputs_of(scope, "length"), count)
    signatures = (Signature(d, (), gradients if d.is_inexact else ()) for d in scope.op.dtypes)
    variants = {}
    if key == "kernel":
        variants["default"] = Kernel(body.parameters, (), graph.parts(root), scope.graph.labels)
    needs_values = _reach(scope, {}).shape_needs_values
    return OpPlan(
        scope.op, tuple(signatures), variants, body, length, needs_values, _keeps_halves(body)
    )


def _keeps_halves(body: Formula) -> bool:
    """Whether it is a random composite whose floats reach just one op that isn't a view.

    That op rounds half precision once by itself, so float32 copies would only cost memory.
    """
    if not any(parameter.is_key for parameter in body.op.parameters):
        return False
    match [node for node in _made_from_floats(body) if not _only_forwards(body, node)]:
        case [graph.Call(op=callee)]:
            return set(callee.dtypes) >= set(body.op.dtypes) and not callee.kind.has_kernels
    return False


def _made_from_floats(body: Formula) -> set[Node]:
    floats = {parameter.name for parameter in body.op.tensors if parameter.carries_gradient}
    found: set[Node] = set()
    for node in body.nodes:
        is_argument = isinstance(node, graph.Variable) and node.name in floats
        if is_argument or not (body.graph.is_static(node) or found.isdisjoint(node.operands)):
            found.add(node)
    return found


def _only_forwards(body: Formula, node: Node) -> bool:
    if isinstance(node, graph.Call):
        return node.op.kind is Kind.VIEW
    is_plain = isinstance(node, graph.Variable | graph.Item | graph.Group)
    return is_plain or body.graph.is_static_choice(node)


def _reach(scope: Scope, callers: dict[Op, None]) -> Reach:
    """Follows each op's calls once for the whole pack, and refuses any that lead back to it."""
    op, known = scope.op, scope.library.reaches
    key = {Kind.COMPOSITE: "kernel", Kind.EXTERNAL: "shape"}.get(op.kind)
    if key is None or op in known:
        return known.get(op, Reach())
    known[op], callers[op] = Reach(), None
    with scope.library.diagnostics.catching(op.name):
        nodes = loops.with_bodies(graph.walk(_resolve(scope, key)))
        reached = [_follow(scope, node, callers) for node in nodes if isinstance(node, graph.Call)]
        is_unknown = any(isinstance(n, graph.ShapeCall) and n.name == "unknown" for n in nodes)
        others = _portable_calls(scope) if "portable" in op.expressions else ()
        depths = [each.depth for each in (*reached, *(_follow(scope, n, callers) for n in others))]
        known[op] = Reach(
            1 + max(depths, default=0),
            is_unknown or any(each.shape_needs_values for each in reached),
        )
    del callers[op]
    return known[op]


def _portable_calls(scope: Scope) -> list[graph.Call]:
    nodes = loops.with_bodies(graph.walk(_resolve(scope, "portable")))
    return [node for node in nodes if isinstance(node, graph.Call)]


def _follow(scope: Scope, call: graph.Call, callers: dict[Op, None]) -> Reach:
    if call.op in callers:
        names = [caller.name for caller in callers]
        route = " -> ".join([*names[names.index(call.op.name) :], call.op.name])
        raise SpecError(call.where, f"composites call each other without end: {route}")
    if len(callers) <= limits.COMPOSITE_DEPTH:
        reach = _reach(scope.library.scope(call.op), callers)
        if reach.depth < limits.COMPOSITE_DEPTH:
            return reach
    raise SpecError(call.where, f"composites call each other over {limits.COMPOSITE_DEPTH:,} deep")


def plan_view(scope: Scope) -> OpPlan:
    gradients, root = gradients_of(scope), _resolve(scope, "kernel")
    for node in graph.walk(root):
        is_layout = isinstance(node, graph.Primitive | graph.Select | graph.Variable)
        if not is_layout and not scope.graph.is_static(node):
            raise SpecError(node.where, "a view computes nothing; use a layout primitive")
    if scope.graph.is_static(root) or isinstance(root, graph.Variable):
        raise SpecError(root.where, "a view's kernel is a layout primitive, such as prim.reshape")
    return _plan(scope, "kernel", root, gradients)


def _resolve_composite(scope: Scope, key: str, name: str) -> Node:
    root = _resolve(scope, key)
    for node in loops.with_bodies(graph.walk(root)):
        if isinstance(node, graph.Primitive):
            raise SpecError(node.where, f"{name} calls ops, not primitives")
    if any(map(scope.graph.is_static, scope.result_parts(root, key))):
        raise SpecError(root.where, f"{name} must give a tensor computed from its arguments")
    return root


def plan_composite(scope: Scope) -> OpPlan:
    return _plan(scope, "kernel", _resolve_composite(scope, "kernel", "a composite"), ())


def plan_external(scope: Scope) -> OpPlan:
    gradients, root = gradients_of(scope), _resolve(scope, "shape")
    if not scope.graph.is_static(root):
        raise SpecError(root.where, "shape must be made of Python values, such as x.shape[:-1]")
    op, plan = scope.op, _plan(scope, "shape", root, gradients)
    if "portable" not in op.expressions:
        return plan
    if plan.length or not op.tensors or any(p.type == "device" for p in op.parameters):
        raise SpecError(
            op.expressions["portable"].where,
            "'portable' is for an op with tensor arguments, and with no length or device parameter",
        )
    form = _resolve_composite(scope, "portable", "'portable'")
    inputs = inputs_of(scope, "portable")
    return replace(plan, portable=make_formula(scope, "portable", inputs, form))
