"""The choices that a whole block makes together, and the work that only their branches need."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from opforge_codegen.diagnostics import Location, SpecError
from opforge_codegen.ir import blocks, dtypes, graph
from opforge_codegen.ir.graph import Node
from opforge_codegen.passes.blocks.arrays import Arrays

T = TypeVar("T")


def rarely(arrays: Arrays, condition: Node, where: Location) -> Node:
    condition = arrays.typed(condition)
    if (dtype := arrays.dtype(condition)) is not dtypes.BOOL:
        raise SpecError(where, f"prim.rarely takes bool, not {dtype}")
    if shape := arrays.shape(condition):
        raise SpecError(
            where,
            f"here prim.rarely takes one bool for the whole block, not the shape {shape}; use "
            "any(...), or put the choice in an elementwise op",
        )
    if isinstance(condition, blocks.View):  # no view is of another
        return arrays.graph.add(blocks.Rarely(where, condition.operands, (), condition.picks))
    return arrays.graph.add(blocks.Rarely(where, (condition,), (), ()))


def static_condition(arrays: Arrays, node: Node) -> Node | None:
    """Of a choice on dimensions and parameters alone, as a Python value."""
    if isinstance(node, graph.Select) and isinstance(test := node.operands[0], graph.Convert):
        if arrays.graph.is_static(test.operands[0]):
            return test.operands[0]
    return None


def guards_of(roots: Sequence[Node]) -> dict[Node, tuple[Node, ...]]:
    """The conditions of `prim.rarely` that hold wherever each node is needed.

    Every way to the node leads through a choice on each of them, so a walk meets those first.
    """

    def guard(choice: Node, holds: bool) -> Node | None:
        condition = choice.operands[0]
        return condition if holds and isinstance(condition, blocks.Rarely) else None

    return on_every_way(roots, guard)


def on_every_way(
    roots: Sequence[Node], mark: Callable[[Node, bool], T | None]
) -> dict[Node, tuple[T, ...]]:
    """The marks that all ways to each node pass. `mark` gives that of one branch of a choice."""
    found: dict[Node, tuple[T, ...]] = dict.fromkeys(roots, ())
    for node in reversed(graph.walk_all(roots)):
        for place, operand in enumerate(node.operands):
            here = found[node]
            own = mark(node, place == 1) if place and isinstance(node, graph.Select) else None
            if own is not None and own not in here:
                here += (own,)
            found[operand] = tuple(each for each in found.get(operand, here) if each in here)
    return found
