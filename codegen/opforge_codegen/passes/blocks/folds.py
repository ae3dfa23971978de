"""A call of a reduction or scan, in a kernel with a signature."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, TypeGuard

from opforge_codegen.diagnostics import SpecError
from opforge_codegen.ir import blocks, graph, lengths, loops
from opforge_codegen.ir.dtypes import Rank
from opforge_codegen.ir.graph import Call, Node
from opforge_codegen.ir.lengths import Shape
from opforge_codegen.ir.model import Kind
from opforge_codegen.passes.blocks.arrays import Arrays, fold_axes, tensor_operands
from opforge_codegen.passes.blocks.guards import on_every_way, static_condition
from opforge_codegen.passes.kernels import expression_for

if TYPE_CHECKING:
    from opforge_codegen.passes.blocks.expansion import Expansion


def called_fold(expansion: "Expansion", call: Call, given: dict[str, Node]) -> Node:
    op, arrays, where = call.op, expansion.arrays, call.where
    domain = arrays.common_shape([given[p.name] for p in op.tensors], where)
    given |= {p.name: arrays.broadcast(given[p.name], domain) for p in op.tensors}
    given |= {p.name: expansion.as_parameter(call, p.name) for p in op.scalars}
    settings = {p.name: expansion.statics.value(given[p.name]) for p in op.settings}
    flags = [settings.get(name, False) for name in ("keepdims", "include_initial")]
    if not all(isinstance(flag, bool) for flag in flags):
        raise SpecError(where, "here keepdims and include_initial are written as True or False")
    axes = settings["axis"]
    fixed: dict[str, object] = {"axis": axes or 0}
    if op.kind is Kind.REDUCTION:
        axes = tuple(range(len(domain))) if axes is None else tuple(sorted(axes))
        fixed = {"axis": axes, "keepdims": True}
    elif axes is None and len(domain) != 1:
        raise SpecError(where, f"{op.name} needs an axis for {len(domain)} core dimensions")
    fixed |= {p.name: None for p in op.settings if p.type == "dtype"}
    fixed |= {"include_initial": False} if flags[1] else {}
    given |= {name: expansion.arrays.graph.constant(where, value) for name, value in fixed.items()}
    if op.backward.automatic and _only_adds(expansion, call, given):
        made = _as_sums(expansion, call, given, domain, axes)
    else:
        made = expansion.arrays.scope.resolver.call(op, where, list(given.values()), {})
    if flags[1]:
        return _with_initial(expansion, call, given, made)
    if op.kind is Kind.SCAN or flags[0]:
        return made
    shape = tuple(n for axis, n in enumerate(domain) if axis not in axes)
    return expansion.arrays.scope.bundle(
        [arrays.reshaped(each, shape) or each for each in graph.parts(made)]
    )


def needs_an_element(node: Node) -> TypeGuard[Call]:
    if not isinstance(node, Call):
        return False
    return node.op.kind is Kind.REDUCTION and "start" not in node.op.expressions


def imply_elements(arrays: Arrays, roots: Sequence[Node], known: Collection[Node] = ()) -> None:
    """For each reduction without a `start`, unless a choice on Python values passes it by."""
    dimensions = arrays.dimensions

    def other_branch(choice: Node, holds: bool) -> Node | None:
        condition = static_condition(arrays, choice)
        return dimensions.operate("not", condition) if condition and holds else condition

    ways = on_every_way(roots, other_branch)
    for node in graph.walk_all(roots):
        if isinstance(node, blocks.Repeat):
            step = loops.opened(arrays.graph, node)
            imply_elements(arrays, step.roots, {*known, *graph.walk(node)})
        if node not in known and needs_an_element(node):
            shape = arrays.shape(tensor_operands(node)[0])
            for test in (dimensions.at_least(shape[axis], 1) for axis in fold_axes(node)):
                test = reduce(partial(dimensions.operate, "or"), ways[node], test)
                dimensions.imply(test, f"{node.op.name} needs at least one element", node.where)


def _with_initial(
    expansion: "Expansion", call: Call, given: Mapping[str, Node], scan: Node
) -> Node:
    op, arrays = call.op, expansion.arrays
    category, axis = (
        arrays.compute_dtype(call, given).category,
        expansion.statics.value(given["axis"]),
    )
    initial = expansion.of_callee(call, expression_for(op, "start", category), {})
    if "finish" in op.expressions:
        variables = {"state": initial} | {p.name: given[p.name] for p in op.scalars}
        initial = expansion.of_callee(call, expression_for(op, "finish", category), variables)
    problem = f"what {op.name} scans must not be cut off"
    results: list[Node] = []
    for first, rest in zip(graph.parts(initial), graph.parts(scan), strict=False):
        shape = arrays.shape(rest)
        arrays.dimensions.imply(arrays.dimensions.at_least(shape[axis], 0), problem, call.where)
        one, longer = ((*shape[:axis], n, *shape[axis + 1 :]) for n in (1, shape[axis] + 1))
        first = arrays.broadcast(arrays.cast(expansion.number(first), arrays.dtype(rest)), one)
        results.append(arrays.graph.add(blocks.Concat(call.where, (first, rest), longer, axis)))
    return arrays.scope.bundle(results)


def _only_adds(expansion: "Expansion", call: Call, given: Mapping[str, Node]) -> bool:
    """Whether it is a reduction whose `combine` adds each part of the state."""
    op = call.op
    if op.kind is not Kind.REDUCTION or op.backward.formulas:
        return False
    category = expansion.arrays.compute_dtype(call, given).category
    kernel = expansion.arrays.scope.library.scope(op).fold_kernel(category)
    fold, tensors = kernel.fold, {p.name for p in op.tensors if p.carries_gradient}
    if tensors != op.backward.automatic or kernel.index in graph.walk_all(
        fold.operands, lambda node: node not in kernel.loads
    ):
        return False
    return all(
        isinstance(part, Call) and part.op.operator == "+" and set(part.operands) == set(sides)
        for part, *sides in zip(fold.combine, fold.left, fold.right, strict=True)
    )


def _as_sums(
    expansion: "Expansion",
    call: Call,
    given: Mapping[str, Node],
    domain: Shape,
    axes: Sequence[int],
) -> Node:
    """The reduction's own stages around plain sums, which `auto` can follow."""
    op, arrays = call.op, expansion.arrays
    compute = arrays.compute_dtype(call, given)
    operands = {p.name: given[p.name] for p in op.operands}

    def stage(key: str, variables: Mapping[str, Node], default: Node) -> tuple[Node, ...]:
        if key in op.expressions:
            default = expansion.of_callee(
                call, expression_for(op, key, compute.category), variables
            )
        return tuple(map(expansion.number, graph.parts(default)))

    element = stage(
        "element", operands, expansion.arrays.scope.bundle([given[p.name] for p in op.tensors])
    )
    kept = tuple(1 if axis in axes else n for axis, n in enumerate(domain))
    parts = (arrays.cast(p, compute.real) if arrays.rank(p) < Rank.REAL else p for p in element)
    state = expansion.arrays.scope.bundle([arrays.summed_to(part, domain, kept) for part in parts])
    count = expansion.arrays.dimensions.extent(lengths.product(domain[axis] for axis in axes))
    scalars = {p.name: given[p.name] for p in op.scalars}
    results = stage("finish", {"state": state, "count": count, **scalars}, state)
    return expansion.arrays.scope.bundle(
        [
            arrays.broadcast(arrays.cast(node, result.dtype(compute).working), kept)
            for node, result in zip(results, op.results, strict=True)
        ]
    )
