"""An expression as a graph: names resolved, locals and helpers substituted, no dtypes yet.

A Graph makes one node for equal subexpressions, so nodes compare by identity.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TypeVar

from opforge_codegen import limits
from opforge_codegen.diagnostics import Location, SpecError
from opforge_codegen.model import Op


@dataclass(frozen=True, eq=False)
class Node:
    where: Location = field(repr=False)
    operands: tuple["Node", ...]

    def head(self) -> Hashable:
        """What tells this node from others of its class with the same operands."""
        return None


@dataclass(frozen=True, eq=False)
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


@dataclass(frozen=True, eq=False)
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


class Group(Node):
    """A tuple."""


@dataclass(frozen=True, eq=False)
class Constant(Node):
    """Weak, as a Python number is in NumPy 2."""

    value: object

    def head(self) -> Hashable:
        return repr(self.value)  # 1, 1.0 and True are equal, and so are the two zeros


@dataclass(frozen=True, eq=False)
class Call(Node):
    """The operands follow `op.parameters`, with defaults filled in."""

    op: Op

    def head(self) -> Hashable:
        return self.op


@dataclass(frozen=True, eq=False)
class Item(Node):
    """One result of a call that has several."""

    index: int

    def head(self) -> Hashable:
        return self.index


N = TypeVar("N", bound=Node)


class Graph:
    """The nodes of one op's expressions, and the names that the spec gave them."""

    def __init__(self) -> None:
        self.labels: dict[Node, str] = {}
        self._nodes: dict[tuple[object, ...], Node] = {}
        self._depths: dict[Node, int] = {}
        self._static: set[Node] = set()

    def add(self, node: N) -> N:
        found = self._nodes.setdefault((type(node), node.head(), node.operands), node)
        if found is node:
            if len(self._nodes) > limits.EXPRESSION_NODES:
                raise SpecError(
                    node.where,
                    f"the op's expressions and derivatives grow past {limits.EXPRESSION_NODES:,} "
                    "operations; move part of them into an op with its own backward",
                )
            self._depths[node] = 1 + max((self._depths[o] for o in node.operands), default=0)
            if isinstance(node, Constant | Setting | Static | Query) or (
                isinstance(node, Group | Select) and self._static.issuperset(node.operands)
            ):
                self._static.add(node)
        assert isinstance(found, type(node))
        return found

    def constant(self, where: Location, value: object) -> Constant:
        return self.add(Constant(where, (), value))

    def variable(self, where: Location, name: str) -> Variable:
        return self.add(Variable(where, (), name))

    def depth(self, node: Node) -> int:
        return self._depths[node]

    def is_static(self, node: Node) -> bool:
        """Whether the node is a Python value and not a tensor."""
        return node in self._static

    def rebuild(self, node: Node, operands: Iterable[Node]) -> Node:
        operands = tuple(operands)
        if operands == node.operands:
            return node
        rebuilt = self.add(with_operands(node, operands))
        if node in self.labels:
            self.labels.setdefault(rebuilt, self.labels[node])
        return rebuilt

    def rewrite(self, root: Node, change: Callable[[Node], Node]) -> Node:
        """Apply `change` to each node from the leaves up, after its operands have had theirs."""
        changed: dict[Node, Node] = {}
        for node in walk(root):
            changed[node] = change(self.rebuild(node, (changed[o] for o in node.operands)))
        return changed[root]


def with_operands(node: Node, operands: tuple[Node, ...]) -> Node:
    return replace(node, operands=operands)


def walk(root: Node, enters: Callable[[Node], bool] = lambda node: True) -> Iterator[Node]:
    """Each node once, after its operands. Nodes that `enters` refuses count as leaves."""
    seen = set()
    stack = [(root, False)]
    while stack:
        node, finished = stack.pop()
        if finished:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if enters(node):
                stack += [(operand, False) for operand in reversed(node.operands)]


def parts(node: Node) -> tuple[Node, ...]:
    """The members of a tuple, or the node alone."""
    return node.operands if isinstance(node, Group) else (node,)
