"""Making the nodes of calls, operators and choices, with arguments bound and constants folded."""

from collections.abc import Mapping, Sequence
from functools import reduce

from opforge_codegen.diagnostics import (
    Diagnostics,
    Location,
    SpecError,
    one_of,
)
from opforge_codegen.ir.graph import (
    Call,
    Constant,
    Graph,
    Group,
    Item,
    ListVariable,
    Maybe,
    Node,
    Operation,
    Select,
    Setting,
    is_none,
    parts,
    walk,
)
from opforge_codegen.ir.model import Form, Op, Parameter, Role
from opforge_codegen.ir.operators import BY_SYMBOL, Operator
from opforge_codegen.passes.namespace import Namespace

_MULTIPLIED_POWERS = range(2, 5)
_LARGEST_FOLDED_SHIFT = 2048


class GraphBuilder:
    def __init__(self, graph: Graph, namespace: Namespace, diagnostics: Diagnostics) -> None:
        self.graph = graph
        self.namespace = namespace
        self.diagnostics = diagnostics
        self.optional: set[Node] = set()  # the op's arguments that may be None

    def operate(self, operator: Operator, where: Location, *operands: Node) -> Node:
        if self.graph.are_static(operands):
            values = [operand.value for operand in operands if isinstance(operand, Constant)]
            # An item of a tuple, such as a fold's axes, waits: its branch may not be taken.
            is_item = operator.symbol == "[]" and any(isinstance(v, tuple) for v in values)
            if len(values) == len(operands) and not is_item:
                return self.graph.constant(where, folded(operator, values, where))
            return self.graph.add(Operation(where, operands, operator))
        last = operands[-1]
        power = last.value if operator.symbol == "**" and isinstance(last, Constant) else None
        if type(power) is int and power in _MULTIPLIED_POWERS:
            factors = [operands[0]] * power
            return reduce(lambda a, b: self.operate(BY_SYMBOL["*", 2], where, a, b), factors)
        return self.call(self.namespace.for_operator(operator, where), where, operands, {})

    def apply(self, symbol: str, *operands: Node, where: Location | None = None) -> Node:
        """An operator that no text spells. By default it stands where its first operand does."""
        return self.operate(BY_SYMBOL[symbol, len(operands)], where or operands[0].where, *operands)

    def call(
        self, op: Op, where: Location, positional: Sequence[Node], keywords: Mapping[str, Node]
    ) -> Node:
        operands = tuple(positional)
        if keywords or len(operands) != len(op.parameters) or op.is_variadic:
            operands = self._bind(op, where, positional, keywords)
        for parameter, node in zip(op.parameters, operands, strict=True):
            if type(node) is Maybe and _takes_none(op, parameter):
                named = dict(zip(op.positions, operands, strict=True))
                given, absent = (
                    self.call(op, where, (), named | {parameter.name: value})
                    for value in (node.operands[0], self.graph.constant(where, None))
                )
                return self.select(where, node.operands[1], given, absent)
            if parameter.is_key:
                self._check_key(op, where, node)
            if parameter.is_tensor and type(node) is not Call and not _could_be_number(node):
                is_absent = not parameter.required and is_none(node)
                if not (parameter.is_list or is_absent):
                    problem = f"'{parameter.name}' of {usage(op)} must be a tensor or number"
                    hint = "; stack(...) makes one of a tuple" if isinstance(node, Group) else ""
                    raise SpecError(where, problem + hint)
            elif parameter.role is Role.SETTING:
                check_choices(Setting(where, (), parameter.name, parameter.choices), node)
                if not self.graph.is_static(node):
                    raise SpecError(where, f"'{parameter.name}' of {usage(op)} can't be a tensor")
        call = self.graph.add(Call(where, operands, op))
        if len(op.results) == 1:
            return call
        items = (self.graph.add(Item(where, (call,), i)) for i in range(len(op.results)))
        return self.graph.add(Group(where, tuple(items)))

    def _check_key(self, op: Op, where: Location, key: Node) -> None:
        """An expression may be evaluated again, in backward, and must then draw the same."""
        choices = walk(key, lambda node: isinstance(node, Select))
        if any(is_none(node) or node in self.optional for node in choices):
            raise SpecError(
                where,
                f"{op.name} needs a key here, which can't be None; give this op the parameter "
                "'key: key', and pass key=key or key=random_bits(key, 1)",
            )

    def _bind(
        self, op: Op, where: Location, positional: Sequence[Node], keywords: Mapping[str, Node]
    ) -> tuple[Node, ...]:
        """A node for each parameter."""
        names = [parameter.name for parameter in op.parameters]
        for first, parameter in enumerate(op.parameters):
            if parameter.form is Form.VARIADIC and positional[first:]:
                listed = self.graph.add(Group(where, tuple(positional[first:])))
                positional = [*positional[:first], listed]
        if len(positional) > len(names):
            raise SpecError(where, f"too many arguments ({len(positional)}) for {usage(op)}")
        given = dict(zip(names, positional, strict=False))
        for name, node in keywords.items():
            if name not in names or name in given:
                raise SpecError(where, f"unexpected or repeated '{name}' for {usage(op)}")
            given[name] = node
        for parameter in op.parameters:
            if parameter.name not in given:
                if parameter.required:
                    raise SpecError(where, f"missing argument '{parameter.name}' for {usage(op)}")
                given[parameter.name] = self.graph.constant(where, parameter.default)
        for name, flag in op.flags.items():
            if isinstance(node := given[name], Maybe):
                given[name], given[flag.name] = node.operands
            elif is_none(node):
                given[name] = self.graph.constant(where, op.parameters[op.positions[name]].stand_in)
                given[flag.name] = self.graph.constant(where, False)
        return tuple([given[name] for name in names])

    def select(self, where: Location, condition: Node, then: Node, otherwise: Node) -> Node:
        if isinstance(condition, Constant):
            return then if condition.value else otherwise
        if isinstance(then, Group) and isinstance(otherwise, Group):
            if len(then.operands) == len(otherwise.operands):
                self.graph.spend(where, len(then.operands))
                pairs = zip(then.operands, otherwise.operands, strict=True)
                chosen = tuple([self.select(where, condition, a, b) for a, b in pairs])
                return self.graph.add(Group(where, chosen))
        operands = (condition, then, otherwise)
        if not self.graph.is_static(condition) and not all(map(_could_be_number, operands)):
            raise SpecError(where, "the branches must be numbers, or tuples of the same length")
        return self.graph.add(Select(where, operands))


def usage(op: Op) -> str:
    return f"{op.name}({', '.join(parameter.name for parameter in op.public_parameters)})"


def _takes_none(op: Op, parameter: Parameter) -> bool:
    """As None itself, where a loop would take a flag."""
    return not op.kind.has_loops and not parameter.required and parameter.default is None


def _could_be_number(node: Node) -> bool:
    if isinstance(node, Constant):
        return isinstance(node.value, (int, float, complex))
    return not isinstance(node, (Group, ListVariable))


def check_choices(setting: Node, compared: Node) -> None:
    """A misspelt choice would make a test that is never true."""
    if not isinstance(setting, Setting) or not setting.choices:
        return
    words = [choice for choice in setting.choices if isinstance(choice, str)]
    for node in parts(compared):
        if isinstance(node, Constant) and isinstance(word := node.value, str) and word not in words:
            raise SpecError(node.where, f"{setting.name} is never '{word}'{one_of(word, words)}")


def folded(operator: Operator, values: list[object], where: Location) -> object:
    numbers = [value for value in values if isinstance(value, int | float | complex)]
    try:
        if len(numbers) < len(values) and operator.symbol not in ("==", "!="):
            raise TypeError("not numbers")
        if operator.symbol in ("**", "<<") and abs(numbers[1]) > _LARGEST_FOLDED_SHIFT:
            raise OverflowError("too large")
        result = operator.fold(*values)
        complex(result)  # refuses an integer beyond every float
    except (ArithmeticError, TypeError, ValueError) as error:
        raise SpecError(where, f"cannot compute this constant: {error.args[-1]}") from None
    return result
