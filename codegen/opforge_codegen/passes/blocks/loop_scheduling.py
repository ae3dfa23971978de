"""The passes of each step of a loop on whole blocks."""

from dataclasses import replace

from opforge_codegen.ir import blocks, loops
from opforge_codegen.ir.blocks import BlockLoop
from opforge_codegen.ir.graph import Node
from opforge_codegen.passes.blocks import scheduling
from opforge_codegen.passes.blocks.arrays import Arrays


def with_steps(arrays: Arrays, name: str, outer: BlockLoop) -> BlockLoop:
    """A step is scheduled as a kernel of its own, from the variables to their next values."""
    repeats = (node for node in outer.stored if isinstance(node, blocks.Repeat))
    return replace(outer, steps={each: _step(arrays, f"{name}_step", each) for each in repeats})


def _step(arrays: Arrays, name: str, loop: blocks.Repeat) -> BlockLoop:
    statics: dict[Node, Node] = {local: node for local, node in loop.outside if local.is_static}
    body = scheduling.without_inlined(arrays, loops.substituted(arrays.graph, loop.body, statics))
    inputs: dict[Node, str] = {v: v.name for v in (loop.count, *loop.variables) if v not in statics}
    outputs = [(node, variable.name) for node, variable in zip(body, loop.variables, strict=False)]
    return with_steps(arrays, name, scheduling.schedule(arrays, name, inputs, outputs))
