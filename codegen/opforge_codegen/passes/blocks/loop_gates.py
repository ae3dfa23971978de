"""Starting a loop only in the blocks that need it. See passes/gating.py."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from opforge_codegen.ir import blocks, graph
from opforge_codegen.ir.graph import Node
from opforge_codegen.ir.regions import Region
from opforge_codegen.passes.blocks.arrays import Arrays
from opforge_codegen.passes.gating import NodeGates, lazy_needs


def gated_blocks(
    arrays: Arrays, roots: Sequence[Node], running: Node | None = None
) -> tuple[Node, ...]:
    return _BlockGates(arrays, roots, running).gated(roots)


class _BlockGates(NodeGates):
    """A condition on a whole block serves through any step, and no other is used."""

    def __init__(self, arrays: Arrays, roots: Sequence[Node], running: Node | None) -> None:
        super().__init__(graph.walk_all(roots), running, arrays.scope.resolver)
        self._arrays = arrays

    def _joins_conditions(self) -> bool:
        return True

    def _needs(self, step: Node, region: Region) -> Sequence[Region]:
        if step.operands and self._arrays.shape(step.operands[0]) == ():
            return lazy_needs(step, region)
        return [region] * len(step.operands)

    def _rebuilt(self, step: Node, operands: list[Node], gate: Callable[[], Node | None]) -> Node:
        if not isinstance(step, graph.Loop):
            return self._graph.rebuild(step, operands)
        running, body = step.variables[0], step.body
        if body[0] is not running and (needed := gate()):
            operands[0] = self._logic("and", needed, operands[0])
        if isinstance(step, blocks.Repeat):
            body = gated_blocks(self._arrays, body, running)
        return self._graph.add(replace(step, operands=tuple(operands), body=body))
