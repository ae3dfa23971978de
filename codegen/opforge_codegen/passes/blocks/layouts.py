"""The primitives that views and `fused` forms are made of, on a block."""

from collections.abc import Sequence
from itertools import takewhile
from typing import TYPE_CHECKING

from opforge_codegen.diagnostics import Location, SpecError
from opforge_codegen.ir import blocks, dtypes, graph, lengths
from opforge_codegen.ir.blocks import Pick
from opforge_codegen.ir.graph import Node
from opforge_codegen.ir.lengths import Shape, Size
from opforge_codegen.passes.blocks.arrays import Arrays
from opforge_codegen.passes.blocks.guards import rarely
from opforge_codegen.passes.blocks.indexing import indexed
from opforge_codegen.passes.blocks.statics import checked_axes
from opforge_codegen.passes.blocks.windows import overlap_add, windows

if TYPE_CHECKING:
    from opforge_codegen.passes.blocks.expansion import Expansion


def primitive(expansion: "Expansion", node: graph.Primitive, operands: tuple[Node, ...]) -> Node:
    arrays, where, value = expansion.arrays, node.where, expansion.statics.value
    if node.name == "rarely":
        return rarely(arrays, expansion.number(operands[0]), where)
    if node.name == "coherent":
        return expansion.number(operands[0])
    if node.name == "arange":
        length = expansion.arrays.dimensions.size(operands[0])
        shape = (max(length, 0) if isinstance(length, int) else length,)
        return expansion.arrays.graph.add(blocks.Arange(where, (), shape))
    if node.name in ("concat", "stack"):
        return _joined(expansion, node, graph.parts(operands[0]), value(operands[1]))
    if node.name == "index":
        return indexed(arrays, operands[0], graph.parts(operands[1]), where)
    if node.name == "take":
        (axis,) = checked_axes(value(operands[2]), len(arrays.shape(operands[0])), where)
        before = expansion.statics.node((slice(None),) * axis, where).operands
        return indexed(arrays, operands[0], [*before, operands[1]], where)
    if node.name == "diagonal":
        return _diagonal(arrays, operands[0], value(operands[1]), where)
    if node.name == "windows":
        return windows(arrays, operands[0], list(map(value, operands[1:])), where)
    if node.name == "overlap_add":
        return overlap_add(arrays, operands[0], list(map(value, operands[1:])), where)
    if node.name not in ("permute", "broadcast", "reshape"):
        raise SpecError(where, f"prim.{node.name} can't go here; put it in an elementwise op")
    array, setting = operands[0], value(operands[1])
    source = arrays.shape(array)
    if node.name == "permute" and sorted(setting) == list(range(len(source))):
        picks = [Pick(setting.index(axis)) for axis in range(len(source))]
        return arrays.view(array, tuple(source[axis] for axis in setting), picks)
    if node.name == "broadcast" and lengths.broadcast([source, setting]) == setting:
        return arrays.broadcast(array, setting)
    if node.name == "reshape":
        return _reshaped(arrays, array, setting, where)
    raise SpecError(where, f"cannot {node.name} the shape {source} to {setting}")


def _diagonal(arrays: Arrays, array: Node, offset: Size, where: Location) -> Node:
    dimensions, source = arrays.dimensions, arrays.shape(array)
    if len(source) < 2 or not isinstance(offset, int):
        raise SpecError(where, "a diagonal needs 2 core dimensions, and a number as its offset")
    starts = max(-offset, 0), max(offset, 0)
    rows, columns = (length - start for length, start in zip(source[-2:], starts, strict=True))
    if isinstance(excess := rows - columns, int):
        length = columns if excess > 0 else rows
    else:
        sides = dimensions.node(rows), dimensions.node(columns)
        shorter = arrays.scope.resolver.select(where, dimensions.operate("<", *sides), *sides)
        length = dimensions.size(shorter)
    counted = blocks.Arange(where, (), (max(length, 0) if isinstance(length, int) else length,))
    indices = [
        dimensions.operate("+", arrays.graph.add(counted), dimensions.node(start))
        for start in starts
    ]
    return indexed(arrays, array, [arrays.graph.constant(where, ...), *indices], where)


def _reshaped(arrays: Arrays, array: Node, wanted: Shape, where: Location) -> Node:
    """Unless only axes of length 1 come or go, each element's place is computed."""
    dimensions, source = arrays.dimensions, arrays.shape(array)
    problem = f"the shape {source} must have as many elements as {wanted}, to be reshaped"
    size, rest = lengths.product(source), lengths.product(n for n in wanted if n != -1)
    if wanted.count(-1) == 1 and isinstance(rest, int) and rest > 0:
        wanted = tuple(dimensions.quotient(size, rest) if n == -1 else n for n in wanted)
    if -1 in wanted:
        raise SpecError(where, "here -1 can only stand beside fixed lengths; write it out")
    if found := arrays.reshaped(array, wanted):
        return found
    for length in (*source, *wanted):
        dimensions.imply(dimensions.at_least(length, 0), problem, where)
    excess = dimensions.node(size - lengths.product(wanted))
    dimensions.imply(dimensions.operate("==", excess, dimensions.node(0)), problem, where)

    def operate(symbol: str, index: Node, length: Size) -> Node:
        return dimensions.operate(symbol, index, arrays.cast(dimensions.node(length), dtypes.INT64))

    shared = len(
        list(takewhile(lambda pair: pair[0] == pair[1], zip(source, wanted, strict=False)))
    )
    counts = [
        arrays.view(arrays.graph.add(blocks.Arange(where, (), (length,))), wanted, [Pick(axis)])
        for axis, length in enumerate(wanted)
    ]
    place = arrays.broadcast(arrays.cast(dimensions.node(0), dtypes.INT64), wanted)
    for count, length in zip(counts[shared:], wanted[shared:], strict=True):
        place = dimensions.operate("+", operate("*", place, length), count)
    indices = counts[:shared]
    for length in reversed(source[shared + 1 :]):
        indices.insert(shared, operate("%", place, length))
        place = operate("//", place, length)
    if source[shared:]:
        indices.insert(shared, place)
    arrays.in_range.update(zip(indices, source, strict=True))
    return arrays.graph.add(blocks.Gather(where, (array, *indices), wanted))


def _joined(
    expansion: "Expansion", node: graph.Primitive, parts: Sequence[Node], axis: int
) -> Node:
    arrays, where = expansion.arrays, node.where
    parts = [expansion.number(part) for part in parts if not graph.is_none(part)]
    if not parts:
        raise SpecError(where, "there is nothing to join")
    common = arrays.common_dtype(parts)
    parts, rank = [arrays.cast(part, common) for part in parts], len(arrays.shape(parts[0]))
    if node.name == "concat" and not all(map(arrays.shape, parts)):
        raise SpecError(where, "a single number has no axis to join along; write full(1, a)")
    axis = checked_axes(axis, rank + (node.name == "stack"), where)[0]
    if node.name == "stack":
        key = expansion.statics.node((*[slice(None)] * axis, None), where).operands
        parts = [indexed(arrays, part, key, where) for part in parts]
    shapes = list(map(arrays.shape, parts))
    if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) > 1:
        raise SpecError(where, f"cannot join the shapes {', '.join(map(str, shapes))}")
    total: Size = 0
    for shape in shapes:
        problem = f"a part that is joined on line {where.resolve()[0] + 1} must not be cut off"
        expansion.arrays.dimensions.imply(
            expansion.arrays.dimensions.at_least(shape[axis], 0), problem, where
        )
        total = total + shape[axis]
    shape = (*shapes[0][:axis], total, *shapes[0][axis + 1 :])
    return expansion.arrays.graph.add(blocks.Concat(where, tuple(parts), shape, axis))
