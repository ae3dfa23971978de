"""The passes of each step of a loop on whole blocks."""

from collections.abc import Iterator
from dataclasses import replace

from opforge_codegen.ir import blocks, loops
from opforge_codegen.ir.blocks import BlockLoop
from opforge_codegen.ir.graph import Node
from opforge_codegen.passes.blocks import scheduling
from opforge_codegen.passes.blocks.arrays import Arrays


def with_steps(arrays: Arrays, name: str, outer: BlockLoop) -> BlockLoop:
    """A step is scheduled as a kernel of its own, from the variables to their next values."""
    repeats = (node for node in outer.stored if isinstance(node, blocks.Repeat))
    return replace(outer, steps={each: tuple(_bodies(arrays, name, each)) for each in repeats})


def _bodies(arrays: Arrays, name: str, loop: blocks.Repeat) -> Iterator[BlockLoop]:
    statics: dict[Node, Node] = {local: node for local, node in loop.outside if local.is_static}
    inputs: dict[Node, str] = {v: v.name for v in (loop.count, *loop.variables) if v not in statics}
    names = (variable.name for variable in loop.variables)
    for title, roots in ((f"{name}_step", loop.body), (f"{name}_undo", loop.undo)):
        if roots:
            nodes = scheduling.without_inlined(
                arrays, loops.substituted(arrays.graph, roots, statics)
            )
            outputs = [(node, next(names)) for node in nodes]
            yield with_steps(arrays, title, scheduling.schedule(arrays, title, inputs, outputs))
