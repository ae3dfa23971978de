"""Running a program's statements on graph nodes.

An `if` becomes a choice for each variable, and a `for` or `while` a Loop. What follows a `return`,
`break` or `continue` is resolved once, for the elements that go on, and chosen between afterwards.
"""

import ast
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import NamedTuple, TypeAlias

from opforge_codegen import limits
from opforge_codegen.diagnostics import AlreadyReportedError, Location, SpecError
from opforge_codegen.ir import loops
from opforge_codegen.ir.graph import (
    Constant,
    Group,
    Item,
    Local,
    Loop,
    Node,
    ShapeCall,
    StepCount,
    Unpacked,
)
from opforge_codegen.passes.graph_builder import GraphBuilder
from opforge_codegen.passes.ranges import Range
from opforge_codegen.spec.liveness import assigned_in
from opforge_codegen.spec.syntax import Program, is_range, never_ends

# What a loop carries besides the spec's variables. None of these is an identifier.
_RUNNING, _RETURNED, _VALUE = "running:", "returned:", "value:"


class Unusable(NamedTuple):
    """Stands for a variable that is a mistake only if it is read."""

    reason: str


Variables: TypeAlias = dict[str, Node | Unusable | None]  # None: its mistake has been reported


class _Outcome(NamedTuple):
    """How a program, or a step of a loop, ends."""

    value: Node | None  # None if no element returns
    variables: Variables | None  # None if all do
    goes_on: Node
    has_returned: Node


class _Exit(NamedTuple):
    """An early end, which is taken where the condition is as `holds` says."""

    where: Location
    condition: Node
    holds: bool
    outcome: _Outcome


class ControlFlow:
    """`evaluate` reads the `variables`, and gives None once it has reported a mistake.

    `on_tensors` says that the program runs op by op, where a loop may carry Python values.
    """

    def __init__(
        self,
        builder: GraphBuilder,
        program: Program,
        subject: str,
        variables: Variables,
        evaluate: Callable[[ast.expr], Node | None],
        unpacks_arrays: bool,
        *,
        on_tensors: bool,
    ) -> None:
        self._unpacks_arrays = unpacks_arrays
        self._builder = builder
        self._graph = builder.graph
        self._program = program
        self._subject = subject
        self._variables = variables
        self._evaluate = evaluate
        self._on_tensors = on_tensors
        self._is_sound = True
        self._no, self._yes = (self._graph.constant(program.text.where, b) for b in (False, True))

    def run(self) -> Node:
        if isinstance(only := self._program.statements[0], ast.Return) and only.value:
            return self._value(only.value)
        found = self._block(self._program.statements)
        if not self._is_sound:
            raise AlreadyReportedError
        if not (found and found.outcome.value):
            raise SpecError(self._program.text.where, "no 'return' is ever reached")
        return found.outcome.value

    def _value(self, tree: ast.expr) -> Node:
        if (node := self._evaluate(tree)) is None:
            raise AlreadyReportedError
        return node

    def _restore(self, variables: Variables) -> None:
        self._variables.clear()
        self._variables.update(variables)

    def _block(self, statements: Sequence[ast.stmt]) -> _Exit | None:
        return self._first_taken(self._attempts(statements))

    def _attempts(self, statements: Sequence[ast.stmt]) -> Iterator[_Exit | None]:
        for statement in statements:
            try:
                yield self._statement(statement)
            except (SpecError, AlreadyReportedError) as error:
                self._builder.diagnostics.absorb(error, self._subject)
                self._is_sound = False

    def _first_taken(self, exits: Iterator[_Exit | None]) -> _Exit | None:
        reached = []
        for each in filter(None, exits):
            reached.append(each)
            if _is_certain(each):
                break
        later = None
        for where, condition, holds, outcome in reversed(reached):
            later = self._either(where, condition, holds, self._certain(where, outcome), later)
        return later

    def _statement(self, statement: ast.stmt) -> _Exit | None:
        match statement:
            case ast.Assign(targets, value):
                node = self._evaluate(value)
                for target in targets:
                    self._assign(target, node)
            case ast.Return(ast.expr() as value):
                outcome = self._returning(self._value(value))
                return self._certain(self._program.text.where, outcome)
            case ast.Break() | ast.Continue():
                return self._end_of_step(statement, isinstance(statement, ast.Continue))
            case ast.If():
                return self._if(statement)
            case ast.For(target, values, body) if not is_range(values):
                return self._first_taken(self._unrolled(target, values, body))
            case ast.For() | ast.While():
                return self._loop(statement)
        return None

    def _returning(self, value: Node) -> _Outcome:
        return _Outcome(value, None, self._no, self._yes)

    def _end_of_step(self, statement: ast.stmt, goes_on: bool) -> _Exit:
        flag = self._yes if goes_on else self._no
        outcome = _Outcome(None, dict(self._variables), flag, self._no)
        return self._certain(self._program.where(statement), outcome)

    def _certain(self, where: Location, outcome: _Outcome) -> _Exit:
        return _Exit(where, self._yes, True, outcome)

    def _assign(self, target: ast.expr, node: Node | None) -> None:
        targets = target.elts if isinstance(target, ast.Tuple) else [target]
        names = [each.id for each in targets if isinstance(each, ast.Name)]
        self._variables.update(dict.fromkeys(names))
        if node is None:
            raise AlreadyReportedError
        values = node.operands if isinstance(node, Group) and targets != [target] else (node,)
        if targets != [target] and not isinstance(node, Group):
            values = self._unpacked(self._program.where(target), node, len(targets))
        if any(isinstance(each, ast.Subscript) for each in targets):
            message = "only a name can be assigned to; write 'x = y if arange(n) == i else x'"
            raise SpecError(self._program.where(target), message)
        if not len(names) == len(targets) == len(values):
            message = f"cannot assign {len(values)} value(s) to this; use a name for each"
            raise SpecError(self._program.where(target), message)
        for name, value in zip(names, values, strict=True):
            self._variables[name] = value
            if value.operands:
                self._graph.labels[value] = name  # over the name that a helper gave it

    def _unpacked(self, where: Location, node: Node, count: int) -> tuple[Node, ...]:
        """The items of a block, or of a Python value such as a shape. Any other node is one."""
        graph, is_static = self._graph, self._graph.is_static(node)
        if self._unpacks_arrays and not is_static:
            return tuple(graph.add(Unpacked(where, (node,), i, count)) for i in range(count))
        if not (self._on_tensors and is_static) or isinstance(node, Constant):
            return (node,)
        items = graph.add(ShapeCall(where, (node, graph.constant(where, count)), "unpacked"))
        keys = (graph.constant(where, i) for i in range(count))
        return tuple(self._builder.apply("[]", items, key, where=where) for key in keys)

    def _if(self, statement: ast.If) -> _Exit | None:
        condition, where = self._evaluate(statement.test), self._program.where(statement.test)
        if isinstance(condition, Constant):
            return self._block(statement.body if condition.value else statement.orelse)
        before = dict(self._variables)
        self._graph.spend(where, len(before))
        exit_if = self._block(statement.body)
        after_if = dict(self._variables)
        self._restore(before)
        exit_else = self._block(statement.orelse)
        if exit_else and _is_certain(exit_else):
            self._restore(after_if)
        elif not (exit_if and _is_certain(exit_if)):
            self._restore(self._merged(where, condition, after_if, self._variables))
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
            chosen = self._builder.select(where, condition, then, otherwise)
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
        outcome = only.outcome
        if then and otherwise:
            outcome = self._mixed(where, condition, then.outcome, otherwise.outcome)
            if _is_certain(then) and _is_certain(otherwise):
                return self._certain(where, outcome)
        elif _is_certain(only):
            return _Exit(where, condition, only is then, outcome)
        taken = map(self._is_taken, (then, otherwise))
        return _Exit(where, self._builder.select(where, condition, *taken), True, outcome)

    def _is_taken(self, found: _Exit | None) -> Node:
        if found is None:
            return self._no
        if found.holds:
            return found.condition
        return self._builder.select(found.where, found.condition, self._no, self._yes)

    def _mixed(self, where: Location, condition: Node, a: _Outcome, b: _Outcome) -> _Outcome:
        def pick(then: Node, otherwise: Node) -> Node:
            if then is otherwise:
                return then
            return self._builder.select(where, condition, then, otherwise)

        variables = a.variables if b.variables is None else b.variables
        if a.variables is not None and b.variables is not None:
            variables = self._merged(where, condition, a.variables, b.variables)
        value = pick(a.value, b.value) if a.value and b.value else a.value or b.value
        return _Outcome(
            value, variables, pick(a.goes_on, b.goes_on), pick(a.has_returned, b.has_returned)
        )

    def _unrolled(
        self, target: ast.expr, values: ast.expr, body: list[ast.stmt]
    ) -> Iterator[_Exit | None]:
        items, where = self._evaluate(values), self._program.where(values)
        if not isinstance(items, Group):
            self._variables.update(dict.fromkeys(assigned_in(ast.For(target, values, body, []))))
            if items is None:
                raise AlreadyReportedError
            hint = "; for a row, write 'for i in range(n)' and x[i]" if self._unpacks_arrays else ""
            raise SpecError(where, f"a 'for' runs over range(...) or a tuple{hint}")
        for item in items.operands:
            self._graph.spend(where, len(body))
            self._assign(target, item)
            yield self._block(body)

    def _loop(self, statement: ast.For | ast.While) -> _Exit | None:
        before, assigned = dict(self._variables), assigned_in(statement)
        try:
            return self._resolved_loop(statement, before)
        except (SpecError, AlreadyReportedError):
            self._restore(before | dict.fromkeys(assigned))
            raise

    def _resolved_loop(self, statement: ast.For | ast.While, before: Variables) -> _Exit | None:
        header = statement.iter if isinstance(statement, ast.For) else statement.test
        where, steps = self._program.where(header), None
        if isinstance(statement, ast.For):
            assert isinstance(header, ast.Call)
            bounds = [(self._value(each), self._program.where(each)) for each in header.args]
            steps = Range(self._builder, where, bounds)
        running = steps.starts() if steps else self._value(header)
        if isinstance(running, Constant):
            if not running.value:
                return None
            running = self._yes

        live = self._program.live[statement]
        places = {
            n: self._program.where(at) for n, at in assigned_in(statement).items() if n in live
        }
        starts = {name: node for name in places if isinstance(node := before.get(name), Node)}
        starts = {_RUNNING: running, **starts}
        reason = f"has no value before the loop {_on_line(where)}; set it there"
        unset: Variables = {n: before.get(n, Unusable(reason)) for n in places if n not in starts}
        tensors: set[str] = set()  # variables that start as Python values, but don't stay so
        while True:
            state = {
                name: self._locals(name, places.get(name, where), start, tensors)
                for name, start in starts.items()
            }
            index = self._graph.add(StepCount(where, (), "count", self._on_tensors))
            self._restore(before | unset | {n: state[n] for n in places if n in state})
            ends = self._step(statement, steps, index, state[_RUNNING])
            for name in starts:
                self._check_carried(name, places.get(name, where), state[name], ends[name])
            turned = {
                name
                for name, variable in state.items()
                if any(map(self._graph.is_static, _leaves(variable)))
                and not self._graph.is_static(_node(ends[name]))
            }
            if turned <= tensors:
                break
            tensors |= turned

        for name in (_RETURNED, _VALUE, *(unset if running is self._yes else ())):
            if isinstance(end := ends.get(name), Node) and all(map(_is_number, _leaves(end))):
                starts[name] = self._like(end, (self._no for _ in count()))
                if not self._graph.is_static(end):
                    tensors.add(name)
                state[name] = self._locals(name, places.get(name, where), starts[name], tensors)
            elif name in unset and not isinstance(end, Node):
                unset[name] = end
        if _VALUE in ends and _VALUE not in state:
            raise SpecError(where, "what a loop returns must be numbers")

        variables = [leaf for each in state.values() for leaf in _leaves(each)]
        loop = Loop(
            where,
            tuple(leaf for start in starts.values() for leaf in _leaves(start)),
            index,
            tuple(each for each in variables if isinstance(each, Local)),
            tuple(leaf for name in state for leaf in _leaves(_node(ends[name]))),
            steps.length if steps else limits.WHILE_STEPS,
            gives_up=not steps,
        )
        earlier = {leaf for v in before.values() if isinstance(v, Node) for leaf in _leaves(v)}
        loop = loops.closed(self._graph, loop, earlier)
        if loops.depth(loop) > limits.LOOP_DEPTH:
            raise SpecError(where, f"loops are nested over {limits.LOOP_DEPTH} deep")
        items = (self._graph.add(Item(where, (loop,), i)) for i in count())
        results = {name: self._like(start, items) for name, start in starts.items()}
        self._graph.labels.setdefault(loop, "loop")
        self._restore(before | unset | {n: results[n] for n in places if n in results})
        if _VALUE not in results:
            return None
        taken = self._yes if never_ends(statement) else results[_RETURNED]
        return _Exit(where, taken, True, self._returning(results[_VALUE]))

    def _locals(self, name: str, where: Location, start: Node, tensors: set[str]) -> Node:
        may_be_static = self._on_tensors and tensors.isdisjoint((name, _RUNNING))
        if name == _RUNNING and not self._graph.is_static(start):
            tensors.add(name)
        fresh = (
            Local(where, (), name.rstrip(":"), may_be_static and self._graph.is_static(start))
            for _ in count()
        )
        return self._like(start, map(self._graph.add, fresh))

    def _like(self, model: Node, leaves: Iterator[Node]) -> Node:
        """A tuple of the same form, or one node."""
        if not isinstance(model, Group):
            return next(leaves)
        members = tuple([self._like(member, leaves) for member in model.operands])
        return self._graph.add(Group(model.where, members))

    def _step(
        self, statement: ast.For | ast.While, steps: Range | None, index: Node, running: Node
    ) -> Variables:
        """The variables after it."""
        start, where = dict(self._variables), running.where
        if steps and isinstance(statement, ast.For):
            self._assign(statement.target, steps.value(index))

        def exits() -> Iterator[_Exit | None]:
            yield from self._attempts(statement.body)
            yield self._end_of_step(statement, goes_on=True)

        found = self._first_taken(exits())
        if not (found and self._is_sound):
            raise AlreadyReportedError
        value, variables, goes_on, has_returned = found.outcome
        self._restore(start if variables is None else variables)
        if isinstance(statement, ast.While):
            test = self._value(statement.test)
            test = (self._yes if test.value else self._no) if isinstance(test, Constant) else test
        else:
            assert steps
            test = running if steps.length else steps.goes_on(index)
        ends = self._variables | {_RUNNING: self._builder.select(where, goes_on, test, self._no)}
        return ends | {_RETURNED: has_returned, _VALUE: value} if value else ends

    def _check_carried(
        self, name: str, where: Location, variable: Node, end: Node | Unusable | None
    ) -> None:
        if isinstance(end, Unusable):
            raise SpecError(where, f"'{name}' {end.reason}")
        if _form(variable) != _form(_node(end)) or (name == _RUNNING and _form(variable)):
            problem = f"'{name}' must stay one number, or a tuple of the same length, in the loop"
            raise SpecError(
                where, "the condition can't be a tuple" if name == _RUNNING else problem
            )


def _node(variable: Node | Unusable | None) -> Node:
    if not isinstance(variable, Node):
        raise AlreadyReportedError
    return variable


def _leaves(node: Node) -> list[Node]:
    if not isinstance(node, Group):
        return [node]
    return [leaf for member in node.operands for leaf in _leaves(member)]


def _form(node: Node) -> object:
    return [*map(_form, node.operands), ","] if isinstance(node, Group) else None


def _is_number(node: Node) -> bool:
    return not isinstance(node, Constant) or isinstance(node.value, int | float | complex)


def _is_certain(found: _Exit) -> bool:
    return isinstance(found.condition, Constant)


def _on_line(where: Location) -> str:
    return f"on line {where.resolve()[0] + 1}"


def _without_reason(variable: Node | Unusable | None) -> Node | None:
    """After one mistake, a branch may seem to go on that was meant to return."""
    return None if isinstance(variable, Unusable) else variable
