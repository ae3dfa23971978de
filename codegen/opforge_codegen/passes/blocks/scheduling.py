"""Which values of a block get a pass of their own, and the typed functions that passes call.

Folds and joins are kept in the block's scratch memory, and so is costly work that is needed
twice. Everything else is computed where it is read.
"""

from collections.abc import Iterable, Mapping, Sequence

from opforge_codegen.identifiers import Names
from opforge_codegen.ir import blocks, dtypes, graph
from opforge_codegen.ir.blocks import BlockLoop, FoldStages, Piece
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.graph import Call, Constant, Item, Node
from opforge_codegen.ir.lengths import Size
from opforge_codegen.ir.model import Kind
from opforge_codegen.ir.operators import BY_SYMBOL
from opforge_codegen.ir.scalar import Function
from opforge_codegen.passes.blocks.arrays import Arrays, acts_on_each_element, fold_axes, is_fold
from opforge_codegen.passes.blocks.guards import guards_of
from opforge_codegen.passes.lowering import Builder
from opforge_codegen.passes.planning.folds import stages_of

_MOST_RECOMPUTED = 8  # operations
_ASSEMBLED = (blocks.Concat, blocks.Accumulate, blocks.Total, blocks.Repeat)


def without_inlined(arrays: Arrays, roots: Sequence[Node]) -> list[Node]:
    """With the kernel's value in place of each call that was kept for its backward."""
    return replaced(arrays, roots, {})


def replaced(arrays: Arrays, roots: Sequence[Node], stand_ins: Mapping[Node, Node]) -> list[Node]:
    done = dict(stand_ins)
    for node in graph.walk_all(roots, lambda node: node not in stand_ins):
        if node not in done:
            operands = [done[operand] for operand in node.operands]
            is_inlined = isinstance(node, blocks.Inlined)
            done[node] = operands[1] if is_inlined else arrays.graph.rebuild(node, operands)
    return [done[root] for root in roots]


def schedule(
    arrays: Arrays,
    name: str,
    inputs: Mapping[Node, str],
    outputs: Sequence[tuple[Node, str]],
    failure: Node | None = None,
    may_be_summed: bool = False,
) -> BlockLoop:
    roots = [node for node, _ in outputs] + ([failure] if failure else [])
    scheduler = _Scheduler(arrays, name, roots)
    return BlockLoop(
        f"{name}_{arrays.working.suffix}",
        inputs,
        tuple(outputs),
        failure,
        may_be_summed,
        tuple(node for node in scheduler.nodes if node in scheduler.stored),
        scheduler.guards,
        scheduler.pieces,
        scheduler.folds,
        scheduler.additions,
        {node: arrays.shape(node) for node in (*inputs, *scheduler.values)},
        {node: arrays.dtype(node) for node in (*inputs, *scheduler.values)},
        arrays.graph.labels,
        scheduler.sizes(inputs),
    )


class _Scheduler:
    def __init__(self, arrays: Arrays, name: str, roots: Sequence[Node]) -> None:
        self._arrays = arrays
        self._is_static = arrays.graph.is_static
        self._name = name
        self.nodes = graph.walk_all(roots, lambda node: not self._is_static(node))
        self.values = [node for node in self.nodes if not self._is_static(node)]
        self._invariant: set[Node] = set()
        self._costs: dict[Node, int] = {}
        for node in self.nodes:
            self._measure(node)
        self.stored = self._choose_stored(roots)
        self.guards = self._guards(roots)

        self.pieces: dict[Node, Piece] = {}
        read = [o for n in self.values if not acts_on_each_element(n) for o in n.operands]
        needed = {*read, *roots, *self.stored}
        for node in self.values:
            if node in needed and acts_on_each_element(node):
                self.pieces[node] = self._piece(node)
        self.additions: dict[DType, Function] = {}
        self.folds = {node: stages for node in self.values if (stages := self._stages(node))}
        for node in (*roots, *self.values):
            if isinstance(node, blocks.Accumulate) or node in roots:
                self._addition(arrays.dtype(node))

    def _measure(self, node: Node) -> None:
        """The operations that it takes to compute one element again."""
        if self._is_static(node) or (
            acts_on_each_element(node) and self._invariant.issuperset(node.operands)
        ):
            self._invariant.add(node)
        self._costs[node] = 0
        is_pulled = acts_on_each_element(node) or isinstance(node, blocks.View | blocks.Gather)
        if is_pulled and not self._is_static(node):
            shape = self._arrays.shape(node)
            inner = (
                self._costs[operand]
                for operand in node.operands
                if not acts_on_each_element(node) or self._arrays.shape(operand) == shape
            )
            self._costs[node] = self._own_cost(node) + sum(inner)

    def _guards(self, roots: Sequence[Node]) -> dict[Node, tuple[Node, ...]]:
        """Small values alone are cheaper to compute than to skip. A loop has a gate of its own.

        An index that isn't checked is never skipped, since it would then be any number.
        """
        safe = (n for n in self.values if isinstance(n, blocks.SafeGather | blocks.WindowScatter))
        unchecked = set(graph.walk_all(index for node in safe for index in node.operands[1:]))
        found = {
            node: guard
            for node, guard in guards_of(roots).items()
            if guard and node in self.stored and not isinstance(node, blocks.Repeat)
            if node not in unchecked
        }
        paying = {guard for node, guard in found.items() if self._takes_a_pass(node)}
        return {node: guard for node, guard in found.items() if guard in paying}

    def _takes_a_pass(self, node: Node) -> bool:
        elements = node.operands if is_fold(node) or isinstance(node, blocks.Total) else (node,)
        return not all(blocks.fixed_size(self._arrays.shape(each)) for each in elements)

    def _callee(self, node: Node) -> Function | None:
        if not isinstance(node, Call) or node.op.kind is not Kind.ELEMENTWISE:
            return None
        library = self._arrays.scope.library
        return library.kernel(node.op, *self._arrays.types.plan_call(node), node.where)

    def _own_cost(self, node: Node) -> int:
        if callee := self._callee(node):
            return _MOST_RECOMPUTED + 1 if callee.is_costly else callee.size
        if isinstance(node, blocks.View | graph.Convert | graph.Limit | Item):
            return 0
        return 1 if isinstance(node, graph.Select | blocks.Gather) else _MOST_RECOMPUTED + 1

    def _choose_stored(self, roots: Sequence[Node]) -> set[Node]:
        arrays, stored = self._arrays, set()
        readers: dict[Node, set[object]] = {node: set() for node in self.nodes}  # their passes
        repeated: set[Node] = set()  # each element is read many times
        for number, root in enumerate(roots):
            readers[root].add(number)
        for node in reversed(self.values):
            is_tuple = graph.has_parts(node)
            if is_fold(node) or isinstance(node, _ASSEMBLED):
                stored.add(node)
            elif self._costs[node] and not is_tuple and not isinstance(node, blocks.View):
                is_shared = len(readers[node]) > 1 and self._costs[node] > _MOST_RECOMPUTED
                callee = self._callee(node)
                is_rare = callee and callee.has_rare_inputs and node not in self._invariant
                is_gathered = all(
                    isinstance(each, blocks.Gather) and not _gathers_windows(arrays, each)
                    for each in readers[node]
                )
                if not is_gathered and (is_shared or is_rare or node in repeated):
                    stored.add(node)
            own: set[object] = {node} if node in stored else readers[node]
            if len(own) > 2:  # only whether there are several matters
                own = {(node, 0), (node, 1)}
            for place, operand in enumerate(node.operands):
                if self._is_static(operand):
                    continue
                if isinstance(node, blocks.Rarely):
                    readers[operand] |= own
                    is_repeated = True  # by the guards
                elif isinstance(node, blocks.View):
                    readers[operand] |= {(each, node) for each in own}
                    spread = set(range(len(node.shape))) - {pick.axis for pick in node.picks}
                    is_repeated = any(node.shape[axis] != 1 for axis in spread)
                elif acts_on_each_element(node):
                    readers[operand] |= own
                    is_repeated = _size(arrays, operand) != _size(arrays, node)
                else:
                    is_source = isinstance(node, blocks.Gather) and place == 0
                    readers[operand] |= {node} if is_source else {(each, place) for each in own}
                    is_repeated = isinstance(node, blocks.Repeat) and place >= len(node.roots)
                    is_repeated |= is_source and _gathers_windows(arrays, node)
                if is_repeated or (node in repeated and node not in stored):
                    repeated.add(operand)
        return stored

    def _piece(self, root: Node) -> Piece:
        arrays = self._arrays

        def is_inner(node: Node) -> bool:
            if self._is_static(node) or not acts_on_each_element(node):
                return False
            # What is made of parameters alone is rounded only once, at the end.
            return node is root or node not in self.stored or root in self._invariant

        reached = graph.walk(root, is_inner)
        leaves = tuple(n for n in reached if not is_inner(n) and not isinstance(n, Constant))
        uniforms, names = list(filter(self._is_static, leaves)), Names()
        builder = arrays.scope.builder_of(Builder, arrays.working, uniforms)
        parameters = [
            builder.parameter(leaf, arrays.dtype(leaf), names.fresh(self._label(leaf)))
            for leaf in leaves
        ]
        result = builder.lower_as(root, arrays.dtype(root), "this", root.where)
        label = arrays.graph.labels.get(root, str(len(self.pieces) + 1))
        name = f"{self._name}_{label}_{arrays.working.suffix}"
        return Piece(builder.finish(name, parameters, [result], root.where), leaves)

    def _label(self, node: Node) -> str:
        while isinstance(node, blocks.View) and node not in self._arrays.graph.labels:
            node = node.operands[0]
        default = node.name if isinstance(node, graph.Variable | graph.Setting) else "t"
        return self._arrays.graph.labels.get(node, default)

    def _addition(self, dtype: DType) -> Function:
        if dtype not in self.additions:
            scope = self._arrays.scope
            symbol = "or" if dtype is dtypes.BOOL else "+"
            op = scope.library.namespace.for_operator(BY_SYMBOL[symbol, 2], scope.op.where)
            self.additions[dtype] = scope.library.kernel(op, dtype, dtype.category, scope.op.where)
        return self.additions[dtype]

    def _stages(self, node: Node) -> FoldStages | None:
        arrays = self._arrays
        if isinstance(node, blocks.Total):
            source = arrays.shape(node.operands[0])
            axes = tuple(axis for axis, n in enumerate(source) if n != node.shape[axis])
            addition = self._addition(arrays.dtype(node))
            return FoldStages(None, addition, None, None, axes, False, self._reads_windows(node))
        if not isinstance(node, Call) or not is_fold(node):
            return None
        callee = arrays.scope.library.scope(node.op)
        element, combine, finish, start = stages_of(callee, arrays.compute_dtype(node))
        assert combine
        is_scan, is_over_windows = node.op.kind is Kind.SCAN, self._reads_windows(node)
        return FoldStages(
            element, combine, finish, start, fold_axes(node), is_scan, is_over_windows
        )

    def _reads_windows(self, fold: Node) -> bool:
        read = graph.walk_all(fold.operands, lambda node: node not in self.stored)
        return any(_gathers_windows(self._arrays, node) for node in read)

    def sizes(self, inputs: Iterable[Node]) -> blocks.Sizes:
        """Python works out each length and offset, and each other value that is read."""
        dimensions = self._arrays.dimensions
        extents, offsets = dict[Size, Node](), dict[Size, Node]()
        for node in (*inputs, *self.values):
            extents |= {size: dimensions.extent(size) for size in self._arrays.shape(node)}
            if isinstance(node, blocks.View | blocks.Place):
                offsets |= {pick.start: dimensions.node(pick.start) for pick in node.picks}
        read = [leaf for piece in self.pieces.values() for leaf in piece.leaves]
        for call in (node for node in self.folds if isinstance(node, Call)):
            read += [call.operands[call.op.positions[p.name]] for p in call.op.scalars]
        statics = filter(self._is_static, [*extents.values(), *offsets.values(), *read])
        places = {
            each: dimensions.place(each) for each in statics if not isinstance(each, Constant)
        }
        return blocks.Sizes(extents, offsets, places)


def _gathers_windows(arrays: Arrays, node: Node) -> bool:
    """Whether it gathers windows: it has more axes than its source, and may repeat elements."""
    if not isinstance(node, blocks.SafeGather):
        return False
    return len(node.shape) > len(arrays.shape(node.operands[0]))


def _size(arrays: Arrays, node: Node) -> tuple[object, ...]:
    return tuple(length for length in arrays.shape(node) if length != 1)
