"""What all kinds share in turning a backward formula into a Gradient."""

from opforge_codegen.diagnostics import SpecError
from opforge_codegen.ir import graph
from opforge_codegen.ir.graph import Node, Variable
from opforge_codegen.ir.model import Kind
from opforge_codegen.passes.casts import with_elementwise_calls
from opforge_codegen.passes.integer_products import IntegerProducts
from opforge_codegen.passes.library import Scope


def resolve_formulas(scope: Scope, variables: dict[str, Node]) -> dict[str, Node]:
    """Each written formula that is free of mistakes, by argument."""
    formulas = {}
    for name, text in scope.op.backward.formulas.items():
        with scope.library.diagnostics.catching(scope.op.name):
            is_list = isinstance(scope.variable(name), graph.ListVariable)
            position = {"position": scope.position} if is_list else {}
            formula = scope.resolve(text, "backward", variables | position)
            _check_formula(scope, formula, name)
            if scope.op.kind is Kind.ELEMENTWISE:
                formula = with_elementwise_calls(scope, formula)
            if scope.op.kind.has_kernels:
                formula = IntegerProducts(scope.graph, scope.op).as_floats(formula)
            formulas[name] = formula
    return formulas


def _check_formula(scope: Scope, formula: Node, name: str) -> None:
    where = scope.op.backward.formulas[name].where
    if isinstance(formula, graph.Group):
        raise SpecError(where, f"the gradient of {name} must be one value, not a tuple")
    nodes = graph.walk(formula)
    for node in nodes:
        if isinstance(node, graph.Primitive):
            raise SpecError(
                node.where, "a primitive has no derivative, so backward can only call ops"
            )
    if not graph.is_number(formula, 0) and set(scope.grads).isdisjoint(nodes):
        raise SpecError(
            where, f"the gradient of {name} doesn't use 'grad'; multiply the derivative by it"
        )


def find_sources(scope: Scope, *roots: Node) -> dict[str, Variable]:
    """What the formulas read, by source name. `grad` always comes first."""
    whole = scope.graph.add(graph.Group(scope.op.where, roots))
    mentioned = set(graph.walk(whole))
    read = {o for node in mentioned if not isinstance(node, graph.Query) for o in node.operands}
    grads = [grad for grad in scope.grads if grad in mentioned] or scope.grads[:1]
    sources = {grad.name: grad for grad in grads}
    for value in (*scope.operands, *scope.results):
        if value in mentioned:
            sources[value.name if value in read else f"{value.name}.shape"] = value
    return sources
