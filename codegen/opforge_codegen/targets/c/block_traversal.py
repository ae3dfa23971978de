"""What the printers of a kernel with core dimensions share, for a CPU and for a GPU.

This turns nodes into statements on elements. A subclass says where an array lies, and how a pass
goes over one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Generic, Protocol, TypeVar

from opforge_codegen.identifiers import Names
from opforge_codegen.ir import blocks, dtypes, graph
from opforge_codegen.ir.blocks import BlockLoop, Pick
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.graph import Node
from opforge_codegen.ir.scalar import Function, Value
from opforge_codegen.targets.c.block_stages import Fold
from opforge_codegen.targets.c.functions import CPrinter
from opforge_codegen.targets.c.nests import Elements, Indices, Integer, plus, times

A = TypeVar("A", bound=Elements)


class Lines(Protocol):
    names: Names

    def line(self, *texts: str) -> None: ...

    def value(self, dtype: DType, code: str, label: str = "t") -> str: ...

    def block(self, heading: str) -> AbstractContextManager[None]: ...


class Traversal(ABC, Generic[A]):
    writer: Lines

    def __init__(self, loop: BlockLoop, printer: CPrinter) -> None:
        self._loop, self._printer = loop, printer
        self._arrays: dict[Node, A] = {}
        self._counts: dict[Node, str] = {}  # of the steps that loops have taken
        self._outside: dict[Node, tuple[BlockLoop, Node]] = {}  # what a loop's step reads there

    @abstractmethod
    def array(self, label: str, dtype: DType, extents: Indices) -> A:
        """A new one."""

    @abstractmethod
    def call(self, function: Function, arguments: Sequence[str], label: str = "t") -> list[str]:
        """The names of its results."""

    @abstractmethod
    def _given(self, node: Node) -> str:
        """The name of a number that Python works out once for a call."""

    @abstractmethod
    def _pass(self, target: A, extents: Indices, body: Callable[[Indices], None]) -> None:
        """Its steps are independent, and write to `target`."""

    @abstractmethod
    def _load(self, array: A, at: Indices, is_valid: str | None = None) -> str:
        """Unless `is_valid` holds, it is any value, and no read is out of bounds."""

    @abstractmethod
    def _put(self, array: A, at: Indices, value: str) -> None: ...

    @abstractmethod
    def _accumulate(self, array: A, terms: Sequence[Node]) -> None: ...

    @abstractmethod
    def _write_fold(self, fold: Fold, tensors: Sequence[Node], results: Sequence[A]) -> None: ...

    def _fresh(self, label: str) -> str:
        return self.writer.names.fresh(self._printer.identifier(label))

    def _uniform(self, node: Node) -> str:
        if not isinstance(node, graph.Constant):
            return self._given(node)
        assert isinstance(node.value, int | float)
        dtype = dtypes.FLOAT64 if isinstance(node.value, float) else dtypes.INT64
        return self._printer.literal(Value("literal", dtype, number=node.value + 0), False)

    def _integer(self, node: Node) -> Integer:
        return self._uniform(node)

    def _extents(self, node: Node) -> Indices:
        extents, shape = self._loop.sizes.extents, self._loop.shapes[node]
        return tuple(n if isinstance(n, int) else self._integer(extents[n]) for n in shape)

    def _picked(self, picks: Sequence[Pick], at: Indices) -> Indices:
        def index(pick: Pick) -> Integer:
            start, offsets = pick.start, self._loop.sizes.offsets
            first = start if isinstance(start, int) else self._integer(offsets[start])
            return first if pick.axis is None else plus(first, times(pick.step, at[pick.axis]))

        return tuple(map(index, picks))

    @contextmanager
    def _within(self, loop: BlockLoop) -> Iterator[None]:
        outer, self._loop = self._loop, loop
        yield
        self._loop = outer

    def _read(self, node: Node, at: Indices, is_valid: str | None = None) -> str:
        """One element. `at` may be for a larger shape that the node broadcasts to."""
        if node in self._counts:
            return self._counts[node]
        if node in self._outside:
            loop, source = self._outside[node]
            with self._within(loop):
                return self._read(source, at, is_valid)
        if node not in self._loop.shapes:
            return self._uniform(node)
        shape = self._loop.shapes[node]
        pairs = zip(shape, at[len(at) - len(shape) :], strict=True)
        at = tuple(0 if length == 1 else index for length, index in pairs)
        if node in self._arrays:
            return self._load(self._arrays[node], at, is_valid)
        return self._compute(node, at, is_valid)

    def _compute(self, node: Node, at: Indices, is_valid: str | None) -> str:
        if isinstance(node, blocks.Arange):
            return f"(int64_t)({at[0]})"
        if isinstance(node, blocks.View):
            return self._read(node.operands[0], self._picked(node.picks, at), is_valid)
        if isinstance(node, blocks.WindowGather):
            place = self._unchecked(node.operands[1:], at, is_valid)
            return self._read(node.operands[0], place, is_valid)
        if isinstance(node, blocks.Gather):
            source, *indices = node.operands
            return self._read(source, *self._checked(indices, self._extents(source), at, is_valid))
        function, leaves = self._loop.pieces[node]
        arguments = [self._read(leaf, at, is_valid) for leaf in leaves]
        return self.call(function, arguments, self._loop.labels.get(node, "t"))[0]

    def _unchecked(self, indices: Sequence[Node], at: Indices, is_valid: str | None) -> Indices:
        read = (self._read(node, at, is_valid) for node in indices)
        return tuple(self.writer.value(dtypes.INT64, code, "index") for code in read)

    def _checked(
        self, indices: Sequence[Node], extents: Indices, at: Indices, is_valid: str | None
    ) -> tuple[Indices, str]:
        """Indices that count from the start, and whether they are all in range."""
        value, found = self.writer.value, []
        tests = [is_valid] if is_valid else []
        for node, extent in zip(indices, extents, strict=True):
            given = self._read(node, at, is_valid)
            found.append(index := value(dtypes.INT64, f"of_wrapped({given}, {extent})", "index"))
            tests.append(f"of_is_within({index}, {extent})")
        is_within = value(dtypes.BOOL, " & ".join(tests) or "true", "is_within")
        return tuple(
            value(dtypes.INT64, f"of_zero_unless({is_within}, {i})", "index") for i in found
        ), is_within

    @contextmanager
    def _writing(self, array: A) -> Iterator[A]:
        """Where to write all of it."""
        yield array

    def _fill(self, array: A, node: Node) -> None:
        if self._arrays.get(node) is array:  # as in a sum that is added to in place
            return
        with self._writing(array) as target:
            self._pass(
                target, array.extents, lambda at: self._put(target, at, self._read(node, at))
            )

    def _store(self, node: Node, output: A | None) -> None:
        loop = self._loop
        if node in loop.folds:
            self._fold(node, output)
            return
        label = loop.labels.get(node, "t")
        array = output or self.array(label, loop.dtypes[node], self._extents(node))
        with self._guarded(node):
            if isinstance(node, blocks.Concat):
                with self._writing(array) as target:
                    self._concatenate(target, node)
            elif isinstance(node, blocks.Accumulate):
                self._accumulate(array, node.operands)
            else:
                self._fill(array, node)
        self._arrays[node] = array

    def _guarded(self, node: Node) -> AbstractContextManager[None]:
        """What a skipped pass leaves in its array goes only to branches that aren't taken."""
        if node not in self._loop.guards:
            return nullcontext()
        return self.writer.block(f"if ({self._all_hold(self._loop.guards[node])})")

    def _all_hold(self, conditions: Sequence[Node]) -> str:
        return " & ".join(self._read(each, ()) for each in conditions)

    def _concatenate(self, array: A, node: blocks.Concat) -> None:
        start: Integer = 0
        for part in node.operands:

            def copy(at: Indices, part: Node = part, start: Integer = start) -> None:
                place = (*at[: node.axis], plus(start, at[node.axis]), *at[node.axis + 1 :])
                self._put(array, place, self._read(part, at))

            self._pass(array, self._extents(part), copy)
            start = plus(start, self._extents(part)[node.axis])

    def _added(self, array: A, at: Indices, value: str) -> str:
        (total,) = self.call(self._loop.additions[array.dtype], [self._load(array, at), value])
        return total

    def _addend(self, term: Node, array: A, at: Indices) -> tuple[str, Indices, str]:
        """Its value, its place, and whether that is in range, unless it always is."""
        values, *indices = term.operands
        value = self._read(values, at)
        if isinstance(term, blocks.Place):
            return value, self._picked(term.picks, at), ""
        if isinstance(term, blocks.WindowScatter):
            return value, self._unchecked(indices, at, None), ""
        return value, *self._checked(indices, array.extents, at, None)

    def _add(self, array: A, term: Node, at: Indices) -> None:
        """One element of a Place or a Scatter."""
        value, place, is_within = self._addend(term, array, at)
        with self.writer.block(is_within and f"if ({is_within})"):
            self._put(array, place, self._added(array, place, value))

    def _fold(self, node: Node, output: A | None) -> None:
        loop, tensors, scalars = self._loop, list(node.operands), []
        items: dict[int, Node] = {0: node}
        if isinstance(node, graph.Call):
            given = dict(zip(node.op.parameters, node.operands, strict=True))
            tensors = [given[parameter] for parameter in node.op.tensors]
            scalars = [self._uniform(given[parameter]) for parameter in node.op.scalars]
            items = self._items_of(node) if len(node.op.results) > 1 else items
        stages, label, extents = loop.folds[node], loop.labels.get(node, "t"), self._extents(node)
        made = (stages.finish or stages.combine).results
        results = [output] if output else [self.array(label, v.dtype, extents) for v in made]

        def read(at: Indices) -> list[str]:
            return [self._read(tensor, at) for tensor in tensors]

        fold = Fold(stages, self._extents(tensors[0]), read, scalars, self.call)
        with self._guarded(node):
            self._write_fold(fold, tensors, results)
        self._arrays |= {item: results[index] for index, item in items.items()}

    def _items_of(self, whole: Node) -> dict[int, Node]:
        items = (node for node in self._loop.shapes if isinstance(node, graph.Item))
        return {item.index: item for item in items if item.operands[0] is whole}
