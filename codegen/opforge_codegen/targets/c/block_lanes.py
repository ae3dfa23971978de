"""The second C loop of a kernel with core dimensions, for blocks too short to fill a vector.

It takes OF_BLOCK_LANES blocks at once. Every array has them as its innermost axis, and every
statement stands in a loop over them. Folds keep their order, so both loops give the same bits.
"""

from collections.abc import Callable, Sequence

from opforge_codegen.ir import blocks
from opforge_codegen.ir.blocks import BlockLoop
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.graph import Node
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

    def _offset(self, indices: Indices, is_valid: str | None = None) -> Integer:
        return plus(times(super()._offset(indices, is_valid), _LANES), "lane")


class _LaneWriter(Writer):
    _is_in_lanes = False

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
        """As `push` in blocks.h, for a row of at most one chunk."""
        writer, length = self._writer, count_of(self._along)
        states = self._block.states(self._parts, (plus(length, 1),))

        def state(index: Integer) -> list[str]:
            return [array.load((index,)) for array in states]

        def put(index: Integer, values: Sequence[str]) -> None:
            self._put(states, (index,), values)

        def element(at: Indices) -> None:
            put(at[0], self._element(kept, tuple(0 if n == 1 else at[0] for n in self._along)))

        def merge(at: Indices) -> None:
            put(at[0], self._combine(state(at[0]), state(plus(rest, at[0]))))

        if not self._block.is_never_empty(length):
            writer.once(lambda: put(0, self._start()))
        writer.each((length,), element)
        count, rest = writer.names.fresh("count"), writer.names.fresh("rest")
        halving = f"{rest} = {count} - {count} / 2, {count} > 1; {count} = {rest}"
        with writer.block(f"for (ptrdiff_t {count} = {length}, {rest}; {halving})"):
            writer.each((f"{count} / 2",), merge, is_repeatable=False)
        writer.once(lambda: self._finish(kept, state(0)))


class LanePrinter(BlockPrinter):
    writer_type, fold_type, has_numbers = _LaneWriter, _LaneFoldPass, False

    def is_never_empty(self, length: Integer) -> bool:
        """A call with an empty operand takes the other loop."""
        return any(length in self._extents(node) for node in self._loop.inputs)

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
