"""`prim.windows` on a block: a gather whose indices step evenly, and need no check."""

from functools import reduce
from typing import Any

from opforge_codegen.diagnostics import Location, SpecError
from opforge_codegen.ir import blocks, dtypes
from opforge_codegen.ir.blocks import Pick
from opforge_codegen.ir.graph import Node
from opforge_codegen.ir.lengths import Shape, Size
from opforge_codegen.passes.blocks.arrays import Arrays
from opforge_codegen.passes.blocks.statics import checked_axes

Terms = list[tuple[int, Size]]  # of an index: an axis of the gather, and its factor


def windows(arrays: Arrays, array: Node, settings: list[Any], where: Location) -> Node:
    """The gather has the windows' own axes first, so that its adjoint runs along the array."""
    dimensions, positions = arrays.dimensions, list(arrays.shape(array))
    sizes, axes, steps, dilations = _for_each_axis(settings, len(positions), where)
    count = len(sizes)
    indices: list[Terms] = [[(count + axis, 1)] for axis in range(len(positions))]
    for number, (size, axis, step, gap) in enumerate(
        zip(sizes, axes, steps, dilations, strict=True)
    ):
        for value in (size, step, gap):
            problem = "a window's length, step and dilation must be positive"
            dimensions.imply(dimensions.at_least(value, 1), problem, where)
        spare = positions[axis] - (size - 1) * gap - 1
        problem = f"the window on line {where.resolve()[0] + 1} must lie within its axis"
        dimensions.imply(dimensions.at_least(spare, 0), problem, where)
        positions[axis] = dimensions.quotient(spare, step) + 1
        (own, stride), *others = indices[axis]
        indices[axis] = [(own, stride * step), *others, (number, stride * gap)]
    shape = (*sizes, *positions)
    operands = (arrays.typed(array), *(_index(arrays, each, shape, where) for each in indices))
    gather = arrays.graph.add(blocks.WindowGather(where, operands, shape))
    order = [*range(len(positions), len(shape)), *range(len(positions))]
    return arrays.view(gather, (*positions, *sizes), list(map(Pick, order)))


def _for_each_axis(
    settings: list[Any], rank: int, where: Location
) -> tuple[Shape, list[int], Shape, Shape]:
    if settings[1] is None:
        settings = [settings[0], tuple(range(rank)), *settings[2:]]
    sizes, axes, *others = (each if isinstance(each, tuple) else (each,) for each in settings)
    steps, dilations = (each * len(axes) if len(each) == 1 else each for each in others)
    if {len(sizes), len(steps), len(dilations)} != {len(axes)}:
        raise SpecError(where, f"a window needs a length, step and dilation for {len(axes)} axes")
    return sizes, [checked_axes(axis, rank, where)[0] for axis in axes], steps, dilations


def _index(arrays: Arrays, terms: Terms, shape: Shape, where: Location) -> Node:
    """Each term has the whole shape. A smaller one would be stored, and hide the even steps."""
    dimensions = arrays.dimensions

    def term(axis: int, factor: Size) -> Node:
        counted = arrays.graph.add(blocks.Arange(where, (), (shape[axis],)))
        spread = arrays.view(counted, shape, [Pick(axis)])
        if factor == 1:
            return spread
        return dimensions.operate("*", spread, arrays.cast(dimensions.node(factor), dtypes.INT64))

    return reduce(lambda a, b: dimensions.operate("+", a, b), (term(*each) for each in terms))
