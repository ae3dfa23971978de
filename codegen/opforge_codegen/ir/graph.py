"""An expression as a graph: names resolved, locals and helpers substituted, no dtypes yet.

A Graph makes one node for equal subexpressions, so nodes compare by identity. They are never
changed, but not frozen either: a pack makes so many that the slower constructor would show.
"""

from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from operator import attrgetter
from typing import NoReturn, TypeVar

from opforge_codegen import limits
from opforge_codegen.diagnostics import AlreadyReportedError, Location, SpecError
from opforge_codegen.ir.model import Op
from opforge_codegen.ir.operators import Operator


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


class Index(Named):
    """The position along one of the kernel's axes."""


class Extent(Named):
    """The length of one of the kernel's axes."""


class Load(Node):
    """An argument, then an index for each of its axes."""


@dataclass(eq=False, slots=True)
class Fold(Node):
    """The operands are the parts of one element's state. Each part of the outcome is an Item."""

    axis: str
    left: tuple[Variable, ...]
    right: tuple[Variable, ...]
    combine: tuple[Node, ...]  # of `left` and `right`
    start: tuple[Node, ...]  # the state of no elements; empty if there is none

    @property
    def is_reduction(self) -> bool:
        return isinstance(self, Reduce)

    def head(self) -> Hashable:
        return self.axis, self.combine, self.start


class Reduce(Fold):
    """The state of the whole axis, which the outcome no longer has."""


class Scan(Fold):
    """At each index, the state of the axis up to there."""


@dataclass(eq=False, slots=True)
class Local(Variable):
    """A variable of one loop's body."""

    is_static: bool = False
    identity: object = field(default_factory=object, repr=False)

    def head(self) -> Hashable:
        return self.identity


class StepCount(Local):
    """The number of steps that a loop has taken."""


class Liveness(Local):
    """Whether another variable of the loop holds a gradient yet."""


@dataclass(eq=False, slots=True)
class Loop(Node):
    """Its body reads only its own variables, one for each operand. Each Item is a last value.

    First come the variables that it carries, whose next values are the `body`. The first of them
    says whether an element is running; once that is false, the element keeps its values.

    A derivative then visits the steps again, from the last to the first, and `undo` has the next
    values of the variables that it carries meanwhile. Only those are its Items.

    The other operands are the outside values that the loop reads.
    """

    count: StepCount
    variables: tuple[Local, ...]
    body: tuple[Node, ...]
    limit: int | None  # on the steps
    gives_up: bool  # so that all is NaN for an element that still runs at the limit
    undo: tuple[Node, ...] = ()

    @property
    def roots(self) -> tuple[Node, ...]:
        return self.body + self.undo

    @property
    def outside(self) -> list[tuple[Local, Node]]:
        return list(zip(self.variables, self.operands, strict=True))[len(self.roots) :]

    def head(self) -> Hashable:
        return self.variables, self.body, self.undo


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


class Static(Node):
    """A Python value that is computed from shapes and settings."""


@dataclass(eq=False, slots=True)
class Operation(Static):
    operator: Operator

    def head(self) -> Hashable:
        return self.operator


class Slice(Static):
    """Start, stop and step."""


@dataclass(eq=False, slots=True)
class ShapeCall(Static):
    """One of the shape functions."""

    name: str

    def head(self) -> Hashable:
        return self.name


class Query(Named):
    """The `shape`, `ndim`, `size` or `dtype` of a tensor, which needs none of its values.

    `absent` asks whether an optional one is None.
    """


class Convert(Named):
    """The operand in the working precision, as a `complex` number or its `real` part.

    `float` makes an integer a float64, and leaves anything else as it is. `integer` checks a bound
    of a range. Any other name is that of a dtype.
    """


class Select(Node):
    """Condition, then the two branches. The one not taken adds nothing to any derivative."""


class Maybe(Named):
    """An argument or parameter that may be None, then whether it is given. Only while resolving."""


class Guard(Named):
    """Condition and value: the value, whose gradient passes only `within` or `outside`."""


class Subscript(Node):
    """A block, and a key that may hold computed indices."""


@dataclass(eq=False, slots=True)
class Unpacked(Node):
    """One of the `count` items of a block, as in `a, b, c = p`."""

    index: int
    count: int

    def head(self) -> Hashable:
        return self.index, self.count


class BlockStep(Named):
    """In a formula: a function of the runtime that moves elements within each block of a batch."""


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
    """One result of a call that has several, or one part of a fold or a loop."""

    index: int

    def head(self) -> Hashable:
        return self.index


N = TypeVar("N", bound=Node)
_STATIC = frozenset((Constant, Setting, Operation, Slice, ShapeCall, Query))
_STAGE_INPUTS = frozenset((Load, Reduce, Scan))
_STATIC_OF_STATICS = frozenset((Group, Select, Maybe))
_SOMETIMES_STATIC = frozenset((Local, StepCount, Item, Convert))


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
        is_input = not operands or kind in _STAGE_INPUTS
        self._depths[node] = 1 if is_input else 1 + max(map(self._depths.__getitem__, operands))
        if kind in _STATIC or (kind in _STATIC_OF_STATICS and self._static.issuperset(operands)):
            self._static.add(node)
        elif kind in _SOMETIMES_STATIC and self._holds_python_value(node):
            self._static.add(node)
        return node

    def _holds_python_value(self, node: Node) -> bool:
        if isinstance(node, Item) and isinstance(loop := node.operands[0], Loop):
            node = loop.variables[node.index]
        if isinstance(node, Convert):
            return node.name == "integer" and node.operands[0] in self._static
        return isinstance(node, Local) and node.is_static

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

    def holds(self, node: Node) -> bool:
        return node in self._depths

    def depth(self, node: Node) -> int:
        return self._depths[node]

    def is_static(self, node: Node) -> bool:
        """Whether the node is a Python value and not a tensor."""
        return node in self._static

    def are_static(self, nodes: Iterable[Node]) -> bool:
        return self._static.issuperset(nodes)

    def is_static_choice(self, node: Node) -> bool:
        """Whether it is a choice on settings or shapes, of which only one branch runs."""
        return isinstance(node, Select) and node.operands[0] in self._static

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
    return walk_all((root,), enters) if enters else list(_all_under(root))


@lru_cache(maxsize=16)  # one pass after another walks the same expression
def _all_under(root: Node) -> list[Node]:
    return walk_all((root,))


def walk_until(root: Node, known: Collection[Node]) -> list[Node]:
    """Without the `known` nodes, and what only they need."""
    return walk_all((root,), known=known) if known else walk(root)


def walk_all(
    roots: Iterable[Node],
    enters: Callable[[Node], bool] | None = None,
    inputs: Callable[[Node], Iterable[Node]] = attrgetter("operands"),
    known: Collection[Node] = (),
) -> list[Node]:
    """Each node once, after its inputs. Nodes that `enters` refuses count as leaves."""
    ordered: list[Node] = []
    seen: set[Node] = set()
    path: list[Node] = []
    pending = [iter(roots)]
    while pending:
        for node in pending[-1]:
            if node not in seen and node not in known:
                seen.add(node)
                if node.operands and (enters is None or enters(node)):
                    path.append(node)
                    pending.append(iter(inputs(node)))
                    break
                ordered.append(node)
        else:
            pending.pop()
            if path:
                ordered.append(path.pop())
    return ordered


def is_constant(node: Node, value: object) -> bool:
    """Whether it is just this value: True is not 1 here."""
    return isinstance(node, Constant) and type(node.value) is type(value) and node.value == value


def is_none(node: Node) -> bool:
    return isinstance(node, Constant) and node.value is None


def is_number(node: Node, number: int) -> bool:
    """Whether it is a constant that equals the number, of whichever type."""
    return isinstance(node, Constant) and node.value == number


def symbol_of(node: Node) -> str | None:
    """The operator that it applies, whether to tensors or to Python values."""
    if isinstance(node, Operation):
        return node.operator.symbol
    return node.op.operator if isinstance(node, Call) else None


def has_parts(node: Node) -> bool:
    """Whether it is read only through an Item."""
    return isinstance(node, Loop) or (isinstance(node, Call) and len(node.op.results) > 1)


def parts(node: Node) -> tuple[Node, ...]:
    """The members of a tuple, or the node alone."""
    return node.operands if isinstance(node, Group) else (node,)
