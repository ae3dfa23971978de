"""Starting a loop, or calling a `branch`, only for the elements that need it.

Both branches of a choice are computed. A loop in the one not taken may never end for those
elements, and would then run to its cap.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, Generic, TypeVar

from opforge_codegen.ir import graph, loops
from opforge_codegen.ir.dtypes import BOOL
from opforge_codegen.ir.graph import Call, Node
from opforge_codegen.ir.regions import Branch, Region, Union, union
from opforge_codegen.ir.scalar import Function, Iteration, Value, copy_of, dependencies
from opforge_codegen.passes.invariance import acts_on_each_element
from opforge_codegen.passes.resolver import Resolver

V = TypeVar("V", Node, Value)


class _Gates(ABC, Generic[V]):
    """`steps` has each after its operands. In a loop's body, `running` is its first variable."""

    def __init__(self, steps: Sequence[V], running: V | None) -> None:
        self._steps: Sequence[V] = steps
        self._running: V | None = running
        self._everywhere = Region()
        self._regions: dict[V, Region] = {}
        self._loops: dict[V, frozenset[V]] = {}  # those that each step depends on
        self._unfinished: set[V] = set()
        self._done: dict[V, V] = {}

    @abstractmethod
    def _is_loop(self, step: V) -> bool: ...

    @abstractmethod
    def _needs(self, step: V, region: Region) -> Sequence[Region]:
        """Where the step needs each operand."""

    @abstractmethod
    def _logic(self, symbol: str, *operands: V) -> V: ...

    @abstractmethod
    def _rebuilt(self, step: V, operands: list[V], gate: Callable[[], V | None]) -> V: ...

    def gated(self, roots: Sequence[V]) -> tuple[V, ...]:
        for step in self._steps:
            own = frozenset([step] if self._is_loop(step) else [])
            self._loops[step] = own.union(*(self._loops[each] for each in step.operands))
        uses = {root: [self._everywhere] for root in roots}
        for step in reversed(self._steps):
            if self._loops[step]:
                region = self._regions[step] = union(uses[step])
                for operand, needed in zip(step.operands, self._needs(step, region), strict=True):
                    uses.setdefault(operand, []).append(needed)
        return tuple(map(self._visit, roots))

    def _visit(self, step: V) -> V:
        if self._loops[step] and step not in self._done:
            operands = list(map(self._visit, step.operands))
            if step not in self._done:  # an operand's gate may have needed it
                self._done[step] = self._rebuilt(step, operands, lambda: self._gate(step))
        return self._done.get(step, step)

    def _gate(self, loop: V) -> V | None:
        """It may hold for more elements than need the loop. None stands for all."""
        known: dict[Region, V | None] = {}

        def test(region: Region) -> V | None:
            if region not in known:
                known[region] = new_test(region)
            return known[region]

        def new_test(region: Region) -> V | None:
            if isinstance(region, Union):
                tests = [each for each in map(test, region.members) if each]
                if len(tests) < len(region.members) or not self._joins_conditions():
                    return test(region.path[-2])
                return reduce(lambda a, b: self._logic("or", a, b), tests)
            if not isinstance(region, Branch):
                return self._running
            outer = test(region.parent)
            condition: Any = region.condition
            if not self._unfinished.isdisjoint(self._loops[condition]):
                return outer
            own = self._visit(condition)
            own = own if region.holds else self._logic("not", own)
            return self._logic("and", outer, own) if outer else own

        self._unfinished.add(loop)
        found = test(self._regions[loop])
        self._unfinished.remove(loop)
        return found

    def _joins_conditions(self) -> bool:
        return True


def _split(region: Region, condition: Any, *sides: bool) -> list[Region]:
    return [region, *(region.branch(condition, holds) for holds in sides)]


def value_needs(step: Value, region: Region) -> Sequence[Region]:
    if step.form == "select":
        return _split(region, step.operands[0], True, False)
    if step.form == "fallback":
        return _split(region, step.operands[0], False) + [region] * len(step.operands[2:])
    if step.primitive and step.dtype is BOOL and step.name in ("bit_and", "bit_or"):
        return _split(region, step.operands[0], step.name == "bit_and")
    return [region] * len(step.operands)


def gated_values(
    results: Sequence[Value], labels: dict[Value, str], running: Value | None = None
) -> tuple[Value, ...]:
    return _ValueGates(dependencies(results), running, labels).gated(results)


class _ValueGates(_Gates[Value]):
    def __init__(self, steps: Sequence[Value], running: Value | None, labels: dict[Value, str]):
        super().__init__(steps, running)
        self._labels = labels

    def _is_loop(self, step: Value) -> bool:
        return step.has_items and not (step.iteration and step.iteration.is_short)

    def _needs(self, step: Value, region: Region) -> Sequence[Region]:
        return value_needs(step, region)

    def _logic(self, symbol: str, *operands: Value) -> Value:
        return Value("primitive", BOOL, operands, f"bit_{symbol}")

    def _rebuilt(
        self, step: Value, operands: list[Value], gate: Callable[[], Value | None]
    ) -> Value:
        if not self._is_loop(step):
            return copy_of(step, operands, self._labels)
        if needed := gate():
            is_true = operands[0].form == "literal" and operands[0].number
            operands[0] = needed if is_true else self._logic("and", needed, operands[0])
        if not step.iteration:
            return step.on(tuple(operands))
        forward, undo, limit = step.iteration.step, step.iteration.undo, step.iteration.limit
        iteration = Iteration(_gated_body(forward), undo and _gated_body(undo), limit)
        return replace(step, operands=tuple(operands), iteration=iteration)


def _gated_body(body: Function) -> Function:
    if not body.has_long_loops:
        return body
    labels = dict(body.labels)
    results = gated_values(body.results, labels, body.parameters[1])
    return Function(body.name, body.parameters, results, labels)


def lazy_needs(step: Node, region: Region) -> list[Region]:
    """Where each operand is needed, if a choice, `and` and `or` skip what Python's do."""
    if isinstance(step, graph.Select):
        return _split(region, step.operands[0], True, False)
    if isinstance(step, Call) and step.op.operator in ("and", "or"):
        return _split(region, step.operands[0], step.op.operator == "and")
    return [region] * len(step.operands)


def gated_nodes(
    resolver: Resolver, roots: Sequence[Node], running: Node | None = None
) -> tuple[Node, ...]:
    """For a formula, where a condition serves only if its elements line up with the loop's."""
    return NodeGates(graph.walk_all(roots), running, resolver).gated(roots)


class NodeGates(_Gates[Node]):
    def __init__(self, steps: Sequence[Node], running: Node | None, resolver: Resolver) -> None:
        super().__init__(steps, running)
        self._resolver = resolver
        self._graph = resolver.graph

    def _is_loop(self, step: Node) -> bool:
        return isinstance(step, graph.Loop)

    def _joins_conditions(self) -> bool:
        return all(acts_on_each_element(step) for step in self._steps if step.operands)

    def _needs(self, step: Node, region: Region) -> Sequence[Region]:
        if not acts_on_each_element(step):
            return [self._everywhere] * len(step.operands)
        if self._graph.is_static(step.operands[0]):
            return [region] * len(step.operands)
        return lazy_needs(step, region)

    def _logic(self, symbol: str, *operands: Node) -> Node:
        return self._resolver.apply(symbol, *operands)

    def _rebuilt(self, step: Node, operands: list[Node], gate: Callable[[], Node | None]) -> Node:
        if not isinstance(step, graph.Loop):
            return self._graph.rebuild(step, operands)
        running = step.variables[0]
        is_masked = not running.is_static and acts_on_each_element(step)
        may_run_on = step.body[0] is not running or loops.depth(step) > 1
        if is_masked and may_run_on and (needed := gate()):
            operands[0] = self._logic("and", needed, operands[0])
        body, undo = (
            gated_nodes(self._resolver, roots, running if is_masked else None)
            for roots in (step.body, step.undo)
        )
        return self._graph.add(replace(step, operands=tuple(operands), body=body, undo=undo))
