"""Keeping the branch not taken out of derivatives, where an expression runs on whole tensors.

There both branches are computed, and `where` picks. Its backward sends zeros into the branch not
taken, which turn to NaN at any infinite derivative. So each value has the region in which it is
needed, and takes through a guard any operand that is needed in a larger one. Every path between
a dead element and a live one then passes a selection, in both directions, and that stays true of
the derivative's own graph.

That takes a branch whose elements line up with the condition's. For any other the runtime does
the same from a tape, in opforge_core/_autograd/branches.py.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from opforge_codegen.ir.graph import (
    Call,
    Guard,
    Item,
    Loop,
    Node,
    Select,
    walk,
    walk_all,
)
from opforge_codegen.ir.model import Kind, Op
from opforge_codegen.ir.regions import Region, union
from opforge_codegen.passes.conditions import Conditions
from opforge_codegen.passes.invariance import acts_on_each_element
from opforge_codegen.passes.library import Scope


def needs_tape(scope: Scope, root: Node) -> bool:
    """Whether a branch could leak NaN from where `guard_branches` doesn't reach."""
    computed: set[Node] = set()  # by more than views, so that 0 sent back may turn to NaN
    out_of_reach: set[Node] = set()
    for node in walk(root):
        if isinstance(node, Loop):  # which of a step's values the next one needs shows as it runs
            return True
        if scope.graph.is_static(node) or (isinstance(node, Call) and not _has_gradient(node.op)):
            continue
        if isinstance(node, Select) and not scope.graph.is_static(node.operands[0]):
            if not out_of_reach.isdisjoint(node.operands[1:]):
                return True
        is_fed = not computed.isdisjoint(node.operands)
        if isinstance(node, Call) and is_fed and _only_selects(scope, node.op):
            return True
        if is_fed or (isinstance(node, Call) and node.op.kind is not Kind.VIEW):
            computed.add(node)
            if not acts_on_each_element(node) or not out_of_reach.isdisjoint(node.operands):
                out_of_reach.add(node)
    return False


def _has_gradient(op: Op) -> bool:
    is_floating = any(r.dtype(dtype).is_inexact for r in op.results for dtype in op.dtypes)
    covered = (op.kind is Kind.COMPOSITE or op.backward.covers(p.name) for p in op.tensors)
    return is_floating and any(covered)


def _only_selects(scope: Scope, op: Op) -> bool:
    """Whether the op's kernel is a choice among its own arguments, by another of them."""
    kernel = op.expressions.get("kernel")
    if op.kind is not Kind.ELEMENTWISE or not kernel or list(kernel.texts) != ["default"]:
        return False
    body, *others = scope.library.scope(op).kernel("default").results
    is_choice = isinstance(body, Select) and not others
    return is_choice and not any(operand.operands for operand in body.operands)


def guard_branches(scope: Scope, root: Node, invariants: Collection[Node]) -> Node:
    """The `invariants` are made of parameters, and have no gradient to guard."""
    graph = scope.graph
    if not any(isinstance(n, Select) and not graph.is_static_choice(n) for n in walk(root)):
        return root
    return _Guards(scope, root, invariants).guarded(root)


class _Use(NamedTuple):
    """A term drops out with its gradients, and what only it needed is then dead. So terms in
    different gradients don't share a value."""

    node: Node
    grads: frozenset[Node]


class _Guards:
    """It takes one stretch of elementwise work at a time. All conditions in a stretch broadcast to
    its result, so they can be combined; those of different stretches needn't."""

    def __init__(self, scope: Scope, root: Node, invariants: Collection[Node]) -> None:
        self._graph = scope.graph
        self._invariants = invariants
        self._conditions = Conditions(scope.resolver)
        self._everywhere = Region()
        self._stretches: dict[tuple[Node, Region], Node] = {}
        self._unguarded_nodes: dict[Node, Node] = {}
        self._grads: dict[Node, frozenset[Node]] = {}
        for node in walk(root, lambda node: not self._graph.is_static(node)):
            given = () if self._graph.is_static(node) else map(self._grads.get, node.operands)
            own = [node] if node in scope.grads else []
            self._grads[node] = frozenset(own).union(*filter(None, given))

    def guarded(self, root: Node, region: Region | None = None) -> Node:
        key = root, region or self._everywhere
        if key not in self._stretches:
            self._stretches[key] = self._stretch(*key)
        return self._stretches[key]

    def _has_no_gradient(self, node: Node) -> bool:
        is_test = isinstance(node, Call) and all(r.rule == "bool" for r in node.op.results)
        return is_test or self._graph.is_static(node) or node in self._invariants

    def _is_inner(self, node: Node) -> bool:
        return acts_on_each_element(node) and not self._has_no_gradient(node)

    def _inputs(self, node: Node) -> dict[int, Node]:
        """The operands that the node sends a gradient to, within the stretch, by position."""
        if not self._is_inner(node) or self._graph.is_static_choice(node):
            return {}
        if isinstance(node, Item):  # it gets a call of its own, whose other results are unused
            return self._inputs(node.operands[0])
        if isinstance(node, Call):
            is_sent = [node.op.backward.covers(p.name) for p in node.op.parameters]
            return {i: operand for i, operand in enumerate(node.operands) if is_sent[i]}
        first = 1 if isinstance(node, Select) else 0
        return dict(enumerate(node.operands[first:], first))

    def _unguarded(self, node: Node) -> Node:
        """For a condition, which can't stand behind the guards that it decides, and for any other
        operand that gets no gradient."""
        if self._graph.is_static(node) or node in self._invariants:
            return node
        if node not in self._unguarded_nodes:
            visit = self._unguarded if acts_on_each_element(node) else self.guarded
            self._unguarded_nodes[node] = self._graph.rebuild(node, map(visit, node.operands))
        return self._unguarded_nodes[node]

    def _needs(self, user: _Use, region: Region) -> Iterator[tuple[int, _Use, Region]]:
        """Each input, and where this user needs it."""
        for position, node in self._inputs(user.node).items():
            needed = region
            if isinstance(user.node, Select):
                needed = region.branch(self._unguarded(user.node.operands[0]), position == 1)
            yield position, _Use(node, self._grads[node] or user.grads), needed

    def _stretch(self, root: Node, outer: Region) -> Node:
        top = _Use(root, self._grads.get(root, frozenset()))
        needed: dict[Node, dict[_Use, list[Region]]] = {root: {top: [outer]}}
        regions: dict[_Use, Region] = {}
        for node in reversed(walk_all([root], inputs=lambda node: self._inputs(node).values())):
            for user, wanted in needed[node].items():
                self._graph.spend(node.where)
                regions[user] = union(wanted) if self._is_inner(node) else self._everywhere
                for _, use, region in self._needs(user, regions[user]):
                    needed.setdefault(use.node, {}).setdefault(use, []).append(region)

        done: dict[_Use, Node] = {}

        def seen_from(region: Region, use: _Use, needed: Region) -> Node:
            is_sealed = region is self._everywhere or regions[use] in (region, needed)
            if is_sealed or self._has_no_gradient(use.node):
                return done[use]
            condition, holds = self._conditions.test(region)
            side = "within" if holds else "outside"
            return self._graph.add(Guard(use.node.where, (condition, done[use]), side))

        for user, region in reversed(regions.items()):
            inputs = {i: seen_from(region, use, at) for i, use, at in self._needs(user, region)}
            done[user] = self._rebuilt(user.node, region, inputs)
        return seen_from(outer, top, outer)

    def _rebuilt(self, node: Node, region: Region, inputs: Mapping[int, Node]) -> Node:
        if not self._is_inner(node):
            return self._unguarded(node)
        if self._graph.is_static_choice(node):  # a condition in one branch may fail in the other
            condition, *branches = node.operands
            operands = [condition, *(self.guarded(each, region) for each in branches)]
        elif isinstance(node, Item):
            operands = [self._rebuilt(node.operands[0], region, inputs)]
        else:
            operands = [inputs.get(i) or self._unguarded(o) for i, o in enumerate(node.operands)]
        return self._graph.rebuild(node, operands)
