"""Which operands an op is linear in, as its own entry shows.

A call is 0 wherever such operands are, whatever the others hold. What can't be shown counts as
not linear.
"""

from collections.abc import Collection

from opforge_codegen.ir import graph
from opforge_codegen.ir.graph import Call, Constant, Convert, Group, Guard, Node, Select
from opforge_codegen.ir.model import Kind, Op
from opforge_codegen.passes.library import Library, Scope


def is_zero(library: Library, node: Node) -> bool:
    """Whether the node is 0 as written: the number, or an op that makes zeros from nothing."""
    if isinstance(node, Call) and node.op.kind is Kind.ELEMENTWISE and not node.op.operands:
        return _kernel_vanishes(library.scope(node.op), ())
    return graph.is_number(node, 0)


def linear_terms(
    library: Library, root: Node, seeds: Collection[Node]
) -> dict[Node, tuple[Node, ...]]:
    """The nodes that are linear in the seeds, each with the operands that it vanishes with."""
    terms: dict[Node, tuple[Node, ...]] = dict.fromkeys(seeds, ())
    for node in graph.walk(root):
        if factors := linear_operands(library, node, terms):
            terms[node] = factors
    return terms


def linear_operands(library: Library, node: Node, terms: Collection[Node]) -> tuple[Node, ...]:
    """Those of `terms` among the operands that make the node 0 if they all are."""
    if not any(operand in terms for operand in node.operands):
        return ()
    if isinstance(node, Call):
        return _linear_arguments(library, node, terms)
    if isinstance(node, graph.BlockStep):  # each moves or adds the elements of its arrays
        arrays = node.operands[: {"concat": None, "gather": 2}.get(node.name, 1)]
        arrays = tuple(each for each in arrays if not isinstance(each, Constant))
        return arrays if all(each in terms for each in arrays) else ()
    if isinstance(node, graph.Loop):
        return _seeded_gradients(library, node, terms)
    if isinstance(node, graph.Item) and isinstance(loop := node.operands[0], graph.Loop):
        is_flag = isinstance(loop.variables[node.index], graph.Liveness)
        return () if is_flag else _seeded_gradients(library, loop, terms)
    if isinstance(node, Select | Guard | Convert | Group):
        values = node.operands[1:] if isinstance(node, Select | Guard) else node.operands
        if all(value in terms or is_zero(library, value) for value in values):
            return tuple(value for value in values if value in terms)
    return ()


def _seeded_gradients(
    library: Library, loop: graph.Loop, terms: Collection[Node]
) -> tuple[Node, ...]:
    """A loop's derivative is linear in the gradients that it starts from."""
    pairs = list(zip(loop.variables, loop.operands, strict=True))[len(loop.body) : len(loop.roots)]
    starts = [start for variable, start in pairs if not isinstance(variable, graph.Liveness)]
    if all(start in terms or is_zero(library, start) for start in starts):
        return tuple(start for start in starts if start in terms)
    return ()


def _linear_arguments(library: Library, call: Call, terms: Collection[Node]) -> tuple[Node, ...]:
    pairs = zip(call.op.parameters, call.operands, strict=True)
    arguments = {parameter.name: node for parameter, node in pairs if parameter.carries_gradient}
    seeded = [name for name, node in arguments.items() if node in terms]
    zeros = [name for name, node in arguments.items() if is_zero(library, node)]
    # A sum is linear in all its operands together, and a product in each alone.
    for names in (seeded + zeros, *([name] for name in seeded)) if seeded else ():
        if is_linear(library, call.op, frozenset(names)):
            return tuple(arguments[name] for name in names if name in seeded)
    return ()


def is_linear(library: Library, op: Op, names: frozenset[str]) -> bool:
    known = library.linearities
    if (op, names) not in known:
        # Backward formulas call each other, so the answer is assumed while it is being shown.
        earlier, known[op, names] = len(known), True
        if not _shows_linearity(library.scope(op), names):
            while len(known) > earlier:
                known.popitem()
            known[op, names] = False
    return known[op, names]


def _shows_linearity(scope: Scope, names: frozenset[str]) -> bool:
    op, seeds = scope.op, [scope.variable(name) for name in names]
    if len(op.results) > 1 or op.has_length:
        return False
    if op.kind is Kind.COMPOSITE or op.backward.automatic:
        return _kernel_vanishes(scope, seeds)
    seeds += scope.results
    variables = scope.backward_variables(with_settings=op.kind is not Kind.ELEMENTWISE)
    for parameter in (p for p in op.tensors if p.carries_gradient):
        if (text := op.backward.formulas.get(parameter.name)) is None:
            return False
        position = {"position": scope.position} if parameter.is_list else {}
        formula = scope.resolve(text, "backward", variables | position)
        if parameter.name in names:  # the slope must not depend on them, nor be that of a step
            read = graph.walk(formula, lambda node: not scope.graph.is_static(node))
            if isinstance(formula, Constant) or not set(seeds).isdisjoint(read):
                return False
        elif not _vanishes(scope, formula, seeds):  # or this argument adds a term of its own
            return False
    return True


def _kernel_vanishes(scope: Scope, seeds: Collection[Node]) -> bool:
    kernel = scope.op.expressions.get("kernel")
    variables = scope.arguments(with_settings=scope.op.kind is Kind.COMPOSITE)
    return kernel is not None and all(
        _vanishes(scope, scope.resolve(text, "kernel", variables), seeds)
        for text in kernel.texts.values()
    )


def _vanishes(scope: Scope, root: Node, seeds: Collection[Node]) -> bool:
    return is_zero(scope.library, root) or root in linear_terms(scope.library, root, seeds)
