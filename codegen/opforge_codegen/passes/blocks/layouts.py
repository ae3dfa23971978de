"""The primitives that views and `fused` forms are made of, on a block."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from opforge_codegen.diagnostics import SpecError
from opforge_codegen.ir import blocks, graph, lengths
from opforge_codegen.ir.blocks import Pick
from opforge_codegen.ir.graph import Node
from opforge_codegen.ir.lengths import Size
from opforge_codegen.passes.blocks.indexing import indexed
from opforge_codegen.passes.blocks.statics import checked_axes

if TYPE_CHECKING:
    from opforge_codegen.passes.blocks.expansion import Expansion


def primitive(expansion: "Expansion", node: graph.Primitive, operands: tuple[Node, ...]) -> Node:
    arrays, where, value = expansion.arrays, node.where, expansion.statics.value
    if node.name == "arange":
        length = expansion.arrays.dimensions.size(operands[0])
        shape = (max(length, 0) if isinstance(length, int) else length,)
        return expansion.arrays.graph.add(blocks.Arange(where, (), shape))
    if node.name in ("concat", "stack"):
        return _joined(expansion, node, graph.parts(operands[0]), value(operands[1]))
    if node.name == "index":
        return indexed(arrays, operands[0], graph.parts(operands[1]), where)
    if node.name not in ("permute", "broadcast", "reshape"):
        raise SpecError(where, f"prim.{node.name} can't go here; put it in an elementwise op")
    array, setting = operands[0], value(operands[1])
    source = arrays.shape(array)
    if node.name == "permute" and sorted(setting) == list(range(len(source))):
        picks = [Pick(setting.index(axis)) for axis in range(len(source))]
        return arrays.view(array, tuple(source[axis] for axis in setting), picks)
    if node.name == "broadcast" and lengths.broadcast([source, setting]) == setting:
        return arrays.broadcast(array, setting)
    if node.name == "reshape" and (found := arrays.reshaped(array, setting)):
        return found
    limit = "; only axes of length 1 can come or go" if node.name == "reshape" else ""
    raise SpecError(where, f"cannot {node.name} the shape {source} to {setting}{limit}")


def _joined(
    expansion: "Expansion", node: graph.Primitive, parts: Sequence[Node], axis: int
) -> Node:
    arrays, where = expansion.arrays, node.where
    parts = [expansion.number(part) for part in parts if part.head() != "None"]
    if not parts:
        raise SpecError(where, "there is nothing to join")
    common = arrays.common_dtype(parts)
    parts, rank = [arrays.cast(part, common) for part in parts], len(arrays.shape(parts[0]))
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
