"""What must hold of the IR after each pass. A breach is a fault of the generator, not of a spec."""

from collections.abc import Collection, Sequence

from opforge_codegen.ir import blocks, graph, loops, primitives, shape_functions
from opforge_codegen.ir.dtypes import BOOL, INT64, DType
from opforge_codegen.ir.formula import Formula
from opforge_codegen.ir.graph import Node
from opforge_codegen.ir.kernel import Kernel
from opforge_codegen.ir.scalar import Function, Iteration, Value
from opforge_codegen.passes.planning.plan import OpPlan

_ARITIES: dict[type[Node], int] = {
    **dict.fromkeys((graph.Select, graph.Slice), 3),
    **dict.fromkeys((graph.Guard, graph.Member), 2),
    **dict.fromkeys((graph.Convert, graph.Query, graph.Item), 1),
    **dict.fromkeys((graph.Constant, graph.Limit, graph.Index, graph.Extent), 0),
}


class InvalidIRError(AssertionError):
    pass


def verify(plan: OpPlan) -> None:
    gradients = [each for signature in plan.signatures for each in signature.all_gradients]
    try:
        for kernel in dict.fromkeys([*plan.variants.values(), *(g.untyped for g in gradients)]):
            verify_kernel(kernel)
        for formula in plan.formulas():
            verify_formula(formula)
        for function in plan.function_names:
            verify_function(function)
    except InvalidIRError as error:
        error.add_note(f"in the op {plan.op.name}")
        raise


def verify_kernel(kernel: Kernel) -> None:
    _verify_graph(kernel.results, kernel.arguments, kernel.axes)
    for node in kernel.nodes:
        _require(not isinstance(node, graph.Guard | graph.Term), "only a formula has guards", node)


def verify_formula(formula: Formula) -> None:
    _verify_graph([formula.root], formula.parameters, ())
    _require(formula.rounded <= formula.unrounded, "only float64 work is rounded", formula.name)
    for node in loops.with_bodies(formula.nodes):
        _require(formula.graph.holds(node), "a node is not its graph's", node)
        if isinstance(node, graph.Static):
            _require(formula.graph.are_static(node.operands), "Python work on a tensor", node)


def verify_function(function: Function) -> None:
    for step in function.steps:
        if step.form == "parameter":
            _require(step in function.parameters, f"{function.name} reads a stranger", step)
        else:
            _require(_is_well_typed(step), f"{function.name} mixes dtypes", step)


def _require(holds: bool, problem: str, subject: object) -> None:
    if not holds:
        raise InvalidIRError(f"{problem}: {subject!r:.300}")


def _verify_graph(roots: Sequence[Node], bound: Collection[Node], axes: Collection[str]) -> None:
    along: dict[Node, frozenset[str]] = {}  # the axes that each value varies along
    for node in graph.walk_all(roots):
        _require(_arity(node) in (None, len(node.operands)), "wrong number of operands", node)
        along[node] = frozenset().union(*(along[operand] for operand in node.operands))
        if isinstance(node, graph.Variable | graph.Setting):
            _require(node in bound, "a variable is no argument", node)
        elif isinstance(node, graph.Index | graph.Extent):
            _require(node.name in axes, "an unknown axis", node)
            if isinstance(node, graph.Index):
                along[node] = frozenset([node.name])
        elif isinstance(node, graph.Load):
            _require(isinstance(node.operands[0], graph.Variable), "a load of no argument", node)
        elif isinstance(node, graph.Item):
            _require(node.index < _width(node.operands[0]), "an item out of range", node)
        elif isinstance(node, blocks.Shaped):
            _verify_block_step(node)
        elif isinstance(node, graph.Loop):
            _verify_loop(node, axes)
        elif isinstance(node, graph.Fold):
            _verify_fold(node, axes)
            if node.is_reduction:
                along[node] -= {node.axis}
    if any(isinstance(node, graph.Reduce) for node in along):
        _require(not any(along[root] for root in roots), "a result has a reduced axis", roots)


def _verify_fold(fold: graph.Fold, axes: Collection[str]) -> None:
    _require(fold.axis in axes, "an unknown axis", fold.axis)
    parts = (fold.left, fold.right, fold.combine, fold.start or fold.operands)
    _require({*map(len, parts)} == {len(fold.operands)}, "states of unequal length", fold.axis)
    _verify_graph(fold.combine, (*fold.left, *fold.right), ())
    _verify_graph(fold.start, (), ())


def _verify_block_step(node: blocks.Shaped) -> None:
    placed = [each for each in node.operands if isinstance(each, blocks.Place | blocks.Scatter)]
    if placed:
        fits = all(each.shape == node.shape for each in placed)
        _require(isinstance(node, blocks.Accumulate) and fits, "a stray Place or Scatter", node)
    if isinstance(node, blocks.View):
        axes = [pick.axis for pick in node.picks if pick.axis is not None]
        _require(set(axes) <= set(range(len(node.shape))), "a pick of no axis", node)
    if isinstance(node, blocks.Scatter):
        _require(len(node.operands) == 1 + len(node.shape), "an axis without an index", node)


def _verify_loop(loop: graph.Loop, axes: Collection[str]) -> None:
    variables, carried, own = loop.variables, len(loop.body), len(loop.roots)
    _require(len(variables) == len(loop.operands) >= own, "a variable lacks a value", variables)
    _require(carried > 0, "a loop doesn't say whether it is running", variables)
    _require(loop.limit is not None or not loop.gives_up, "a loop gives up at no limit", variables)
    _verify_graph(loop.body, (loop.count, *variables[:carried], *variables[own:]), axes)
    _verify_graph(loop.undo, (loop.count, *variables), axes)


def _width(node: Node) -> int:
    if isinstance(node, graph.Loop):
        return len(node.roots)
    if isinstance(node, graph.Call):
        return len(node.op.results)
    return len(node.operands) if isinstance(node, graph.Fold) else 0


def _arity(node: Node) -> int | None:
    match node:
        case graph.Call(op=op):
            return len(op.parameters)
        case graph.Operation(operator=operator):
            return operator.arity
        case graph.ShapeCall(name=name):
            return shape_functions.ARITIES[name]
        case graph.Primitive(name=name):
            return (primitives.VIEW | primitives.BLOCK).get(name) or primitives.SCALAR[name].arity
    return _ARITIES.get(type(node))


def _is_well_typed(step: Value) -> bool:
    given = [operand.dtype for operand in step.operands]
    if step.iteration:
        return _iterates_on(step.iteration, given)
    if step.form == "item":
        (loop,) = step.operands
        return loop.has_items and loop.operands[int(step.number)].dtype is step.dtype
    if any(operand.has_items for operand in step.operands):
        return False
    if step.function:
        expected = [parameter.dtype for parameter in step.function.parameters]
        if step.form == "branch":
            return given == [BOOL, *(result.dtype for result in step.function.results), *expected]
        if step.form == "fallback":
            expected = [BOOL, step.dtype, *expected]
        return given == expected and [r.dtype for r in step.function.results] == [step.dtype]
    if step.primitive:
        is_accepted = given[0].is_extended or given[0].category in step.primitive.accepts
        return is_accepted and given == given[:1] * step.primitive.arity
    if step.form == "select":
        return given == [BOOL, step.dtype, step.dtype]
    is_complex = any(dtype.category == "complex" for dtype in (*given, step.dtype))
    return len(given) == (1 if step.form == "convert" else 0) and not is_complex


def _iterates_on(iteration: Iteration, given: Sequence[DType]) -> bool:
    results = [result.dtype for body in iteration.bodies for result in body.results]
    return (given[0], results) == (BOOL, given[: len(results)]) and all(
        [p.dtype for p in body.parameters] == [INT64, *(given[i] for i in iteration.places(body))]
        for body in iteration.bodies
    )
