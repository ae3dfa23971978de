"""An op's untyped kernels as data, for the tests to evaluate in high precision.

They share nothing with lowering or the printers. opforge_testing/notation.py reads them.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import filterfalse

from opforge_codegen.identifiers import Names
from opforge_codegen.ir import graph
from opforge_codegen.ir.graph import Named, Node
from opforge_codegen.ir.kernel import FoldKernel, Kernel, Stage
from opforge_codegen.ir.model import BUILTIN_PACK, QUICK, Kind, Op
from opforge_codegen.passes.library import Scope
from opforge_codegen.passes.planning.plan import OpPlan
from opforge_codegen.targets.python.data import Construct

_WIDEST_STEP = 68  # with its name and indent, that fills a line


def programs_of(plan: OpPlan, scope: Scope) -> dict[str, Construct]:
    """By key, with the variant after a dot where the variants differ."""
    by_key: dict[str, dict[str, Stage]] = {}
    if plan.length and plan.op.kind is not Kind.EXTERNAL:
        inputs = _in_call_order(plan.op, plan.length.parameters)
        by_key["length"] = {"default": Stage(inputs, (plan.length.root,))}
    if plan.requires:
        inputs = {each: each.name for each in plan.requires.formula.parameters}
        by_key["requires"] = {"default": Stage(inputs, (plan.requires.formula.root,))}
    for variant, kernel in (plan.fused.written if plan.fused else plan.variants).items():
        for key, stage in () if variant.startswith(QUICK) else _stages(plan.op, kernel):
            by_key.setdefault(key, {})[variant] = stage
    for category in (dtype.category for dtype in plan.op.dtypes if "solves" in plan.op.expressions):
        residual = scope.residual(category)
        inputs = {
            residual.arguments[0]: "result",
            **_in_call_order(plan.op, residual.arguments[1:]),
        }
        by_key.setdefault("solves", {})[category] = Stage(inputs, residual.results)
    stages = {}
    for key, variants in by_key.items():
        if _are_alike(variants.values()):
            stages[key] = next(iter(variants.values()))
        else:
            stages |= {f"{key}.{variant}": stage for variant, stage in variants.items()}
    if plan.op.kind is Kind.ELEMENTWISE:  # the tests look for breakpoints in these too
        stages |= _written_gradients(plan, scope)
    return {key: _program(stage, scope.graph.labels) for key, stage in stages.items()}


def _in_call_order(op: Op, arguments: tuple[Named, ...]) -> dict[Node, str]:
    ordered = sorted(arguments, key=lambda each: op.positions.get(each.name, len(op.positions)))
    return {each: each.name for each in ordered}


def _stages(op: Op, kernel: Kernel) -> Iterator[tuple[str, Stage]]:
    if isinstance(kernel, FoldKernel):
        yield from ((key, stage) for key, stage in kernel.stages.items() if key in op.expressions)
    else:
        yield "kernel", Stage(_in_call_order(op, kernel.arguments), kernel.results)


def _written_gradients(plan: OpPlan, scope: Scope) -> dict[str, Stage]:
    inputs: dict[Node, str] = {each: each.name for each in (*scope.grads, *scope.results)}
    inputs |= _in_call_order(plan.op, tuple(scope.operands))
    return {
        f"backward.{gradient.targets[0]}": Stage(inputs, gradient.untyped.results)
        for signature in plan.signatures
        for gradient in signature.gradients
        if gradient.targets[0] in plan.op.backward.formulas
    }


def _are_alike(stages: Collection[Stage]) -> bool:
    """Whether they differ only in which fold their inputs come from."""
    first, *others = stages
    others = [each for each in others if each != first]
    return not others or set(map(_outline, others)) == {_outline(first)}


def _outline(stage: Stage) -> str:
    nodes = graph.walk_all((*stage.inputs, *stage.results), lambda node: node not in stage.inputs)
    numbers = {node: number for number, node in enumerate(nodes)}
    steps = [
        node.head()
        if isinstance(node, graph.Constant)
        else (_action(node, {}), *map(numbers.get, node.operands))
        for node in nodes[len(stage.inputs) :]
    ]
    return repr((*stage.inputs.values(), steps, *map(numbers.get, stage.results)))


def _program(stage: Stage, labels: Mapping[Node, str]) -> Construct:
    """A step that is used once, and has no name in the spec, is nested in its user if it fits."""
    names = Names()
    spelt: dict[Node, object] = {node: names.fresh(name) for node, name in stage.inputs.items()}
    nodes = graph.walk_all(stage.results, lambda node: node not in stage.inputs)
    uses = Counter([operand for node in nodes for operand in node.operands] + [*stage.results] * 2)
    steps: dict[str, object] = {}

    def name(node: Node) -> None:
        chosen = names.fresh(labels.get(node, "t"))
        steps[chosen], spelt[node] = spelt[node], chosen

    def step(action: tuple[object, ...], node: Node) -> tuple[object, ...]:
        return *action, *map(spelt.__getitem__, node.operands)

    for node in filterfalse(spelt.__contains__, nodes):
        if isinstance(node, graph.Constant):
            is_plain = not isinstance(node.value, str | tuple)
            spelt[node] = node.value if is_plain else ("literal", node.value)
            continue
        action = _action(node, labels)  # once, since a loop's holds its whole body
        spelt[node] = step(action, node)
        nested = [each for each in node.operands if isinstance(spelt[each], tuple)]
        if nested and len(repr(spelt[node])) > _WIDEST_STEP:
            nested = sorted(dict.fromkeys(nested), key=lambda each: len(repr(spelt[each])))
            while nested and len(repr(spelt[node])) > _WIDEST_STEP:
                name(nested.pop())
                spelt[node] = step(action, node)
        if node.operands and (uses[node] > 1 or node in labels):
            name(node)
    inputs, outputs = (tuple(map(spelt.get, each)) for each in (stage.inputs, stage.results))
    return Construct("program", (inputs, steps, outputs))


def _action(node: Node, labels: Mapping[Node, str]) -> tuple[object, ...]:
    if isinstance(node, graph.Call):  # as most are, and class patterns are slow
        return (node.op.name if node.op.pack == BUILTIN_PACK else f"{node.op.pack}.{node.op.name}",)
    match node:
        case graph.Select():
            return ("if",)
        case graph.Loop():
            inputs: dict[Node, str] = {each: each.name for each in (node.count, *node.variables)}
            body = _program(Stage(inputs, node.body), labels)
            return "while" if node.gives_up else "for", body, node.limit
        case graph.Item(index=index):
            return "item", index
        case graph.Subscript():
            return ("subscript",)
        case graph.Unpacked(index=index):
            return "unpacked", index
        case graph.Operation(operator=operator):
            return "python", operator.symbol
        case graph.Member():
            return "python", "[]"
        case graph.Slice():
            return "python", ":"
        case graph.Group():
            return "python", ","
        case graph.ShapeCall(name=name):
            return "shapes", name
    assert isinstance(node, graph.Primitive | graph.Limit | graph.Query | graph.Convert)
    return type(node).__name__.lower(), node.name
