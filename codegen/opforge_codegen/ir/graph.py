"""An expression as a graph: names resolved, locals and helpers substituted, no dtypes yet.

A Graph makes one node for equal subexpressions, so nodes compare by identity. They are never
changed, but not frozen either: a pack makes so many that the slower constructor would show.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import NoReturn, TypeVar

from opforge_codegen import limits
from opforge_codegen.diagnostics import AlreadyReportedError, Location, SpecError
from opforge_codegen.ir.model import Op


@dataclass(eq=False, slots=True)
class Node:
    where: Location = field(repr=False)
    operands: tuple["Node", ...]

    def head(self) -> Hashable:
        """What tells this node from others of its class with the same operands."""
        return None


@dataclass(eq=False, slots=True)
class Named(Node):
    name: str

    def head(self) -> Hashable:
        return self.name


class Variable(Named):
    """A tensor; in a kernel, one element of it."""


class ListVariable(Variable):
    """A list of tensors."""


class Member(Node):
    """A list and a key: one of its tensors, or a list of some."""


@dataclass(eq=False, slots=True)
class Setting(Named):
    """A parameter that stays a Python value."""

    choices: tuple[object, ...] = ()  # all that it can be, if they are known


class Limit(Named):
    """`eps`, `tiny` or `huge` of the dtype being computed in."""


class Primitive(Named):
    """A scalar primitive, or in a view a layout one."""


class Static(Named):
    """Python code on shapes and settings. `name` is a format string for the operands."""


class Query(Named):
    """The `shape`, `ndim`, `size` or `dtype` of a tensor, which needs none of its values.

    `absent` asks whether an optional one is None.
    """


class Convert(Named):
    """The operand in the working precision, as a `complex` number or its `real` part."""


class Select(Node):
    """Condition, then the two branches. The one not taken adds nothing to any derivative."""


class Guard(Named):
    """Condition and value: the value, whose gradient passes only `within` or `outside`."""


class Term(Node):
    """A value, then the factors that it is linear in: it is absent if they all are."""


class Group(Node):
    """A tuple."""


@dataclass(eq=False, slots=True)
class Constant(Node):
    """Weak, as a Python number is in NumPy 2."""

    value: object

    def head(self) -> Hashable:
        return repr(self.value)  # 1, 1.0 and True are equal, and so are the two zeros


@dataclass(eq=False, slots=True)
class Call(Node):
    """The operands follow `op.parameters`, with defaults filled in."""

    op: Op

    def head(self) -> Hashable:
        return self.op


@dataclass(eq=False, slots=True)
class Item(Node):
    """One result of a call that has several."""

    index: int

    def head(self) -> Hashable:
        return self.index


N = TypeVar("N", bound=Node)
_STATIC = frozenset((Constant, Setting, Static, Query))
_STATIC_OF_STATICS = frozenset((Group, Select))


class Graph:
    """The nodes of one op's expressions, and the names that the spec gave them."""

    def __init__(self) -> None:
        self.labels: dict[Node, str] = {}
        self._nodes: dict[tuple[object, ...], Node] = {}
        self._depths: dict[Node, int] = {}
        self._static: set[Node] = set()
        self._steps_left = limits.EXPANSION_STEPS
        self._gave_up = False

    def add(self, node: N) -> N:
        kind, operands = type(node), node.operands
        key = kind, node.head(), operands
        if found := self._nodes.get(key):
            assert isinstance(found, kind)
            return found
        if len(self._nodes) >= limits.EXPRESSION_NODES:
            self.give_up(node.where)
        self._nodes[key] = node
        self._depths[node] = 1 + max(map(self._depths.__getitem__, operands)) if operands else 1
        if kind in _STATIC or (kind in _STATIC_OF_STATICS and self._static.issuperset(operands)):
            self._static.add(node)
        return node

    def spend(self, where: Location, steps: int = 1) -> None:
        """Bounds work that can double and double again without making a new node."""
        self._steps_left -= steps
        if self._steps_left < 0:
            self.give_up(where)

    def give_up(self, where: Location) -> NoReturn:
        if self._gave_up:
            raise AlreadyReportedError
        self._gave_up, self._steps_left = True, 0
        raise SpecError(
            where,
            f"the op's expressions and derivatives grow past {limits.EXPRESSION_NODES:,} "
            "operations; move part of them into an op with its own backward",
        )

    def constant(self, where: Location, value: object) -> Constant:
        return self.add(Constant(where, (), value))

    def depth(self, node: Node) -> int:
        return self._depths[node]

    def is_static(self, node: Node) -> bool:
        """Whether the node is a Python value and not a tensor."""
        return node in self._static

    def are_static(self, nodes: Iterable[Node]) -> bool:
        return self._static.issuperset(nodes)

    def rebuild(self, node: Node, operands: Iterable[Node]) -> Node:
        operands = tuple(operands)
        if operands == node.operands:
            return node
        rebuilt = self.add(with_operands(node, operands))
        if node in self.labels:
            self.labels.setdefault(rebuilt, self.labels[node])
        return rebuilt


def with_operands(node: Node, operands: tuple[Node, ...]) -> Node:
    return replace(node, operands=operands)


def walk(root: Node, enters: Callable[[Node], bool] | None = None) -> list[Node]:
    """Each node once, after its operands. Nodes that `enters` refuses count as leaves."""
    if not root.operands or (enters and not enters(root)):
        return [root]
    ordered, seen = [], {root}
    stack = [(root, iter(root.operands))]
    while stack:
        for node in stack[-1][1]:
            if node not in seen:
                seen.add(node)
                if node.operands and (enters is None or enters(node)):
                    stack.append((node, iter(node.operands)))
                    break
                ordered.append(node)
        else:
            ordered.append(stack.pop()[0])
    return ordered


def parts(node: Node) -> tuple[Node, ...]:
    """The members of a tuple, or the node alone."""
    return node.operands if isinstance(node, Group) else (node,)
