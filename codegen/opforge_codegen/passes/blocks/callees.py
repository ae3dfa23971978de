"""A call of an op with a signature, in the kernel of another."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from opforge_codegen.diagnostics import SpecError
from opforge_codegen.ir import blocks, graph, lengths
from opforge_codegen.ir.blocks import Pick
from opforge_codegen.ir.graph import Call, Node
from opforge_codegen.ir.lengths import Shape, Size
from opforge_codegen.ir.model import CoreShape, Op
from opforge_codegen.passes.blocks.arrays import Arrays
from opforge_codegen.passes.blocks.stacking import one_block_of, stacked
from opforge_codegen.passes.blocks.statics import checked_axes
from opforge_codegen.passes.kernels import expression_for

if TYPE_CHECKING:
    from opforge_codegen.passes.blocks.expansion import Expansion


def bound_dimensions(
    expansion: "Expansion", call: Call, given: Mapping[str, Node]
) -> dict[str, Node]:
    """What the callee's dimensions are in the caller's terms."""
    op, core = call.op, call.op.core
    assert core
    sizes = {
        p.name: expansion.arrays.dimensions.size(given[p.name])
        for p in op.settings
        if p.name in core.names
    }
    for parameter, names in zip(op.tensors, core.arguments, strict=True):
        shape = expansion.arrays.shape(given[parameter.name])
        if not _is_absent(op, parameter.name, given) and not _matches(names, shape, sizes):
            wanted = tuple(sizes.get(n, n) if isinstance(n, str) else n for n in names)
            raise SpecError(
                call.where,
                f"'{parameter.name}' of {op.name} must have the shape {wanted}, not {shape}",
            )
    if missing := [name for name in core.names if name not in sizes]:
        raise SpecError(call.where, f"no argument of {op.name} gives its dimension {missing[0]}")
    return {name: expansion.arrays.dimensions.node(size) for name, size in sizes.items()}


def called_with_signature(expansion: "Expansion", call: Call, given: dict[str, Node]) -> Node:
    """As in a call from Python, the axes before an argument's core dimensions broadcast."""
    op, arrays, core = call.op, expansion.arrays, call.op.core
    assert core
    axis = expansion.statics.value(given["axis"]) if core.takes_axis else -1
    stacks: dict[str, Shape] = {}
    for parameter, names in zip(op.tensors, core.arguments, strict=True):
        node = given[parameter.name]
        given[parameter.name] = node = _moved(arrays, node, axis, call) if names else node
        if (depth := len(arrays.shape(node)) - len(names)) > 0:
            stacks[parameter.name] = arrays.shape(node)[:depth]
    if (stack := lengths.broadcast(stacks.values())) is None:
        listed = " and ".join(map(str, stacks.values()))
        problem = f"the shapes {listed}, before the core dimensions of {op.name}, don't broadcast"
        raise SpecError(call.where, problem)
    if not stack:
        return _on_one_block(expansion, call, given)
    spread = {
        name: arrays.broadcast(given[name], stack + arrays.shape(given[name])[len(own) :])
        for name, own in stacks.items()
    }
    one, wholes = one_block_of(arrays, stack, spread)
    body = _on_one_block(expansion, call, given | one)
    results = stacked(arrays, stack, graph.parts(body), wholes)
    pairs = zip(results, core.results, strict=True)
    return arrays.scope.bundle(
        [_moved(arrays, node, axis, call, back=True) if names else node for node, names in pairs]
    )


def _moved(arrays: Arrays, node: Node, axis: int, call: Call, back: bool = False) -> Node:
    """With the axis last, or back from there. A vector has only its core axis."""
    shape = arrays.shape(node)
    if len(shape) < 2:
        return node
    (place,), order = checked_axes(axis, len(shape), call.where), list(range(len(shape)))
    if back:
        order.insert(place, order.pop())
    else:
        order.append(order.pop(place))
    picks = [Pick(order.index(each)) for each in range(len(shape))]
    return arrays.view(node, tuple(shape[each] for each in order), picks)


def _on_one_block(expansion: "Expansion", call: Call, given: dict[str, Node]) -> Node:
    op, arrays = call.op, expansion.arrays
    assert op.core
    dimensions = bound_dimensions(expansion, call, given)
    for parameter, names in zip(op.tensors, op.core.arguments, strict=True):
        if _is_absent(op, parameter.name, given):
            sizes = (
                arrays.dimensions.size(dimensions[n]) if isinstance(n, str) else n for n in names
            )
            given[parameter.name] = arrays.broadcast(given[parameter.name], tuple(sizes))
    variables = given | dimensions
    for text in op.requires:
        problem = f"{op.name} requires {' '.join(text.value.split())}"
        arrays.dimensions.imply(expansion.of_callee(call, text, variables), problem, call.where)
    compute = arrays.compute_dtype(call, given)
    body = expansion.of_callee(call, expression_for(op, "kernel", compute.category), variables)
    results = [
        arrays.cast(expansion.number(part), result.dtype(compute).working)
        for part, result in zip(graph.parts(body), op.results, strict=False)
    ]
    if all(p.name in op.backward.automatic for p in op.tensors if p.carries_gradient):
        return arrays.scope.bundle(results)
    if len(results) > 1:
        raise SpecError(call.where, f"{op.name} has several results, so it needs 'auto' to go here")
    if op.core.takes_axis:
        given["axis"] = arrays.graph.constant(call.where, -1)
    made = arrays.scope.resolver.call(op, call.where, list(given.values()), {})
    return arrays.graph.add(blocks.Inlined(call.where, (made, results[0])))


def _is_absent(op: Op, name: str, given: Mapping[str, Node]) -> bool:
    return name in op.flags and graph.is_constant(given[op.flags[name].name], False)


def _matches(names: CoreShape, shape: Shape, sizes: dict[str, Size]) -> bool:
    if len(names) != len(shape):
        return False
    pairs = zip(names, shape, strict=True)
    return all(
        n == (name if isinstance(name, int) else sizes.setdefault(name, n)) for name, n in pairs
    )
