"""The IR as text, for `opforge explain --ir`: a line for each step."""

from collections.abc import Mapping, Sequence

from opforge_codegen.identifiers import Names
from opforge_codegen.ir import blocks, graph
from opforge_codegen.ir.graph import Node
from opforge_codegen.ir.kernel import Kernel
from opforge_codegen.ir.lengths import Length
from opforge_codegen.ir.scalar import Function, Value


def kernel_listing(title: str, kernel: Kernel) -> list[str]:
    lister = _Lister(kernel.labels)
    arguments = lister.declare(kernel.arguments)
    along = f" along {', '.join(kernel.axes)}" if kernel.axes else ""
    return [f"{title}({arguments}){along}:", *lister.block(kernel.results, "return")]


def function_listing(function: Function) -> list[str]:
    names = Names()
    spelt = {parameter: names.fresh(parameter.name) for parameter in function.parameters}
    heading = ", ".join(f"{name}: {parameter.dtype}" for parameter, name in spelt.items())
    lines = [f"{function.name}({heading}):"]
    for step in function.steps:
        if step.form == "literal":
            spelt[step] = repr(step.number)
        elif step.operands:
            spelt[step] = names.fresh(function.labels.get(step, "t"))
            operands = ", ".join(spelt[operand] for operand in step.operands)
            dtype = "" if step.has_items else f": {step.dtype}"
            lines.append(f"  {spelt[step]}{dtype} = {_operation(step)}({operands})")
            bodies = step.iteration.bodies if step.iteration else ()
            if step.function and step.form == "branch":
                bodies = (step.function,)
            for body in bodies:
                lines += [f"    {line}" for line in function_listing(body)]
    return [*lines, f"  return {', '.join(spelt[result] for result in function.results)}"]


def _loop_heading(limit: int | None) -> str:
    return "loop" if limit is None else f"loop up to {limit}"


def _operation(step: Value) -> str:
    if step.iteration:
        return _loop_heading(step.iteration.limit)
    if step.form == "item":
        return f"item {step.number}"
    if step.function and step.form == "branch":
        return f"branch {step.function.name}"
    if step.function:
        return f"rarely {step.function.name}" if step.form == "fallback" else step.function.name
    return f"prim.{step.name}" if step.primitive else step.form


def _pick(pick: blocks.Pick) -> str:
    if pick.axis is None:
        return str(pick.start)
    return str(pick.start + pick.step * Length.named(f"i{pick.axis}"))


class _Lister:
    def __init__(self, labels: Mapping[Node, str]) -> None:
        self._labels = labels
        self._names = Names()
        self._spelt: dict[Node, str] = {}

    def declare(self, variables: Sequence[graph.Named]) -> str:
        self._spelt |= {each: self._names.fresh(each.name) for each in variables}
        return self._joined(variables)

    def block(self, results: Sequence[Node], ending: str) -> list[str]:
        lines = []
        for node in graph.walk_all(results, lambda node: node not in self._spelt):
            if node in self._spelt:
                continue
            if not node.operands or isinstance(node, graph.Item):
                self._spelt[node] = self._expression(node)
                continue
            self._spelt[node] = self._names.fresh(self._labels.get(node, "t"))
            lines.append(f"{self._spelt[node]} = {self._expression(node)}")
            if isinstance(node, graph.Fold):
                lines += [f"  {line}" for line in self._stages(node)]
            elif isinstance(node, graph.Loop):
                lines += [f"  {line}" for line in self._bodies(node)]
        return [f"  {line}" for line in (*lines, f"{ending} {self._joined(results)}")]

    def _joined(self, nodes: Sequence[Node]) -> str:
        return ", ".join(self._spelt[node] for node in nodes)

    def _stages(self, fold: graph.Fold) -> list[str]:
        lines = ["start:", *self.block(fold.start, "yield")] if fold.start else []
        heading = f"combine({self.declare((*fold.left, *fold.right))}):"
        return [*lines, heading, *self.block(fold.combine, "yield")]

    def _bodies(self, loop: graph.Loop) -> list[str]:
        variables, lines = (loop.count, *loop.variables), []
        for title, results in (("step", loop.body), ("undo", loop.undo)):
            if results:
                inner = _Lister(self._labels)
                lines += [f"{title}({inner.declare(variables)}):", *inner.block(results, "yield")]
        return lines

    def _expression(self, node: Node) -> str:
        operands = self._joined(node.operands)
        match node:
            case graph.Constant(value=value):
                return repr(value)
            case graph.Limit(name=name):
                return name
            case graph.Index(name=axis) | graph.Extent(name=axis):
                return f"{type(node).__name__.lower()}({axis})"
            case graph.Item(index=index):
                return f"{operands}[{index}]"
            case graph.Loop(limit=limit, gives_up=gives_up):
                return f"{_loop_heading(limit)}({operands}){' or NaN' if gives_up else ''}"
            case graph.Call(op=op):
                return f"{op.name}({operands})"
            case graph.Primitive(name=name):
                return f"prim.{name}({operands})"
            case graph.ShapeCall(name=name):
                return f"shapes.{name}({operands})"
            case graph.Operation(operator=operator):
                return f"python {operator.symbol}({operands})"
            case blocks.View(shape=shape, picks=picks) | blocks.Place(shape=shape, picks=picks):
                indices = ", ".join(map(_pick, picks))
                return f"{type(node).__name__.lower()} {shape}({operands}) at [{indices}]"
            case blocks.Shaped(shape=shape):
                return f"{type(node).__name__.lower()} {shape}({operands})"
            case graph.Fold(axis=detail) | graph.Named(name=detail):
                return f"{type(node).__name__.lower()} {detail}({operands})"
        return f"{type(node).__name__.lower()}({operands})"
