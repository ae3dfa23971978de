"""Whether a kernel's results depend on an index that is out of range.

Each value gets a flag that follows it, so an index in a branch not taken is no error, nor one that
`and` or `or` skips.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

from opforge_codegen.ir import blocks, dtypes, graph, loops
from opforge_codegen.ir.graph import Node
from opforge_codegen.ir.lengths import Size
from opforge_codegen.passes.blocks.arrays import Arrays, acts_on_each_element
from opforge_codegen.passes.blocks.loops import closed, new_variable


def with_failure(arrays: Arrays, results: Sequence[Node]) -> tuple[list[Node], Node | None]:
    """The results change only in that their loops carry flags too."""
    flags = _Flags(arrays)
    results = flags.follow(results)
    return results, flags.anywhere(results)


class _Flags:
    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self._apply = arrays.scope.resolver.apply
        self._flags: dict[Node, Node] = {}
        self._done: dict[Node, Node] = {}
        self._false = arrays.graph.constant(arrays.scope.op.where, False)

    def _either(self, flags: Sequence[Node | None]) -> Node | None:
        present = list(dict.fromkeys(filter(None, flags)))
        return reduce(lambda a, b: self._apply("or", a, b), present) if present else None

    def anywhere(self, nodes: Sequence[Node]) -> Node | None:
        arrays, flagged = self._arrays, [node for node in nodes if node in self._flags]
        return self._either(
            [arrays.summed_to(self._flags[n], arrays.shape(n), ()) for n in flagged]
        )

    def _spread(self, node: Node) -> Node:
        return self._arrays.broadcast(self._flags.get(node, self._false), self._arrays.shape(node))

    def follow(self, roots: Sequence[Node]) -> list[Node]:
        done = self._done
        for node in graph.walk_all(roots, lambda node: node not in done):
            if node not in done:
                rebuilt = self._arrays.graph.rebuild(node, map(done.__getitem__, node.operands))
                done[node] = found = done.get(rebuilt) or self._flagged(rebuilt)
                done[found] = found
        return [done[root] for root in roots]

    def _flagged(self, node: Node) -> Node:
        is_fed = any(each in self._flags for each in node.operands)
        if isinstance(node, graph.Loop):
            gathers = any(isinstance(each, blocks.Gather) for each in loops.with_bodies([node]))
            return self._flagged_loop(node) if is_fed or gathers else node
        if (is_fed or isinstance(node, blocks.Gather)) and (flag := self._flag(node)):
            self._flags[node] = flag
        return node

    def _flagged_loop(self, loop: graph.Loop) -> graph.Loop:
        """The flag of whether it is running stays up once it has risen, and spoils every item."""
        arrays, loop = self._arrays, loops.opened(self._arrays.graph, loop)
        flags: dict[int, graph.Local] = {}
        places = {i for i, start in enumerate(loop.operands) if start in self._flags}
        while True:
            for place in sorted(places - flags.keys()):
                model = replace(loop.variables[place], name=f"{loop.variables[place].name}_failed")
                shape = arrays.shape(loop.variables[place])
                flags[place] = new_variable(arrays, model, shape, dtypes.BOOL)
            inner = _Flags(arrays)
            inner._done = self._done | {v: v for v in (loop.count, *loop.variables)}
            inner._flags = self._flags | {loop.variables[i]: f for i, f in flags.items() if i}
            body = inner.follow(loop.body)
            places |= {i for i, node in enumerate(body) if node in inner._flags}
            if places == flags.keys():
                break
        following = {i: inner._flags.get(body[i], self._false) for i in flags}
        if 0 in flags:
            following[0] = self._apply("or", flags[0], following[0])
        made = self._carrying(replace(loop, body=tuple(body)), flags, following)
        self._flag_items(made, len(body), list(flags))
        return made

    def _carrying(
        self, loop: graph.Loop, flags: Mapping[int, graph.Local], following: Mapping[int, Node]
    ) -> graph.Loop:
        arrays, starts = self._arrays, list(loop.operands)
        if isinstance(loop, blocks.Repeat):
            following = {i: arrays.broadcast(following[i], loop.shapes[i]) for i in flags}
            loop = replace(loop, shapes=(*loop.shapes, *(loop.shapes[i] for i in flags)))
        elif loop.gives_up:
            starts[0] = arrays.broadcast(starts[0], arrays.shape(starts[-1]))
        for place in flags:
            flag = self._flags.get(loop.operands[place], self._false)
            shape = arrays.shape(starts[place if isinstance(loop, blocks.Repeat) else -1])
            starts.append(arrays.broadcast(flag, shape))
        variables, body = (*loop.variables, *flags.values()), (*loop.body, *following.values())
        return closed(arrays, replace(loop, operands=tuple(starts), variables=variables, body=body))

    def _flag_items(self, loop: graph.Loop, count: int, places: Sequence[int]) -> None:
        """The first `count` variables are values, and the others the flags of those `places`."""
        add = self._arrays.graph.add
        items = [add(graph.Item(loop.where, (loop,), i)) for i in range(len(loop.body))]
        flags: dict[int, Node] = dict(zip(places, items[count:], strict=True))
        if loop.gives_up:  # which makes every bool true
            has_ended = self._apply("not", items[0])
            flags = {i: self._apply("and", has_ended, flag) for i, flag in flags.items()}
        for place, item in enumerate(items[:count]):
            if flag := self._either([flags.get(0), flags.get(place)]):
                self._flags[item] = flag

    def _flag(self, node: Node) -> Node | None:
        arrays, given = self._arrays, list(map(self._flags.get, node.operands))
        if isinstance(node, graph.Select) and any(given[1:]):
            then, other = (flag or self._false for flag in given[1:])
            chosen = arrays.graph.add(graph.Select(node.where, (node.operands[0], then, other)))
            return self._either([given[0], chosen])
        if isinstance(node, graph.Call) and node.op.operator in ("and", "or") and given[1]:
            first = node.operands[0]
            is_read = first if node.op.operator == "and" else self._apply("not", first)
            return self._either([given[0], self._apply("and", is_read, given[1])])
        if isinstance(node, blocks.Inlined):
            return given[1]
        if isinstance(node, graph.Item) or acts_on_each_element(node):
            return self._either(given)
        if isinstance(node, blocks.View):
            return arrays.view(self._spread(node.operands[0]), node.shape, node.picks)
        if isinstance(node, blocks.Concat):
            return arrays.graph.rebuild(node, map(self._spread, node.operands))
        if isinstance(node, blocks.Gather):
            source, *indices = node.operands
            inherited = given[0] and arrays.graph.rebuild(node, [self._spread(source), *indices])
            checked = () if isinstance(node, blocks.SafeGather) else indices
            outside = map(self._outside, checked, arrays.shape(source))
            return self._either([inherited, *given[1:], *outside])
        return self.anywhere(node.operands)  # a fold

    def _outside(self, index: Node, length: Size) -> Node | None:
        arrays, dimensions = self._arrays, self._arrays.dimensions
        counted = index.operands[0] if isinstance(index, blocks.View) else index
        is_count = isinstance(counted, blocks.Arange) and counted.shape == (length,)
        if is_count or (index, length) in arrays.in_range:
            return None
        size = arrays.cast(dimensions.extent(length), dtypes.INT64)
        is_low = self._apply("<", index, self._apply("-", size))
        return self._apply("or", is_low, self._apply(">=", index, size))
