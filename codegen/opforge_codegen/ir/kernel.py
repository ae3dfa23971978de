"""What an op computes for one block of its arguments, before it has dtypes.

A kernel's axes are those that it reads along. Batch axes, broadcasting and strides are the
driver's business, so an elementwise kernel has none.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from opforge_codegen.ir.graph import Extent, Fold, Index, Item, Load, Named, Node, walk_all


@dataclass(frozen=True, eq=False)
class Kernel:
    arguments: tuple[Named, ...]
    axes: tuple[str, ...]
    results: tuple[Node, ...]
    labels: Mapping[Node, str]  # the spec's names for its nodes

    @cached_property
    def nodes(self) -> list[Node]:
        return walk_all(self.results)


class Stage(NamedTuple):
    """Part of a kernel, as a function on single elements."""

    inputs: Mapping[Node, str]
    results: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class FoldKernel(Kernel):
    """One reduction or scan along one axis. Cut at the fold, it is four elementwise functions."""

    fold: Fold
    loads: tuple[Load, ...]  # of each tensor argument, at the `index`
    index: Index
    extent: Extent
    state: tuple[Item, ...]  # the fold's parts

    @cached_property
    def stages(self) -> Mapping[str, Stage]:
        fold, tensors = self.fold, self.arguments[: len(self.loads)]
        scalars: dict[Node, str] = {each: each.name for each in self.arguments[len(tensors) :]}
        elements: dict[Node, str] = {
            load: tensor.name for load, tensor in zip(self.loads, tensors, strict=True)
        }
        state: dict[Node, str] = {
            part: f"state:{part.index}" if self.state[1:] else "state" for part in self.state
        }
        count: dict[Node, str] = {self.extent: "count"} if fold.is_reduction else {}
        stages = {
            "start": Stage({}, fold.start),
            "element": Stage(elements | scalars | {self.index: "position"}, fold.operands),
            "combine": Stage({side: side.name for side in (*fold.left, *fold.right)}, fold.combine),
            "finish": Stage(state | count | scalars, self.results),
        }
        return {key: stage for key, stage in stages.items() if stage.results}
