"""Arguments and parameters that may be None, in an op with loops.

Each has a hidden bool parameter that says whether it is given, and is 0 if not. So there is one
loop however many there are. While a text is resolved such a name is a Maybe, which `is None` can
test. It is then checked that none is read where it may be None, and they are taken out again.
"""

from collections.abc import Mapping, Sequence
from itertools import product

from opforge_codegen.diagnostics import SpecError
from opforge_codegen.ir import graph, loops
from opforge_codegen.ir.graph import Constant, Graph, Maybe, Node, Select
from opforge_codegen.ir.model import Op, Text

_LOGIC = ("not", "and", "or", "==", "!=", "&", "|", "^")


def with_maybes(nodes: Graph, op: Op, variables: Mapping[str, Node]) -> dict[str, Node]:
    """The variables as the op's texts see them."""
    seen = dict(variables)
    for name, flag in op.flags.items():
        if (is_given := seen.pop(flag.name, None)) and name in seen:
            seen[name] = nodes.add(Maybe(op.where, (seen[name], is_given), name))
    return seen


def without_maybes(nodes: Graph, root: Node) -> Node:
    values: dict[Node, Node] = {n: n.operands[0] for n in graph.walk(root) if isinstance(n, Maybe)}
    return loops.substituted(nodes, [root], values)[0]


def check_reads(nodes: Graph, op: Op, text: Text, root: Node, assumed: Sequence[Node]) -> None:
    """In each way of leaving some out that the `assumed` conditions allow.

    An argument's own gradient is never asked for if it is None.
    """
    own = [name for name, formula in op.backward.formulas.items() if formula is text]
    for choice in product((True, False), repeat=len(op.flags)):
        given = dict(zip(op.flags, choice, strict=True))
        case = _Case(nodes, op, given)
        is_possible = all(case.truth(condition) is not False for condition in assumed)
        if is_possible and all(given.get(name, True) for name in own):
            case.check(root, text)


class _Case:
    """A call in which it is known which are given."""

    def __init__(self, nodes: Graph, op: Op, given: Mapping[str, bool]) -> None:
        self._graph = nodes
        self._given = given
        self._flags = {op.flags[name].name: is_given for name, is_given in given.items()}
        self._truths: dict[Node, bool | None] = {}

    def check(self, root: Node, text: Text) -> None:
        readers = graph.walk_all([root], inputs=self._read_by)
        reads = [(reader.where, each) for reader in readers for each in self._read_by(reader)]
        for where, node in [(text.where, root), *reads]:
            if isinstance(node, Maybe) and not self._given[node.name]:
                raise SpecError(
                    where,
                    f"'{node.name}' may be None here; test it first, as in "
                    f"'... if {node.name} is not None else ...'",
                )

    def _read_by(self, node: Node) -> Sequence[Node]:
        if isinstance(node, graph.Loop):
            loop = loops.opened(self._graph, node)
            return loop.operands + loop.roots
        if isinstance(node, graph.Query) and isinstance(node.operands[0], Maybe):
            return ()  # what stands in for it has a shape
        if isinstance(node, Select) and (holds := self.truth(node.operands[0])) is not None:
            return node.operands[0], node.operands[1 if holds else 2]
        if (symbol := graph.symbol_of(node)) in ("and", "or"):
            if self.truth(node.operands[0]) is (symbol == "or"):
                return node.operands[:1]
        return node.operands

    def truth(self, node: Node) -> bool | None:
        """None if that turns on more than which are given."""
        if node not in self._truths:
            self._truths[node] = self._truth(node)
        return self._truths[node]

    def _truth(self, node: Node) -> bool | None:
        if isinstance(node, Constant):
            return node.value if isinstance(node.value, bool) else None
        if isinstance(node, graph.Variable | graph.Setting):
            return self._flags.get(node.name)
        if isinstance(node, Select):
            holds, then, otherwise = map(self.truth, node.operands)
            if holds is None:
                return then if then is otherwise else None
            return then if holds else otherwise
        if (symbol := graph.symbol_of(node)) not in _LOGIC:
            return None
        truths = list(map(self.truth, node.operands))
        if symbol in ("and", "&", "or", "|") and (decisive := symbol in ("or", "|")) in truths:
            return decisive
        if None in truths:
            return None
        if symbol in ("==", "!=", "^"):
            return (truths[0] is truths[1]) is (symbol == "==")
        return not truths[0] if symbol == "not" else truths[0]
