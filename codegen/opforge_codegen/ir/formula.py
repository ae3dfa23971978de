"""An expression on whole tensors, which a face evaluates with its own ops."""

from dataclasses import dataclass
from functools import cached_property

from opforge_codegen.ir.graph import Call, Graph, Named, Node, walk
from opforge_codegen.ir.loops import with_bodies
from opforge_codegen.ir.model import Op


@dataclass(frozen=True, eq=False)
class Formula:
    op: Op
    name: str
    graph: Graph
    parameters: tuple[Named, ...]
    root: Node
    model: Named | None  # the tensor whose precision and device constants take
    unrounded: frozenset[Node]  # made of parameters alone, and so computed in float64
    rounded: frozenset[Node]  # those of them that take the model's precision beside a tensor
    is_taped: bool  # the runtime guards its branches

    @cached_property
    def nodes(self) -> list[Node]:
        return walk(self.root)

    @property
    def callees(self) -> frozenset[Op]:
        return frozenset(node.op for node in with_bodies(self.nodes) if isinstance(node, Call))
