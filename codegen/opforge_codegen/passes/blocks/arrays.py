"""Making the nodes of a block, and knowing each one's shape and dtype."""

from collections.abc import Mapping, Sequence

from opforge_codegen.diagnostics import Location, SpecError
from opforge_codegen.ir import blocks, dtypes, graph, lengths
from opforge_codegen.ir.blocks import Pick, View
from opforge_codegen.ir.dtypes import DType, Rank
from opforge_codegen.ir.graph import Call, Constant, Convert, Item, Node
from opforge_codegen.ir.lengths import Shape, Size
from opforge_codegen.ir.model import Kind
from opforge_codegen.ir.scalar import Value
from opforge_codegen.passes.blocks.dimensions import Dimensions
from opforge_codegen.passes.blocks.overflow import in_float64, may_leave_int64
from opforge_codegen.passes.library import Scope
from opforge_codegen.passes.lowering import Builder, Operand, rank_of


def is_fold(node: Node) -> bool:
    return isinstance(node, Call) and node.op.kind in (Kind.REDUCTION, Kind.SCAN)


def fold_axes(call: Call) -> tuple[int, ...]:
    axes = call.operands[call.op.positions["axis"]]
    assert isinstance(axes, Constant) and isinstance(axes.value, tuple | int)
    return axes.value if isinstance(axes.value, tuple) else (axes.value,)


def tensor_operands(call: Call) -> list[Node]:
    return [call.operands[call.op.positions[parameter.name]] for parameter in call.op.tensors]


def acts_on_each_element(node: Node) -> bool:
    if isinstance(node, Item):
        return acts_on_each_element(node.operands[0])
    if isinstance(node, Call):
        return node.op.kind is Kind.ELEMENTWISE
    on_blocks = isinstance(node, blocks.Shaped | blocks.Inlined | blocks.Repeat)
    return not on_blocks and not isinstance(node, graph.Variable | graph.Group)


class _TypeChecker(Builder):
    """Whatever isn't elementwise work counts as a parameter of its dtype."""

    arrays: "Arrays"

    def _lower(self, node: Node) -> Operand:
        if dtype := self.arrays.own_dtype(node):
            return Value("parameter", dtype)
        is_number = isinstance(node, Constant) and isinstance(node.value, int | float | complex)
        if self.arrays.graph.is_static(node) and not is_number:
            return 0  # a fold's setting
        return super()._lower(node)


class Arrays:
    """For one dtype that the op computes in."""

    def __init__(self, scope: Scope, dimensions: Dimensions, dtype: DType) -> None:
        op = scope.op
        assert op.core
        self.scope = scope
        self.graph = scope.graph
        self.dimensions = dimensions
        self.working = dtype
        self.precision = dtype.real if dtype.is_inexact else dtypes.FLOAT64
        counts = any(result.dtype(dtype).category == "int" for result in op.results)
        self.gives_only_floats = dtype.is_inexact and not counts
        self.types = scope.builder_of(_TypeChecker, dtype, ())
        self.types.arrays = self
        self.in_range: set[tuple[Node, Size]] = set()  # indices that are known to be, of a length
        self.undefined: set[Node] = set()  # the choices that mark a stuck loop's integers
        self._shapes: dict[Node, Shape] = {}
        for variable, parameter, names in zip(
            scope.operands, op.tensors, op.core.arguments, strict=True
        ):
            self.declare(variable, self.core_shape(names), parameter.dtype(dtype).working)
        for variables in (scope.grads, scope.results):
            for variable, result, names in zip(variables, op.results, op.core.results, strict=True):
                self.declare(variable, self.core_shape(names), result.dtype(dtype).working)

    def core_shape(self, names: Sequence[str | int]) -> Shape:
        return tuple(map(self.dimensions.of_name, names))

    def declare(self, variable: graph.Variable, shape: Shape, dtype: DType) -> None:
        self._shapes[variable] = shape
        self.types.parameter(variable, dtype)

    def shape(self, root: Node) -> Shape:
        known = self._shapes
        for node in () if root in known else graph.walk_until(root, known):
            if node not in known:
                known[node] = self._shape(node)
        return known[root]

    def _shape(self, node: Node) -> Shape:
        if isinstance(node, blocks.Shaped):
            return node.shape
        if isinstance(node, blocks.Inlined):
            return self.shape(node.operands[1])
        if isinstance(node, Item) and isinstance(loop := node.operands[0], blocks.Repeat):
            return loop.shapes[node.index]
        is_tuple = isinstance(node, graph.Group | blocks.Repeat)
        if is_tuple or (isinstance(node, Call) and node.op.kind is Kind.FUSED):
            return ()
        shape = self.common_shape(node.operands, node.where)
        if isinstance(node, Call) and node.op.kind is Kind.REDUCTION:
            return tuple(1 if axis in fold_axes(node) else n for axis, n in enumerate(shape))
        return shape

    def common_shape(self, nodes: Sequence[Node], where: Location) -> Shape:
        shapes = list(map(self.shape, nodes))
        if (found := lengths.broadcast(shapes)) is None:
            listed = " and ".join(dict.fromkeys(str(shape) for shape in shapes if shape))
            raise SpecError(
                where,
                f"the shapes {listed} don't broadcast; if their lengths are equal, say so under "
                "'requires'",
            )
        return found

    def own_dtype(self, node: Node) -> DType | None:
        """Of a node that lowering doesn't know."""
        if self.graph.is_static(node):
            rank = None if isinstance(node, Constant) else self.dimensions.rank(node)
            return None if rank is None else (dtypes.BOOL, dtypes.INT64, self.precision)[rank]
        if isinstance(node, blocks.Arange):
            return dtypes.INT64
        if isinstance(node, blocks.Shaped):
            return self.dtype(node.operands[0])
        if isinstance(node, blocks.Inlined):
            return self.dtype(node.operands[1])
        call, index = (node.operands[0], node.index) if isinstance(node, Item) else (node, 0)
        if isinstance(call, blocks.Repeat):
            return self.dtype(call.operands[index])
        if isinstance(call, Call) and call.op.kind is not Kind.ELEMENTWISE:
            return call.op.results[index].dtype(self.compute_dtype(call)).working
        return None

    def compute_dtype(self, call: Call, operands: Mapping[str, Node] | None = None) -> DType:
        """The dtype that a called op computes in. Integers that become floats take the op's."""
        op = call.op
        given = operands or dict(zip(op.positions, call.operands, strict=True))
        shared = [given[p.name] for p in op.tensors if p.carries_gradient]
        promoted = self.common_dtype([n for each in shared for n in graph.parts(each)])
        if (compute := op.compute_dtype(promoted)) is None:
            accepted = ", ".join(map(str, op.accepted_dtypes))
            raise SpecError(call.where, f"{op.name} takes {accepted}, not {promoted}")
        becomes_float = compute.is_inexact and not promoted.is_inexact
        return self.precision if becomes_float and self.precision in op.dtypes else compute.working

    def common_dtype(self, nodes: Sequence[Node]) -> DType:
        """An integer beside a float takes the float's precision."""
        values = [self.types.lower(node) for node in nodes if not graph.is_none(node)]
        floats = [value for value in values if rank_of(value) >= Rank.REAL]
        if not floats and not any(isinstance(value, Value) for value in values):
            return dtypes.INT64 if any(map(rank_of, values)) else dtypes.BOOL
        return self.types.common_dtype(floats or values)

    def dtype(self, node: Node) -> DType:
        return self.common_dtype([node])

    def rank(self, node: Node) -> int:
        return rank_of(self.types.lower(node))

    def cast(self, node: Node, dtype: DType) -> Node:
        """Also of a Python number, which then has a dtype of its own."""
        if not self.graph.is_static(node) and self.dtype(node) is dtype:
            return node
        if (
            dtype.is_inexact
            and self.rank(node) == Rank.INT
            and may_leave_int64(node, self.undefined)
        ):
            return self.cast(in_float64(self.scope, node, self.undefined), dtype)
        names = {self.precision: "real", self.precision.complex: "complex"}
        return self.graph.add(Convert(node.where, (node,), names.get(dtype, dtype.name)))

    def typed(self, node: Node) -> Node:
        return self.cast(node, self.dtype(node))

    def view(self, node: Node, shape: Shape, picks: Sequence[Pick]) -> Node:
        node = self.typed(node)
        if isinstance(node, View):
            picks = [_through(inner, picks) for inner in node.picks]
            node = node.operands[0]
        source = self.shape(node)
        picks = tuple(
            Pick(None, pick.start) if pick.axis is None or shape[pick.axis] == 1 else pick
            for pick in picks
        )
        if source == shape and all(
            pick == Pick(axis) or (source[axis] == 1 and pick == Pick(None))
            for axis, pick in enumerate(picks)
        ):
            return node
        return self.graph.add(View(node.where, (node,), shape, picks))

    def broadcast(self, node: Node, shape: Shape) -> Node:
        source = self.shape(node)
        first = len(shape) - len(source)
        picks = [Pick(None if n == 1 else first + axis) for axis, n in enumerate(source)]
        return self.view(node, shape, picks)

    def reshaped(self, node: Node, shape: Shape) -> Node | None:
        """None unless only axes of length 1 come or go."""
        source = self.shape(node)
        if [n for n in source if n != 1] != [n for n in shape if n != 1]:
            return None
        axes = (axis for axis, n in enumerate(shape) if n != 1)
        return self.view(node, shape, [Pick(None if n == 1 else next(axes)) for n in source])

    def summed_to(self, node: Node, domain: Shape, shape: Shape) -> Node:
        """The adjoint of broadcasting from `shape` to `domain`."""
        kept, node = lengths.padded(shape, len(domain)), self.broadcast(node, domain)
        if kept != domain:
            node = self.graph.add(blocks.Total(node.where, (node,), kept))
        found = self.reshaped(node, shape)
        assert found
        return found


def _through(inner: Pick, outer: Sequence[Pick]) -> Pick:
    """A pick of a view's source, for a view of that view."""
    if inner.axis is None:
        return inner
    axis, start, step = outer[inner.axis]
    return Pick(axis, inner.start + inner.step * start, inner.step * step)
