"""The second C loop of a kernel with core dimensions, for blocks too short to fill a vector, and
for those that lie interleaved already.

It takes OF_BLOCK_LANES blocks at once. Every array has them as its innermost axis, and every
statement stands in a loop over them. Folds keep their order, so both loops give the same bits.
"""

from collections.abc import Callable, Mapping, Sequence

from opforge_codegen.ir import blocks
from opforge_codegen.ir.blocks import BlockLoop
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.graph import Node
from opforge_codegen.ir.scalar import Function
from opforge_codegen.targets.c.block_folds import FoldPass
from opforge_codegen.targets.c.blocks import BlockPrinter
from opforge_codegen.targets.c.nests import (
    Array,
    Indices,
    Integer,
    Writer,
    count_of,
    is_unrolled,
    plus,
    times,
)

_LANES = "OF_BLOCK_LANES"


def runs_in_lanes(loop: BlockLoop) -> bool:
    """Blocks take different steps of a loop, and a fold over several axes has another order."""
    for node, stages in loop.folds.items():
        shape = next(loop.shapes[each] for each in node.operands if each in loop.shapes)
        along = tuple(shape[axis] for axis in stages.axes if shape[axis] != 1)
        if len(along) > 1 and not blocks.fixed_size(along):
            return False
    return not loop.steps


class _LaneArray(Array):
    @property
    def stored_extents(self) -> Indices:
        return (*self.extents, _LANES)

    def pointer(self, indices: Indices) -> str:
        return str(plus(self.name, times(super()._offset(indices), _LANES)))

    def _offset(self, indices: Indices, is_valid: str | None = None) -> Integer:
        return plus(times(super()._offset(indices, is_valid), _LANES), "lane")


class _LaneWriter(Writer):
    _is_in_lanes = False

    def _vectorised(self, index: str, count: Integer, is_repeatable: bool) -> str:
        return "OF_FOR_LANES_AHEAD" if self.is_costly else "OF_FOR_LANES"

    def each(
        self,
        extents: Indices,
        body: Callable[[Indices], None],
        *,
        is_parallel: bool = True,
        is_repeatable: bool = True,
    ) -> None:
        if self._is_in_lanes:
            super().each(extents, body)
            return
        inner = extents if is_unrolled(extents) else ()

        def lanes(at: Indices) -> None:
            self._is_in_lanes = True
            self.vector_loop(
                "lane",
                _LANES,
                lambda: self.each(inner, lambda rest: body(at + rest)),
                is_repeatable,
            )
            self._is_in_lanes = False

        self.outer(extents[: len(extents) - len(inner)], lanes)


class _LaneFoldPass(FoldPass):
    _block: "LanePrinter"

    def _reduce(self, kept: Indices) -> None:
        writer, length, (name, tree, parts) = self._writer, count_of(self._fold.along), self._tree()
        along = tuple(0 if n == 1 else "descent.index" for n in self._fold.along)
        if not self._block.is_never_empty(length):
            writer.once(lambda: self._put(parts, ("lane",), self._fold.start()))

        def put(_: Indices) -> None:
            self._put(parts, ("descent.top + lane",), self._fold.element(kept, along))

        if self._source:
            first = self._source.pointer(self._fold.at(kept, (0,) * len(along)))
            writer.line(f"fold_lanes_{name}(&{tree}, {first}, {length});")
        else:
            with writer.block(f"OF_FOLD_IN_LANES({name}, {tree}, {length})"):
                writer.each((), put)
        writer.once(lambda: self._finish(kept, [part.load(("lane",)) for part in parts]))


class LanePrinter(BlockPrinter):
    writer_type, fold_type, has_numbers = _LaneWriter, _LaneFoldPass, False

    def __init__(self, loop: BlockLoop, function_names: Mapping[Function, str]) -> None:
        super().__init__(loop, function_names)
        self._needed: dict[tuple[Node, ...], str] = {}  # by a guard's conditions

    def _can_share_passes(self) -> bool:
        return False

    def is_never_empty(self, length: Integer) -> bool:
        """A call with an empty operand takes the other loop."""
        return any(length in self._extents(node) for node in self._loop.inputs)

    def _all_hold(self, conditions: Sequence[Node]) -> str:
        """In any lane."""
        writer, key, in_lane = self.writer, tuple(conditions), super()._all_hold
        if key not in self._needed:
            name = self._needed[key] = self._fresh("needed")
            writer.line(f"uint32_t {name} = 0;")
            writer.once(lambda: writer.line(f"{name} |= of_select_u32({in_lane(key)}, 1, 0);"))
        return self._needed[key]

    def _each_row(self, index: str, count: str, body: Sequence[str], has_rare: bool) -> None:
        self.writer.line(*body)

    def _operand(self, number: int, node: Node, label: str, is_output: bool) -> Array:
        name = self._declare_operand(number, node, label, is_output)
        return _LaneArray(name, self._loop.dtypes[node], self._extents(node))

    def array(self, label: str, dtype: DType, extents: Indices) -> Array:
        array = _LaneArray(self._fresh(label), dtype, extents)
        if is_unrolled(extents):
            size = times(int(count_of(extents) or 1) * array.numbers_per_element, _LANES)
            self.writer.line(f"of_stored_{dtype.suffix} {array.name}[{size}] = {{0}};")
        else:
            self._scratch.append(array)
        return array
