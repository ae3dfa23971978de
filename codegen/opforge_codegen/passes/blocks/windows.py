"""`prim.windows` on a block, and its adjoint. Their indices step evenly, and need no check."""

from functools import reduce
from typing import Any

from opforge_codegen.diagnostics import Location, SpecError
from opforge_codegen.ir import blocks, dtypes
from opforge_codegen.ir.blocks import Pick
from opforge_codegen.ir.graph import Node
from opforge_codegen.ir.lengths import Shape, Size
from opforge_codegen.ir.model import BUILTIN_PACK
from opforge_codegen.passes.blocks.arrays import Arrays
from opforge_codegen.passes.blocks.statics import checked_axes

Terms = list[tuple[int, Size]]  # of an index: an axis of the gather, and its factor


def windows(arrays: Arrays, array: Node, settings: list[Any], where: Location) -> Node:
    """The gather has the windows' own axes first, so that its adjoint runs along the array."""
    sizes, positions, indices = _layout(arrays, arrays.shape(array), settings, where)
    shape = (*sizes, *positions)
    operands = (arrays.typed(array), *(_index(arrays, each, shape, where) for each in indices))
    gather = arrays.graph.add(blocks.WindowGather(where, operands, shape))
    return _rotated(arrays, gather, len(sizes))


def overlap_add(arrays: Arrays, array: Node, settings: list[Any], where: Location) -> Node:
    """The settings are the result's shape, and then those of `windows`."""
    if arrays.scope.op.pack != BUILTIN_PACK:  # `auto` doesn't go through it
        raise SpecError(where, "prim.overlap_add is private; call fold from a composite")
    target, source = settings[0], arrays.shape(array)
    sizes, positions, indices = _layout(arrays, target, settings[1:], where)
    if len(source) != len(target) + len(sizes) or source[len(target) :] != sizes:
        raise SpecError(where, f"the shape {source} is not one of windows {sizes} on {target}")
    for given, most in zip(source, positions, strict=False):
        problem = "there must be room for every window"
        arrays.dimensions.imply(arrays.dimensions.at_least(most - given, 0), problem, where)
    values = _rotated(arrays, arrays.typed(array), len(target))
    places = (_index(arrays, each, arrays.shape(values), where) for each in indices)
    scatter = arrays.graph.add(blocks.WindowScatter(where, (values, *places), target))
    return arrays.graph.add(blocks.Accumulate(where, (scatter,), target))


def _rotated(arrays: Arrays, array: Node, count: int) -> Node:
    """With so many of its first axes moved to the end."""
    shape = arrays.shape(array)
    picks = [Pick((axis - count) % len(shape)) for axis in range(len(shape))]
    return arrays.view(array, (*shape[count:], *shape[:count]), picks)


def _layout(
    arrays: Arrays, source: Shape, settings: list[Any], where: Location
) -> tuple[Shape, Shape, list[Terms]]:
    """The windows' lengths and their numbers; and each index of the source, over both of those."""
    dimensions, positions = arrays.dimensions, list(source)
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
        problem = "a window must lie within its axis"
        dimensions.imply(dimensions.at_least(spare, 0), problem, where)
        positions[axis] = dimensions.quotient(spare, step) + 1
        (own, stride), *others = indices[axis]
        indices[axis] = [(own, stride * step), *others, (number, stride * gap)]
    return sizes, tuple(positions), indices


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
