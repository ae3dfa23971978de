"""An entry's `requires`: conditions on its dimensions and parameters, which Python checks."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opforge_codegen.diagnostics import SpecError
from opforge_codegen.ir import graph
from opforge_codegen.ir.formula import Formula
from opforge_codegen.ir.graph import Node, Operation, Setting
from opforge_codegen.passes.formulas import make_formula
from opforge_codegen.passes.library import Scope

_CONDITIONS = ("<", "<=", ">", ">=", "==", "!=", "not", "and", "or", "in", "not in", "is", "is not")


class Requirement(NamedTuple):
    test: Node
    text: str

    @property
    def names(self) -> list[str]:
        return [node.name for node in graph.walk(self.test) if isinstance(node, Setting)]


class Requirements(NamedTuple):
    conditions: tuple[Requirement, ...]
    formula: Formula  # gives the number of the first that fails, or None


def stated_requirements(scope: Scope) -> list[Requirement]:
    found = []
    for text in scope.op.requires:
        with scope.library.diagnostics.catching(scope.op.name):
            test = scope.condition(text)
            if any(isinstance(node, graph.Variable | graph.Call) for node in graph.walk(test)):
                raise SpecError(
                    text.where, "requires sees dimensions and parameters, and no tensor or op"
                )
            is_condition = isinstance(test, Operation) and test.operator.symbol in _CONDITIONS
            if not is_condition and not isinstance(test, Setting | graph.Select):
                raise SpecError(text.where, "requires needs a condition, such as 'n >= 2'")
            found.append(Requirement(test, " ".join(text.value.split())))
    return found


def conjuncts(test: Node) -> Iterator[Node]:
    if isinstance(test, Operation) and test.operator.symbol == "and":
        for operand in test.operands:
            yield from conjuncts(operand)
    else:
        yield test


def checked(scope: Scope, name: str, conditions: Sequence[Requirement]) -> Requirements | None:
    """Each is evaluated only once those before it hold, so that it may rely on them."""
    if not conditions:
        return None
    where, select = scope.op.where, scope.resolver.select
    root: Node = scope.graph.constant(where, None)
    for number, condition in reversed(list(enumerate(conditions))):
        root = select(where, condition.test, root, scope.graph.constant(where, number))
    formula = make_formula(scope, name, scope.python_values, root)
    return Requirements(tuple(conditions), formula)
