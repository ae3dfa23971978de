"""An expression graph as the body of a Python function on whole tensors."""

import keyword
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from opforge_codegen import limits
from opforge_codegen.diagnostics import SpecError
from opforge_codegen.ir import graph, primitives
from opforge_codegen.ir.graph import Node
from opforge_codegen.ir.model import Form, Op, Role
from opforge_codegen.passes import absence
from opforge_codegen.passes.branches import guard_branches, needs_tape
from opforge_codegen.passes.invariance import Invariants
from opforge_codegen.passes.library import Scope
from opforge_codegen.passes.namespace import operator_of

_WIDEST_INLINE = 60


@dataclass(frozen=True)
class TensorFunction:
    name: str
    parameters: tuple[str, ...]
    lines: tuple[str, ...]
    callees: frozenset[Op] = frozenset()
    is_taped: bool = False  # the runtime guards its branches


class Names:
    """Hands out distinct identifiers that stay close to the spec's own."""

    def __init__(self, taken: Iterable[str] = (), reserved: frozenset[str] = frozenset()) -> None:
        self._taken = set(taken)
        self._reserved = reserved
        self._last_numbers: dict[str, int] = {}

    def copy(self) -> "Names":
        return Names(self._taken, self._reserved)

    def fresh(self, wanted: str) -> str:
        name = stem = plain_name(wanted)
        while name in self._taken or name in self._reserved or keyword.iskeyword(name):
            number = self._last_numbers[stem] = self._last_numbers.get(stem, 1) + 1
            name = f"{stem}_{number}"
        self._taken.add(name)
        return name


@lru_cache(maxsize=4096)
def plain_name(wanted: str) -> str:
    """An ASCII identifier with no leading underscore, which generated code keeps for its own."""
    stem = wanted.replace(":", "_").lstrip("_")
    return stem if stem.isascii() and stem.isidentifier() else "t"


def python_literal(value: object) -> str:
    """Source for a value of the spec; a non-finite one needs `_math` imported."""
    if isinstance(value, float) and not math.isfinite(value):
        return f"{'-' * (value < 0)}_math.{abs(value)}"
    if isinstance(value, complex):
        return f"_builtins.complex({python_literal(value.real)}, {python_literal(value.imag)})"
    if isinstance(value, tuple):
        return f"({', '.join(map(python_literal, value))}{',' * (len(value) == 1)})"
    return "..." if value is ... else repr(value)


def print_function(
    scope: Scope, name: str, parameters: Sequence[graph.Named], root: Node
) -> TensorFunction:
    """The first parameter is the tensor whose precision and device constants take."""
    may_lack_gradients = len(scope.grads) > 1 and not set(scope.grads).isdisjoint(parameters)
    if may_lack_gradients:
        root = absence.distribute_over_choices(scope, root, scope.grads)
    if not (is_taped := needs_tape(scope, root)):
        root = guard_branches(scope.graph, root, _unrounded_nodes(scope, graph.walk(root))[0])
    if may_lack_gradients:
        root = absence.mark_terms(scope, root)
    nodes = graph.walk(root)
    printer = _Printer(scope, parameters, nodes)
    value = printer.expression(root, printer.known, "")
    spelt = tuple(printer.known[parameter] for parameter in parameters)
    callees = frozenset(node.op for node in nodes if isinstance(node, graph.Call))
    lines = (*printer.lines, f"return {_unwrapped(value)}")
    return TensorFunction(name, spelt, lines, callees, is_taped)


class _Bracketed(str):
    """An operator expression, in brackets that a statement or an argument doesn't need."""


def _unwrapped(code: str) -> str:
    return code[1:-1] if isinstance(code, _Bracketed) else code


def _integral_nodes(scope: Scope, nodes: list[Node]) -> set[Node]:
    """In the gradient of an op with loops: what is made of integers and conditions alone.

    The loops multiply such values as floats, so the formula on tensors must too.
    """
    if not scope.op.kind.has_kernels:
        return set()
    found: set[Node] = {scope.variable(p.name) for p in scope.op.scalars if p.type != "float"}
    found |= {scope.variable(p.name) for p in scope.op.tensors if p.role is Role.MASK}
    for node in nodes:
        if isinstance(node, graph.Call | graph.Select | graph.Guard):
            is_test = isinstance(node, graph.Call) and node.op.results[0].rule == "bool"
            is_static = scope.graph.is_static
            tensors = [operand for operand in node.operands if not is_static(operand)]
            if is_test or (tensors and found.issuperset(tensors)):
                found.add(node)
    return found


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
    from_settings: set[Node] = set(scope.settings)
    for node in nodes:
        if node in statics and not from_settings.isdisjoint(node.operands):
            from_settings.add(node)
    invariants = Invariants(from_settings).add(nodes, statics)
    found = {node for node in nodes if invariants.of(node)} - statics
    return found, found


class _Printer:
    def __init__(self, scope: Scope, parameters: Sequence[graph.Named], nodes: list[Node]) -> None:
        self._scope = scope
        self._graph = scope.graph
        self._names = Names()
        self.known: dict[Node, str] = {p: self._names.fresh(p.name) for p in parameters}
        self.lines: list[str] = []
        unfit = {p.name for p in scope.op.operands if not p.carries_gradient}
        absent = {p.name for p in scope.op.operands if not p.required}
        tensors = [p for p in parameters if isinstance(p, graph.Variable) and p.name not in absent]
        tensors.sort(key=lambda tensor: tensor.name in unfit)
        self._own_model = self.known[tensors[0]] if tensors else "None"
        self._uses = Counter([operand for node in nodes for operand in node.operands])
        self._integral = _integral_nodes(scope, nodes)
        self._unrounded, self._rounded = _unrounded_nodes(scope, nodes if tensors else [])
        self._outside: dict[Node, str] | None = None  # `known`, while printing in float64

    def expression(self, node: Node, known: dict[Node, str], indent: str) -> str:
        if (outside := self._outside) is not None and isinstance(node, graph.Query):
            self._outside = None  # it asks about a tensor
            code = self._expression(node, dict(outside), indent)
            self._outside = outside
            return code
        if outside is not None or node not in self._unrounded:
            return self._expression(node, known, indent)
        code = self._in_float64(node, known, indent)
        if node not in self._rounded:
            return code
        return f"_rules.rounded({_unwrapped(code)}, {self._model})"

    def _in_float64(self, node: Node, known: dict[Node, str], indent: str) -> str:
        """Constants differ between the two precisions, so no local that holds one is shared."""
        shared = {n: code for n, code in known.items() if n in self._unrounded or not n.operands}
        self._outside = known
        code = self._expression(node, shared, indent)
        self._outside = None
        known |= {n: code for n, code in shared.items() if n in self._unrounded}
        return code

    @property
    def _model(self) -> str:
        if self._outside is None:
            return self._own_model
        on_device = ", on_device=True" * self._scope.op.kind.has_kernels  # as its parameters are
        return f"_rules.float64_model({self._own_model}{on_device})"

    def _operand(self, user: Node, index: int, known: dict[Node, str], indent: str) -> str:
        node = user.operands[index]
        is_passed_on = isinstance(user, graph.Call) and not user.op.parameters[index].is_tensor
        if is_passed_on and node in self._unrounded and self._outside is None:
            return self._in_float64(node, known, indent)
        return self.expression(node, known, indent)

    def _expression(self, node: Node, known: dict[Node, str], indent: str) -> str:
        if node in known:
            return known[node]
        if isinstance(node, graph.Select) and self._graph.is_static(node.operands[0]):
            known[node] = self._branch(node, known, indent)
            return known[node]
        operands = [self._operand(node, i, known, indent) for i in range(len(node.operands))]
        code = self._spell(node, operands)
        shared = self._uses[node] > 1 and not self._graph.is_static(node)
        if node.operands and (shared or node in self._graph.labels or len(code) > _WIDEST_INLINE):
            known[node] = self._local(node)
            self.lines.append(f"{indent}{known[node]} = {_unwrapped(code)}")
            return known[node]
        return code

    def _local(self, node: Node) -> str:
        return self._names.fresh(self._graph.labels.get(node, "t"))

    def _branch(self, node: Node, known: dict[Node, str], indent: str) -> str:
        """A condition on settings or shapes: only the branch taken runs."""
        if len(self.lines) > limits.EXPRESSION_NODES:  # what both branches use is printed in each
            self._graph.give_up(node.where)
        if len(indent) >= 4 * limits.NESTED_BRANCHES:
            raise SpecError(
                node.where,
                f"over {limits.NESTED_BRANCHES} choices on settings or shapes within each other; "
                "split the op",
            )
        condition = _unwrapped(self.expression(node.operands[0], known, indent))
        local = self._local(node)
        for heading, branch in zip((f"if {condition}:", "else:"), node.operands[1:], strict=True):
            self.lines.append(indent + heading)
            value = self.expression(branch, dict(known), indent + "    ")
            self.lines.append(f"{indent}    {local} = {_unwrapped(value)}")
        return local

    def _spell(self, node: Node, operands: list[str]) -> str:
        if isinstance(node, graph.Call):
            return self._spell_call(node, operands)
        arguments = ", ".join(map(_unwrapped, operands))
        match node:
            case graph.Constant(value=value):
                code = python_literal(value)
                return _Bracketed(f"({code})") if code.startswith("-") else code
            case graph.Static(name=template):
                code = template.format(*operands)
                return _Bracketed(code) if template.startswith("(") else code
            case graph.Query(name="absent"):
                return _Bracketed(f"({operands[0]} is None)")
            case graph.Member():
                return f"{operands[0]}[{_unwrapped(operands[1])}]"
            case graph.Query(name=name):
                return f"{operands[0]}.{name}"
            case graph.Group():
                return f"({arguments}{',' * (len(operands) == 1)})"
            case graph.Item(index=index):
                return f"{operands[0]}[{index}]"
            case graph.Limit(name=name):
                holder = f", {self._model}" * (self._outside is not None)
                return f"_rules.limit({name!r}, {self._own_model}{holder})"
            case graph.Convert(name=name):
                return f"_rules.as_{name}({arguments}, {self._model})"
            case graph.Guard(name=side):
                return f"_rules.{side}({arguments})"
            case graph.Term():
                return f"_absence.term({arguments})"
            case graph.Select():
                return f"_rules.select({arguments}, {self._model})"
            case graph.Primitive(name="rarely"):
                return arguments
            case graph.Primitive(name=name) if name in primitives.VIEW:
                return f"_layouts.{name}({arguments})"
        raise SpecError(node.where, "a primitive can only be used in a kernel; call an op instead")

    def _spell_call(self, call: graph.Call, operands: list[str]) -> str:
        op = call.op
        tensors = [i for i, p in enumerate(op.parameters) if p.is_tensor and p.required]
        for i in [i for i in tensors if op.is_open and op.parameters[i].is_list]:
            star = "*" * (op.parameters[i].form is Form.VARIADIC)
            operands[i] = f"{star}_rules.joined({operands[i]})"
        if tensors and all(self._graph.is_static(call.operands[i]) for i in tensors):
            operands[tensors[0]] = f"_rules.constant({operands[tensors[0]]}, {self._model})"
        if op.operator in ("*", "**") and call in self._integral:
            for i in (i for i in tensors if not self._graph.is_static(call.operands[i])):
                operands[i] = f"_rules.int_as_float({_unwrapped(operands[i])})"
        if operator := operator_of(op):
            if operator.symbol == "[]":
                return f"{operands[0]}[{_unwrapped(operands[1])}]"
            if operator.special and operator.syntax:
                left = f"{operands[0]} {operator.symbol} " if operator.arity == 2 else None
                return _Bracketed(f"({left or operator.symbol}{operands[-1]})")
        arguments = [
            _unwrapped(code) if parameter.required else f"{parameter.name}={_unwrapped(code)}"
            for parameter, node, code in zip(op.parameters, call.operands, operands, strict=True)
            if parameter.required or node.head() != repr(parameter.default)
        ]
        for parameter, node in zip(op.parameters, call.operands, strict=True):
            if parameter.type == "device" and node.head() == "None" and self._model != "None":
                arguments.append(f"{parameter.name}={self._model}.device")
        package = "_own" if op.pack == self._scope.op.pack else "_builtin"
        return f"{package}.{op.path}({', '.join(arguments)})"
