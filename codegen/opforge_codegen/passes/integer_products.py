"""An op on floats multiplies integers as floats, so that `10 ** -n` and `count ** 4` mean what
they do in Python. And an `int` argument beside a float takes the float's precision."""

from collections.abc import Iterable
from copy import copy
from dataclasses import replace

from opforge_codegen.ir import graph
from opforge_codegen.ir.dtypes import ALL, FLOAT64
from opforge_codegen.ir.graph import Graph, Node
from opforge_codegen.ir.model import Kind, Op, Role

_WHOLE_DTYPES = frozenset(dtype.name for dtype in ALL if not dtype.is_inexact)
_LARGEST_STRIDE = 2**20  # times any count of steps that a loop can take, it is exact


class IntegerProducts:
    """Puts a conversion before each product or power of values that may all be integers, and
    where a value that is made of `int` arguments meets a float."""

    def __init__(self, nodes: Graph, op: Op, variant: str = "real") -> None:
        self._graph = nodes
        counts = any(result.dtype(FLOAT64).category == "int" for result in op.results)
        self._applies = variant not in ("bool", "int")
        self._converts_products = not counts
        # A reduction's have always promoted as int64 does.
        labels = () if op.kind is Kind.REDUCTION else op.tensors
        self._label_names = {p.name for p in labels if p.role is Role.INT}
        self._labels: set[Node] = set()  # whole numbers that are made of such arguments
        self._names = {p.name for p in op.operands if not p.dtype(FLOAT64).is_inexact}
        self._whole: set[Node] = set()
        # Those, and what is made of them and of `astype`'s integers, whose own products wrap.
        self._integers: set[Node] = set()
        self._done: dict[Node, Node] = {}
        self._bodies: dict[Node, IntegerProducts] = {}

    def as_floats(self, root: Node) -> Node:
        if not self._applies:
            return root
        done = self._done
        for node in graph.walk_until(root, done):
            if node not in done:
                operands = [done[operand] for operand in node.operands]
                if isinstance(node, graph.Loop):
                    done[node] = rebuilt = self._loop(node, operands)
                    done[rebuilt] = rebuilt
                    continue
                if self._is_whole_bound(node):
                    done[node] = operands[0]
                    self._whole.add(node)
                    self._integers.add(node)
                    if node.operands[0] in self._labels:
                        self._labels.add(node)
                    continue
                is_whole = self._is_whole(node)
                is_integer = self._is_whole(node, with_casts=True)
                is_label = is_integer and self._is_label(node)
                if is_whole or is_label:
                    is_product = isinstance(node, graph.Call) and node.op.operator in ("*", "**")
                    if is_product and self._converts_products and not _is_stride(node):
                        operands = list(map(self._converted, operands))
                for place in self._labels_beside_floats(node):
                    operands[place] = self._converted(operands[place], "real")
                done[node] = rebuilt = self._graph.rebuild(node, operands)
                done[rebuilt] = rebuilt
                if is_whole:
                    self._whole |= {node, rebuilt}
                if is_integer:
                    self._integers |= {node, rebuilt}
                if is_label:
                    self._labels |= {node, rebuilt}
        return done[root]

    def carry_over(self, parts: Iterable[Node], stand_ins: Iterable[Node]) -> None:
        """A fold's later stages see the parts of its state under other names."""
        for part, stand_in in zip(parts, stand_ins, strict=True):
            self._done[stand_in] = stand_in
            for known in (self._whole, self._integers, self._labels):
                if part in known:
                    known.add(stand_in)

    def within(
        self, whole: Iterable[Node], labels: Iterable[Node] = (), cast: Iterable[Node] = ()
    ) -> "IntegerProducts":
        """For a loop's body, of whose variables these are integers."""
        inner = copy(self)
        inner._whole, inner._labels, inner._bodies = set(whole), set(labels), {}
        inner._integers = inner._whole.union(cast)
        inner._done = {variable: variable for variable in inner._integers}
        inner._names = inner._label_names = set()
        return inner

    def _loop(self, loop: graph.Loop, operands: list[Node]) -> Node:
        """The integers that a loop counts or carries are like Python's beside a float."""
        pairs = list(zip(loop.variables, loop.operands, strict=True))
        whole = {variable for variable, start in pairs if start in self._whole}
        integers = {variable for variable, start in pairs if start in self._integers}
        labels = {variable for variable, value in pairs if value in self._labels}
        labels |= {v for v, value in pairs if type(getattr(value, "value", None)) is int}
        while True:
            inner = self.within({loop.count, *whole}, {loop.count, *labels & whole}, integers)
            body, undo = (tuple(map(inner.as_floats, each)) for each in (loop.body, loop.undo))
            following = list(zip(loop.variables, loop.roots, strict=False))
            lost = whole & {v for v, value in following if value not in inner._whole}
            floats = integers & {v for v, value in following if value not in inner._integers}
            if not (lost or floats):
                break
            whole, integers = whole - lost, integers - floats
        rebuilt = self._graph.add(replace(loop, operands=tuple(operands), body=body, undo=undo))
        self._bodies[loop] = self._bodies[rebuilt] = inner
        if loop in self._graph.labels:
            self._graph.labels.setdefault(rebuilt, self._graph.labels[loop])
        return rebuilt

    def _is_whole_bound(self, node: Node) -> bool:
        """It needs no further check, and may be a float by now."""
        is_bound = isinstance(node, graph.Convert) and node.name == "integer"
        return is_bound and node.operands[0] in self._whole and not self._graph.is_static(node)

    def _is_label(self, node: Node) -> bool:
        if isinstance(node, graph.Item) and isinstance(loop := node.operands[0], graph.Loop):
            return loop.variables[node.index] in self._bodies[loop]._labels
        if isinstance(node, graph.Variable):
            return node.name in self._label_names
        if _is_cast(node):
            return False
        is_test = isinstance(node, graph.Call) and node.op.results[0].rule == "bool"
        return not is_test and not self._labels.isdisjoint(node.operands)

    def _labels_beside_floats(self, node: Node) -> list[int]:
        """Their places among the operands."""
        if self._labels.isdisjoint(node.operands):
            return []
        places: Iterable[int] = ()
        if isinstance(node, graph.Call):
            places = [i for i, p in enumerate(node.op.parameters) if p.carries_gradient]
        elif isinstance(node, graph.Select | graph.Primitive):
            places = range(isinstance(node, graph.Select), len(node.operands))
        if all(node.operands[place] in self._integers for place in places):
            return []
        return [place for place in places if node.operands[place] in self._labels]

    def _converted(self, node: Node, name: str = "float") -> Node:
        if self._graph.is_static(node):
            return node
        return self._graph.add(graph.Convert(node.where, (node,), name))

    def _is_whole(self, node: Node, with_casts: bool = False) -> bool:
        """Whether it is made of integers and conditions alone."""
        operands = node.operands
        match node:
            case graph.Call(op=op):
                if len(op.results) == 1 and op.results[0].rule in _WHOLE_DTYPES:
                    return True
            case graph.Constant(value=value):
                return isinstance(value, int)
            case graph.Variable(name=name):
                return name in self._names
            case graph.Item(index=index, operands=[graph.Call(op=op)]):
                if op.results[index].rule in _WHOLE_DTYPES:
                    return True
            case graph.Item(index=index, operands=[graph.Loop() as loop]):
                return loop.variables[index] in self._bodies[loop]._known(with_casts)
            case graph.Convert(name="integer"):
                return True
            case graph.Select():
                operands = operands[1:]
            case graph.Limit() | graph.Convert():
                return with_casts and _is_cast(node)
            case graph.Index() | graph.Extent() | graph.Static() | graph.Query() | graph.Setting():
                return True
        return bool(operands) and self._known(with_casts).issuperset(operands)

    def _known(self, with_casts: bool) -> set[Node]:
        return self._integers if with_casts else self._whole


def _is_cast(node: Node) -> bool:
    return isinstance(node, graph.Convert) and node.name in _WHOLE_DTYPES


def _is_stride(product: Node) -> bool:
    """Whether it is a loop's count times a small constant, which can stay an integer."""
    match sorted(product.operands, key=lambda node: isinstance(node, graph.Constant)):
        case [graph.StepCount(), graph.Constant(value=int(factor))]:
            is_power = isinstance(product, graph.Call) and product.op.operator == "**"
            return abs(factor) <= _LARGEST_STRIDE and not is_power
    return False
