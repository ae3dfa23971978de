"""The derivative of a loop on whole blocks, which visits its steps in reverse.

As for an elementwise loop, each variable on the way has a gradient, and a flag for where that is
live unless it is so everywhere. An outside value's is a sum over the steps, added to in place.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from opforge_codegen.ir import blocks, dtypes, graph, lengths, loops
from opforge_codegen.ir.graph import Local, Node
from opforge_codegen.ir.lengths import Shape
from opforge_codegen.passes.blocks.arrays import Arrays
from opforge_codegen.passes.blocks.loops import closed, new_variable


class Flagged(NamedTuple):
    gradient: Node
    is_live: Node | None  # None: everywhere


# From the gradients of some nodes to those of the wanted variables, which are 0 where not live.
# The last argument has what each is to be added to.
PullBack = Callable[
    [list[tuple[Node, Flagged]], Collection[Local], Mapping[Local, Node]], Mapping[Local, Flagged]
]


def reversed_loop(
    arrays: Arrays,
    loop: blocks.Repeat,
    wanted: Collection[Local],
    seeds: Mapping[Local, Flagged],
    pull_back: PullBack,
) -> dict[Local, Flagged]:
    """From the gradients of some variables' last values, to those of each wanted one's first."""
    return _Reversal(arrays, loop, wanted, seeds, pull_back).gradients()


def is_computed(node: Node) -> bool:
    """Whether a 0 sent to it could turn to NaN. A loop's variable may stand for anything."""
    while isinstance(node, blocks.View):
        node = node.operands[0]
    return type(node) is not graph.Variable


class _Reversal:
    def __init__(
        self,
        arrays: Arrays,
        loop: blocks.Repeat,
        wanted: Collection[Local],
        seeds: Mapping[Local, Flagged],
        pull_back: PullBack,
    ) -> None:
        self._arrays = arrays
        self._loop = loop
        self._seeds = seeds
        self._pull_back = pull_back
        self._next = {v: n for v, n in zip(loop.variables, loop.body, strict=False) if v in wanted}
        self._no, self._yes = (arrays.graph.constant(loop.where, each) for each in (False, True))
        self._gradients = {v: self._variable("grad", v, arrays.shape(v)) for v in wanted}

    def _variable(self, prefix: str, of: Local, shape: Shape) -> Local:
        dtype = dtypes.BOOL if prefix == "live" else self._arrays.dtype(of)
        return new_variable(self._arrays, replace(of, name=f"{prefix}_{of.name}"), shape, dtype)

    def _test(self, flagged: Flagged | None) -> Node:
        return self._no if flagged is None else flagged.is_live or self._yes

    def _step(self) -> tuple[dict[Local, Local], Mapping[Local, Flagged]]:
        """The flags of those that are carried, each no larger than it must be; and the undoing."""
        arrays, gradients = self._arrays, self._gradients
        sums = {v: gradient for v, gradient in gradients.items() if v not in self._next}
        shapes: dict[Local, Shape] = {}
        flags: dict[Local, Local] = {}
        found = self._seeds
        while True:
            before = dict(shapes)
            for variable in self._next:
                if (test := self._test(found.get(variable))) is not self._yes:
                    both = lengths.broadcast([shapes.get(variable, ()), arrays.shape(test)])
                    assert both is not None
                    shapes[variable] = both
            if shapes == before and found is not self._seeds:
                return flags, found
            flags = {v: self._variable("live", v, shape) for v, shape in shapes.items()}
            seeds = [(node, Flagged(gradients[v], flags.get(v))) for v, node in self._next.items()]
            found = self._pull_back(seeds, gradients, sums)

    def gradients(self) -> dict[Local, Flagged]:
        arrays, loop = self._arrays, self._loop
        zero = arrays.graph.constant(loop.where, 0)
        flags, found = self._step()
        carried: dict[Local, tuple[Node, Node]] = {}  # each with its first and next value
        for variable, flag in flags.items():
            carried[flag] = self._test(self._seeds.get(variable)), self._test(found.get(variable))
        for variable, operand in loop.outside:
            if variable in self._gradients and is_computed(operand):
                test = self._test(found.get(variable))
                flag = flags[variable] = self._variable("live", variable, arrays.shape(test))
                either = arrays.scope.resolver.apply("or", flag, test, where=loop.where)
                carried[flag] = self._no, either
        for variable, gradient in self._gradients.items():
            first = self._seeds[variable].gradient if variable in self._seeds else zero
            unchanged = zero if variable in self._next else gradient
            carried[gradient] = first, found[variable].gradient if variable in found else unchanged
        last = self._last_values(carried)
        return {
            variable: Flagged(last[gradient], last[flags[variable]] if variable in flags else None)
            for variable, gradient in self._gradients.items()
        }

    def _last_values(self, carried: Mapping[Local, tuple[Node, Node]]) -> dict[Local, Node]:
        arrays, loop, own = self._arrays, self._loop, len(self._loop.body)
        starts, undo = (
            tuple(
                arrays.broadcast(arrays.cast(values[side], arrays.dtype(v)), arrays.shape(v))
                for v, values in carried.items()
            )
            for side in (0, 1)
        )
        reverse = replace(
            loop,
            operands=(*loop.operands[:own], *starts, *loop.operands[own:]),
            variables=(*loop.variables[:own], *carried, *loop.variables[own:]),
            undo=undo,
            shapes=(*loop.shapes, *map(arrays.shape, carried)),
        )
        made = closed(arrays, loops.opened(arrays.graph, reverse))
        arrays.graph.labels.setdefault(made, "reverse")
        return {
            variable: arrays.graph.add(graph.Item(loop.where, (made,), place))
            for place, variable in enumerate(carried, own)
        }
