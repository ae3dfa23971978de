"""Running a program's statements on graph nodes: an `if` becomes a choice for each variable."""

import ast
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from opforge_codegen.diagnostics import AlreadyReportedError, Location, SpecError
from opforge_codegen.ir.graph import Constant, Group, Node, Unpacked
from opforge_codegen.spec.syntax import Program

if TYPE_CHECKING:
    from opforge_codegen.passes.resolver import Resolver


class Unusable(NamedTuple):
    """Stands for a variable that is a mistake only if it is read."""

    reason: str


Variables: TypeAlias = dict[str, Node | Unusable | None]  # None: its mistake has been reported


class _Exit(NamedTuple):
    """A `return`, which is taken where the condition is as `holds` says."""

    where: Location
    condition: Node
    holds: bool
    value: Node


class ControlFlow:
    """`evaluate` reads the `variables`, and gives None once it has reported a mistake."""

    def __init__(
        self,
        resolver: "Resolver",
        program: Program,
        subject: str,
        variables: Variables,
        evaluate: Callable[[ast.expr], Node | None],
        unpacks_arrays: bool,
    ) -> None:
        self._unpacks_arrays = unpacks_arrays
        self._resolver = resolver
        self._graph = resolver.graph
        self._program = program
        self._subject = subject
        self._variables = variables
        self._evaluate = evaluate
        self._is_sound = True

    def run(self) -> Node:
        found = self._block(self._program.statements)
        if not self._is_sound:
            raise AlreadyReportedError
        assert found, "the program has checked that each path gives a value"
        return found.value

    def _value(self, tree: ast.expr) -> Node:
        if (node := self._evaluate(tree)) is None:
            raise AlreadyReportedError
        return node

    def _block(self, statements: Sequence[ast.stmt]) -> _Exit | None:
        exits = []
        for statement in statements:
            try:
                found = self._statement(statement)
            except (SpecError, AlreadyReportedError) as error:
                self._resolver.diagnostics.absorb(error, self._subject)
                self._is_sound = False
                continue
            if found:
                exits.append(found)
                if _is_certain(found):
                    break
        later = None
        for each in reversed(exits):
            later = self._either(
                each.where, each.condition, each.holds, self._certain(each.value), later
            )
        return later

    def _statement(self, statement: ast.stmt) -> _Exit | None:
        match statement:
            case ast.Assign(targets, value):
                node = self._evaluate(value)
                for target in targets:
                    self._assign(target, node)
            case ast.Return(ast.expr() as value):
                return self._certain(self._value(value))
            case ast.If():
                return self._if(statement)
        return None

    def _certain(self, value: Node) -> _Exit:
        return _Exit(value.where, self._graph.constant(value.where, True), True, value)

    def _assign(self, target: ast.expr, node: Node | None) -> None:
        targets = target.elts if isinstance(target, ast.Tuple) else [target]
        names = [each.id for each in targets if isinstance(each, ast.Name)]
        self._variables.update(dict.fromkeys(names))
        if node is None:
            raise AlreadyReportedError
        values = node.operands if isinstance(node, Group) and targets != [target] else (node,)
        if self._unpacks_arrays and targets != [target] and not isinstance(node, Group):
            values = self._unpacked(self._program.where(target), node, len(targets))
        if not len(names) == len(targets) == len(values):
            message = f"cannot assign {len(values)} value(s) to this; use a name for each"
            raise SpecError(self._program.where(target), message)
        for name, value in zip(names, values, strict=True):
            self._variables[name] = value
            if value.operands:
                self._graph.labels[value] = name  # over the name that a helper gave it

    def _unpacked(self, where: Location, node: Node, count: int) -> tuple[Node, ...]:
        if self._graph.is_static(node):
            return (node,)
        return tuple(self._graph.add(Unpacked(where, (node,), i, count)) for i in range(count))

    def _if(self, statement: ast.If) -> _Exit | None:
        condition, where = self._evaluate(statement.test), self._program.where(statement.test)
        if isinstance(condition, Constant):
            return self._block(statement.body if condition.value else statement.orelse)
        before = dict(self._variables)
        self._graph.spend(where, len(before))
        exit_if = self._block(statement.body)
        after_if = dict(self._variables)
        self._variables.clear()
        self._variables.update(before)
        exit_else = self._block(statement.orelse)
        if exit_else and _is_certain(exit_else):
            self._variables.clear()
            self._variables.update(after_if)
        elif not (exit_if and _is_certain(exit_if)):
            self._variables.update(self._merged(where, condition, after_if, self._variables))
        if condition is None:
            raise AlreadyReportedError
        return self._either(where, condition, True, exit_if, exit_else)

    def _merged(
        self, where: Location, condition: Node | None, then: Variables, otherwise: Variables
    ) -> Variables:
        merged: Variables = {}
        for name in then | otherwise:
            first, second = then.get(name), otherwise.get(name)
            if name not in then or name not in otherwise:
                reason = f"is set in only one branch of the 'if' {_on_line(where)}"
                merged[name] = Unusable(f"{reason}; set it before that, or in each branch")
            elif first is second or not isinstance(first, Node):
                merged[name] = first
            elif not isinstance(second, Node):
                merged[name] = second
            else:
                merged[name] = condition and self._choice(name, where, condition, first, second)
        return merged if self._is_sound else {n: _without_reason(v) for n, v in merged.items()}

    def _choice(
        self, name: str, where: Location, condition: Node, then: Node, otherwise: Node
    ) -> Node | Unusable:
        try:
            chosen = self._resolver.select(where, condition, then, otherwise)
        except SpecError as error:
            return Unusable(f"is set by the 'if' {_on_line(where)}, where {error.message}")
        self._graph.labels.setdefault(chosen, name)
        return chosen

    def _either(
        self,
        where: Location,
        condition: Node,
        holds: bool,
        then: _Exit | None,
        otherwise: _Exit | None,
    ) -> _Exit | None:
        """One exit for two, of which the condition picks one."""
        if not holds:
            then, otherwise = otherwise, then
        if isinstance(condition, Constant):
            return then if condition.value else otherwise
        if not (only := then or otherwise):
            return None
        value = only.value
        if then and otherwise:
            value = self._resolver.select(where, condition, then.value, otherwise.value)
            if _is_certain(then) and _is_certain(otherwise):
                return self._certain(value)
        elif _is_certain(only):
            return _Exit(where, condition, only is then, value)
        taken = (self._is_taken(each, where) for each in (then, otherwise))
        return _Exit(where, self._resolver.select(where, condition, *taken), True, value)

    def _is_taken(self, found: _Exit | None, where: Location) -> Node:
        yes, no = (self._graph.constant(where, each) for each in (True, False))
        if found is None:
            return no
        if found.holds:
            return found.condition
        return self._resolver.select(where, found.condition, no, yes)


def _is_certain(found: _Exit) -> bool:
    return isinstance(found.condition, Constant)


def _on_line(where: Location) -> str:
    return f"on line {where.resolve()[0] + 1}"


def _without_reason(variable: Node | Unusable | None) -> Node | None:
    """After one mistake, a branch may seem to go on that was meant to return."""
    return None if isinstance(variable, Unusable) else variable
