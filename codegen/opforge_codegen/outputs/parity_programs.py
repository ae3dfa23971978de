"""An op's untyped expressions as data, for the tests to evaluate in high precision.

They come straight from the resolver, so they share nothing with lowering or the printers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opforge_codegen.ir import graph
from opforge_codegen.ir.graph import Named, Node
from opforge_codegen.ir.model import Kind
from opforge_codegen.passes.library import Scope, expression_for
from opforge_codegen.targets.python.data import Code, Construct, source
from opforge_codegen.targets.python.formulas import Names


@dataclass(frozen=True)
class Expression:
    inputs: Sequence[Named]
    root: Node


def expressions_of(scope: Scope) -> dict[str, Expression]:
    """By key, with the category after a dot where the categories differ."""
    op = scope.op
    if op.kind is Kind.EXTERNAL:
        return {}
    by_key: dict[str, dict[str, Expression]] = {}
    written = op.expressions["kernel"].texts if "kernel" in op.expressions else {}
    own = [d.name for d in op.dtypes if d.name in written]
    mixed = [variant for variant in written if "_" in variant]
    for category in dict.fromkeys([*(d.category for d in op.dtypes), *own, *mixed]):
        for key, expression in _for_category(scope, category):
            by_key.setdefault(key, {})[category] = expression
    found = {}
    for key, variants in by_key.items():
        is_uniform = len({expression.root for expression in variants.values()}) == 1
        for variant, expression in variants.items():
            found[key if is_uniform else f"{key}.{variant}"] = expression
    return found | dict(_written_gradients(scope) if op.kind is Kind.ELEMENTWISE else ())


def _written_gradients(scope: Scope) -> Iterator[tuple[str, Expression]]:
    """The tests look for their breakpoints too."""
    operands = [scope.variable(p.name) for p in scope.op.parameters if p in scope.op.operands]
    variables = scope.backward_variables(with_settings=False)
    for name, text in scope.op.backward.formulas.items():
        root = scope.resolve(text, "backward", variables)
        yield f"backward.{name}", Expression([*scope.grads, *scope.results, *operands], root)


def _for_category(scope: Scope, category: str) -> Iterator[tuple[str, Expression]]:
    op = scope.op
    if op.kind in (Kind.REDUCTION, Kind.SCAN):
        yield from _fold_stages(scope, category)
        return
    variables = scope.arguments(with_settings=op.kind is not Kind.ELEMENTWISE)
    named = {node.name: node for node in (*scope.operands, *scope.settings)}
    inputs = [named[p.name] for p in op.parameters if p.name in variables]
    if "length" in op.expressions:
        length = scope.resolve(expression_for(op, "length", category), "length", variables)
        yield "length", Expression(inputs, length)
        inputs, variables = [*inputs, scope.position], variables | {"position": scope.position}
    root = scope.resolve(expression_for(op, "kernel", category), "kernel", variables)
    yield "kernel", Expression(inputs, root)


def _fold_stages(scope: Scope, category: str) -> Iterator[tuple[str, Expression]]:
    op = scope.op

    def stage(key: str, variables: dict[str, list[graph.Variable]]) -> Expression:
        bundles = {name: scope.bundle(nodes) for name, nodes in variables.items()}
        root = scope.resolve(expression_for(op, key, category), key, bundles)
        return Expression([node for nodes in variables.values() for node in nodes], root)

    def single(*names: str) -> dict[str, list[graph.Variable]]:
        return {name: [scope.variable(name)] for name in names}

    operands, width = single(*(p.name for p in op.operands)), len(op.tensors)
    operands |= single(*scope.element_position())
    if "element" in op.expressions:
        width = len(graph.parts(stage("element", operands).root))

    def state(name: str) -> dict[str, list[graph.Variable]]:
        return {name: [scope.variable(f"{name}:{i}" if width > 1 else name) for i in range(width)]}

    count = ["count"] if op.kind is Kind.REDUCTION else []
    stages = {
        "start": {},
        "element": operands,
        "combine": state("left") | state("right"),
        "finish": state("state") | single(*count, *(p.name for p in op.scalars)),
    }
    return ((key, stage(key, given)) for key, given in stages.items() if key in op.expressions)


def program(scope: Scope, expression: Expression) -> Construct:
    names = Names()
    spelt: dict[Node, object] = {node: names.fresh(node.name) for node in expression.inputs}
    steps: dict[str, tuple[object, ...]] = {}
    outputs = graph.parts(expression.root)
    for node in (node for output in outputs for node in graph.walk(output)):
        if node in spelt:
            continue
        if isinstance(node, graph.Constant) and not isinstance(node.value, str):
            spelt[node] = node.value
            continue
        spelt[node] = name = names.fresh(scope.graph.labels.get(node, "t"))
        steps[name] = _step(node, [spelt[operand] for operand in node.operands])
    inputs = tuple(spelt[node] for node in expression.inputs)
    return Construct("Program", (inputs, steps, tuple(spelt[node] for node in outputs)))


def _step(node: Node, operands: list[object]) -> tuple[object, ...]:
    match node:
        case graph.Call(op=op):
            return "call", f"{op.pack}.{op.name}", *operands
        case graph.Select():
            return "if", *operands
        case graph.Member():
            return "static", Code("lambda items, key: items[key]"), *operands
        case graph.Item(index=index):
            return "item", index, *operands
        case graph.Primitive(name=name) | graph.Limit(name=name) | graph.Query(name=name):
            return type(node).__name__.lower(), name, *operands
        case graph.Constant(value=value):
            return "static", Code(f"lambda: {source(value)}")
        case graph.Static(name=template):
            variables = [f"a{i}" for i in range(len(operands))]
            body = template.removeprefix("_builtins.").format(*variables)
            body = body[1:-1] if template.startswith("(") else body
            heading = f"lambda {', '.join(variables)}".rstrip()
            return "static", Code(f"{heading}: {body}"), *operands
    assert isinstance(node, graph.Group)
    return "static", Code("lambda *items: items"), *operands
