"""The passes of a kernel that has loops on whole blocks, and of each of their steps."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from opforge_codegen.ir import graph, loops
from opforge_codegen.ir.blocks import BlockLoop, Repeat
from opforge_codegen.ir.graph import Graph, Item, Node
from opforge_codegen.passes.blocks import scheduling
from opforge_codegen.passes.blocks.arrays import Arrays


def schedule_with_loops(
    arrays: Arrays,
    name: str,
    inputs: Mapping[Node, str],
    outputs: Sequence[tuple[Node, str]],
    failure: Node | None = None,
    may_be_summed: bool = False,
) -> BlockLoop:
    """A step is scheduled as a kernel of its own, from the variables to their next values."""
    roots = _pruned(arrays.graph, [*(node for node, _ in outputs), *filter(None, [failure])])
    outputs = [(root, label) for root, (_, label) in zip(roots, outputs, strict=False)]
    outer = scheduling.schedule(arrays, name, inputs, outputs, failure and roots[-1], may_be_summed)
    repeats = (node for node in outer.stored if isinstance(node, Repeat))
    return replace(outer, steps={each: tuple(_bodies(arrays, name, each)) for each in repeats})


def _bodies(arrays: Arrays, name: str, loop: Repeat) -> Iterator[BlockLoop]:
    statics: dict[Node, Node] = {local: node for local, node in loop.outside if local.is_static}
    inputs: dict[Node, str] = {v: v.name for v in (loop.count, *loop.variables) if v not in statics}
    names = (variable.name for variable in loop.variables)
    for title, roots in ((f"{name}_step", loop.body), (f"{name}_undo", loop.undo)):
        if roots:
            nodes = loops.substituted(arrays.graph, roots, statics)
            outputs = [(node, next(names)) for node in scheduling.without_inlined(arrays, nodes)]
            yield schedule_with_loops(arrays, title, inputs, outputs)


def _pruned(nodes: Graph, roots: Sequence[Node]) -> list[Node]:
    """Without the variables of loops that these don't need, such as another argument's gradient."""
    used: dict[Node, set[int]] = {}
    kept: dict[Node, list[int]] = {}
    needed, ordered = set(roots), graph.walk_all(roots)
    for node in (node for node in reversed(ordered) if node in needed):
        if isinstance(node, Item):
            used.setdefault(node.operands[0], set()).add(node.index)
        if isinstance(node, Repeat):
            kept[node] = _needed_places(node, used[node])
        needed.update(node.operands[i] for i in kept.get(node, range(len(node.operands))))
    done: dict[Node, Node] = {}
    for node in filter(needed.__contains__, ordered if kept else ()):
        if isinstance(node, Repeat):
            done[node] = nodes.add(_with_only(node, kept[node], done))
        elif isinstance(node, Item) and (loop := node.operands[0]) in kept:
            done[node] = nodes.add(Item(node.where, (done[loop],), kept[loop].index(node.index)))
        else:
            done[node] = nodes.rebuild(node, map(done.__getitem__, node.operands))
    return [done.get(root, root) for root in roots]


def _needed_places(loop: Repeat, used: Collection[int]) -> list[int]:
    places, following = {0, *used}, loop.roots
    while True:
        read = set(graph.walk_all(following[i] for i in places if i < len(following)))
        if places >= (
            found := {i for i, variable in enumerate(loop.variables) if variable in read}
        ):
            return sorted(places)
        places |= found


def _with_only(loop: Repeat, places: Sequence[int], done: Mapping[Node, Node]) -> Repeat:
    carried, own = len(loop.body), len(loop.roots)
    return replace(
        loop,
        operands=tuple(done[loop.operands[i]] for i in places),
        variables=tuple(loop.variables[i] for i in places),
        body=tuple(loop.body[i] for i in places if i < carried),
        undo=tuple(loop.undo[i - carried] for i in places if carried <= i < own),
        shapes=tuple(loop.shapes[i] for i in places if i < own),
    )
