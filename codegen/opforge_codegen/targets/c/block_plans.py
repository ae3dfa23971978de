"""What the shape of a loop with core dimensions lets its C do."""

from opforge_codegen.ir import blocks, graph
from opforge_codegen.ir.blocks import BlockLoop
from opforge_codegen.ir.graph import Node


def has_only_plain_passes(loop: BlockLoop) -> bool:
    """Whether each pass runs along one axis, with steps that threads could take in any order."""
    if loop.steps or not {*loop.pieces, *loop.folds}.issuperset(loop.stored):
        return False
    shapes = [loop.shapes[node] for node in (*loop.stored, *(node for node, _ in loop.outputs))]
    for node, stages in loop.folds.items():
        source = next(loop.shapes[each] for each in node.operands if each in loop.shapes)
        along = [source[axis] for axis in stages.axes]
        if stages.is_scan or set(along[:-1]) - {1} or set(loop.shapes[node]) - {1}:
            return False
    return all(len(shape) - shape.count(1) <= 1 for shape in shapes)


def _takes_a_pass(loop: BlockLoop, stored: Node) -> bool:
    elements = stored.operands if stored in loop.folds else (stored,)
    shape = next((loop.shapes[each] for each in elements if each in loop.shapes), ())
    return not blocks.fixed_size(shape)


def kept_in_output(loop: BlockLoop, output: Node) -> Node | None:
    """A stored value that needs no scratch memory, since the output replaces it in place."""
    roots = [node for node, _ in loop.outputs] + ([loop.failure] if loop.failure else [])
    piece, shape = loop.pieces.get(output), loop.shapes[output]
    if not piece or loop.may_be_summed or output in loop.stored or piece.function.has_rare_inputs:
        return None
    if [root for root in roots if not blocks.fixed_size(loop.shapes[root])] != [output]:
        return None
    # A view or a gather might read an element that has been replaced.
    others = [n for n in (*piece.leaves, *roots) if n is not output and n not in loop.stored]
    # Threads that share a block each work out its small values again, before every pass.
    others += [each for n in loop.stored if not _takes_a_pass(loop, n) for each in n.operands]
    read = graph.walk_all(others, lambda node: node not in loop.stored)
    candidates = (
        n for n in piece.leaves if n in loop.pieces and n in loop.stored and n not in read
    )
    alike = (
        n for n in candidates if (loop.shapes[n], loop.dtypes[n]) == (shape, loop.dtypes[output])
    )
    return next(alike, None)
