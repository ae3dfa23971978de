"""Moving between a loop's closed body and the graph around it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from opforge_codegen.ir.graph import (
    Constant,
    Graph,
    Group,
    Local,
    Loop,
    Node,
    Primitive,
    walk_all,
    with_operands,
)


def with_bodies(nodes: Iterable[Node]) -> list[Node]:
    """The nodes, each loop followed by all those within it."""
    found = []
    for node in nodes:
        found.append(node)
        if isinstance(node, Loop):
            found += with_bodies(walk_all(node.roots))
    return found


def depth(loop: Loop) -> int:
    inner = (node for node in walk_all(loop.roots) if isinstance(node, Loop))
    return 1 + max(map(depth, inner), default=0)


def substituted(
    graph: Graph, roots: Sequence[Node], given: Mapping[Node, Node]
) -> tuple[Node, ...]:
    """Copies with the given nodes replaced. The roots may be those of another graph."""
    copies = dict(given)
    for node in walk_all(roots, lambda node: node not in given):
        if node not in copies:
            operands = tuple([copies[operand] for operand in node.operands])
            copies[node] = adopted(graph, node, operands)
    return tuple([copies[root] for root in roots])


def adopted(graph: Graph, node: Node, operands: tuple[Node, ...]) -> Node:
    """The node with these operands, in this graph."""
    if graph.holds(node):
        return graph.rebuild(node, operands)
    if isinstance(node, Loop):
        for variable in (node.count, *node.variables):
            graph.add(variable)
        body, undo = (substituted(graph, roots, {}) for roots in (node.body, node.undo))
        node = replace(node, body=body, undo=undo)
    return (
        graph.add(with_operands(node, operands)) if not isinstance(node, Local) else graph.add(node)
    )


def opened(graph: Graph, loop: Loop) -> Loop:
    """One whose body reads outside values directly. It is no node of the graph until `closed`."""
    own, outside = len(loop.roots), dict[Node, Node](loop.outside)
    return replace(
        loop,
        operands=loop.operands[:own],
        variables=loop.variables[:own],
        body=substituted(graph, loop.body, outside),
        undo=substituted(graph, loop.undo, outside),
    )


def closed(graph: Graph, loop: Loop, earlier: Collection[Node]) -> Loop:
    """Makes an operand of each outside value that an open loop reads.

    What is the same at each step moves outside too, unless a choice may be there to skip it.
    `earlier` are the values that were computed before the loop in any case.
    """
    nodes = walk_all(loop.roots, lambda node: node not in earlier or isinstance(node, Group))
    is_lazy = any(graph.is_static_choice(node) for node in nodes if node not in earlier)
    inside: set[Node] = {loop.count, *loop.variables}
    for node in nodes:
        is_new = bool(node.operands) and node not in earlier
        stays = is_new and (is_lazy or isinstance(node, Loop) or _is_hint(node))
        if stays or isinstance(node, Group) or not inside.isdisjoint(node.operands):
            inside.add(node)
    read = [*loop.roots, *(each for node in nodes if node in inside for each in node.operands)]
    outside = {
        node: _stand_in(graph, node)
        for node in dict.fromkeys(read)
        if node not in inside and not isinstance(node, Constant)
    }
    return graph.add(
        replace(
            loop,
            operands=(*loop.operands, *outside),
            variables=(*loop.variables, *outside.values()),
            body=substituted(graph, loop.body, outside),
            undo=substituted(graph, loop.undo, outside),
        )
    )


def _is_hint(node: Node) -> bool:
    """It speaks to the choice that tests it, and so must stand beside that."""
    return isinstance(node, Primitive) and node.name == "rarely"


def _stand_in(graph: Graph, node: Node) -> Local:
    name = graph.labels.get(node) or ("fixed" if node.operands else getattr(node, "name", "fixed"))
    return graph.add(Local(node.where, (), name, graph.is_static(node)))
