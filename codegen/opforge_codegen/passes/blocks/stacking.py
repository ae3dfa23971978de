"""The kernel of one block as that of a stack of them, for a call such as `softmax(matrix)`.

A value that differs along the stack gets the stack's axes before its own. Any other stays as it is.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from opforge_codegen.ir import blocks, dtypes, graph, lengths, loops
from opforge_codegen.ir.blocks import Pick
from opforge_codegen.ir.graph import Call, Item, Node
from opforge_codegen.ir.lengths import Shape
from opforge_codegen.ir.model import Kind
from opforge_codegen.passes.blocks.arrays import Arrays, fold_axes
from opforge_codegen.passes.blocks.loops import closed, new_variable


def one_block_of(
    arrays: Arrays, stack: Shape, wholes: Mapping[str, Node]
) -> tuple[dict[str, Node], dict[Node, Node]]:
    """A variable for one block of each stack, by name; and the stack for each such variable."""
    if not stack:
        return dict(wholes), {}
    variables: dict[str, Node] = {}
    for name, whole in wholes.items():
        variables[name] = block = arrays.graph.add(graph.Local(whole.where, (), name))
        arrays.declare(block, arrays.shape(whole)[len(stack) :], arrays.dtype(whole))
    return variables, {variables[name]: whole for name, whole in wholes.items()}


def stacked(
    arrays: Arrays, stack: Shape, roots: Sequence[Node], given: Mapping[Node, Node]
) -> list[Node]:
    """`given` has the whole stack for each variable that stands for one block of it."""
    stacking = _Stacking(arrays, stack, given)
    stacking.follow(roots)
    return list(map(stacking.spread, roots))


class _Stacking:
    def __init__(self, arrays: Arrays, stack: Shape, given: Mapping[Node, Node]) -> None:
        self._arrays = arrays
        self._graph = arrays.graph
        self._stack = stack
        self._done = dict(given)

    def follow(self, roots: Sequence[Node]) -> None:
        done = self._done
        for node in graph.walk_all(roots, lambda node: node not in done):
            if node not in done and any(operand in done for operand in node.operands):
                done[node] = found = self._stacked(node)
                if node in self._graph.labels:
                    self._graph.labels.setdefault(found, self._graph.labels[node])

    def spread(self, node: Node) -> Node:
        shape = self._stack + self._arrays.shape(node)
        return self._arrays.broadcast(self._done.get(node, node), shape)

    def _aligned(self, node: Node, rank: int) -> Node:
        """With axes of length 1 between the stack's and its own."""
        if node not in self._done:
            return node
        shape = self._stack + lengths.padded(self._arrays.shape(node), rank)
        found = self._arrays.reshaped(self._done[node], shape)
        assert found
        return found

    def _stacked(self, node: Node) -> Node:
        arrays, depth = self._arrays, len(self._stack)
        shape = self._stack + arrays.shape(node)
        if isinstance(node, Item):
            return self._graph.rebuild(node, [self._done[node.operands[0]]])
        if isinstance(node, blocks.Repeat):
            return self._repeat(node)
        if isinstance(node, blocks.Inlined):
            call, value = node.operands
            return self._graph.rebuild(node, [self._done[call], self.spread(value)])
        if isinstance(node, Call) and node.op.kind is not Kind.ELEMENTWISE:
            return self._call(node)
        if isinstance(node, blocks.View):
            own = (p if p.axis is None else p._replace(axis=p.axis + depth) for p in node.picks)
            picks = [*map(Pick, range(depth)), *own]
            return arrays.view(self._done[node.operands[0]], shape, picks)
        if isinstance(node, blocks.Gather):
            return self._gather(node, shape)
        if isinstance(node, blocks.Concat):
            parts = tuple(map(self.spread, node.operands))
            return self._graph.add(blocks.Concat(node.where, parts, shape, node.axis + depth))
        if isinstance(node, blocks.Total):
            return self._graph.add(blocks.Total(node.where, (self._done[node.operands[0]],), shape))
        operands = [self._aligned(operand, len(shape) - depth) for operand in node.operands]
        if isinstance(node, graph.Loop):
            carried = slice(1, len(node.body))
            operands[carried] = (arrays.broadcast(start, shape) for start in operands[carried])
        return self._graph.rebuild(node, operands)

    def _call(self, call: Call) -> Node:
        """Of a fold, or of an op with a signature, to which the stack is more of its batch."""
        op, depth = call.op, len(self._stack)
        given = dict(zip(op.positions, call.operands, strict=True))
        given |= {p.name: self.spread(given[p.name]) for p in op.tensors}
        if op.kind is not Kind.FUSED:
            axes = tuple(axis + depth for axis in fold_axes(call))
            value = axes[0] if op.kind is Kind.SCAN else axes
            given["axis"] = self._graph.constant(call.where, value)
        return self._graph.rebuild(call, given.values())

    def _gather(self, node: blocks.Gather, shape: Shape) -> Node:
        source, *own = node.operands
        indices = list(map(self.spread, own))
        if source in self._done:
            for axis, length in reversed(list(enumerate(self._stack))):
                counted = self._graph.add(blocks.Arange(node.where, (), (length,)))
                indices.insert(0, self._arrays.view(counted, shape, [Pick(axis)]))
        operands = (self._done.get(source, source), *indices)
        return self._graph.add(replace(node, operands=operands, shape=shape))

    def _repeat(self, repeat: blocks.Repeat) -> Node:
        """Where the blocks may end apart, each keeps its values until the last has."""
        arrays, loop = self._arrays, loops.opened(self._graph, repeat)
        first = 1 if self._ends_together(loop) else 0
        inner = _Stacking(arrays, self._stack, self._done)
        variables, starts, body = list(loop.variables), list(loop.operands), list(loop.body)
        for place, old in enumerate(loop.variables[first:], first):
            layout = self._stack + arrays.shape(old), arrays.dtype(old)
            inner._done[old] = variables[place] = new_variable(arrays, old, *layout)
        inner.follow(loop.body)
        starts[first:] = map(self.spread, starts[first:])
        body[first:] = map(inner.spread, body[first:])
        if not first:
            for place, old in enumerate(loop.variables):
                running = inner._aligned(loop.variables[0], len(arrays.shape(old)))
                choice = graph.Select(loop.where, (running, body[place], variables[place]))
                body[place] = self._graph.add(choice)
            variables.insert(0, new_variable(arrays, variables[0], (), dtypes.BOOL))
            for nodes in (starts, body):
                nodes.insert(0, arrays.summed_to(nodes[0], self._stack, ()))
        made = replace(
            repeat,
            operands=tuple(starts),
            variables=tuple(variables),
            body=tuple(body),
            shapes=tuple(map(arrays.shape, variables)),
        )
        found = closed(arrays, made)
        for place in range(len(loop.body)):
            item, moved = (
                self._graph.add(Item(loop.where, (each,), index))
                for each, index in ((repeat, place), (found, place + 1 - first))
            )
            self._done[item] = arrays.broadcast(moved, self._stack + arrays.shape(item))
        return found

    def _ends_together(self, loop: graph.Loop) -> bool:
        read = graph.walk_all([loop.operands[0], loop.body[0]])
        return not any(node in self._done or node in loop.variables[1:] for node in read)
