"""What the generated module of an op with a signature says."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from opforge_core._dispatch.fused.shapes import CoreShapes
from opforge_core._dispatch.requirements import Conditions
from opforge_core._dtypes import DType
from opforge_core._tables import Function


class BlockLoop(NamedTuple):
    capsule: object  # None in a pack built without C, or for a gradient that runs op by op
    in_lanes: object  # the capsule of its form for short blocks, or None
    inputs: Sequence[str]
    outputs: Sequence[str]  # of a gradient's loop, the arguments that they are for
    path: tuple[str, str, str]  # its pack, op and name, by which a plug-in finds its own


class FusedGradient(NamedTuple):
    loop: BlockLoop
    sources: Sequence[str]  # what it needs, op by op too
    formula: Function | None  # None: the kernel's formula is differentiated


@dataclass
class Variant:
    """The op at one compute dtype."""

    formula: Function
    loop: BlockLoop
    saved: Mapping[str, DType]  # what the loop gives for backward: a number for each block
    packed: frozenset[str]  # the arguments and results whose blocks it takes side by side
    checks_indices: bool
    gradients: dict[tuple[str, ...], FusedGradient] = field(default_factory=dict)


@dataclass(eq=False)
class FusedOp:
    name: str
    tensors: Sequence[str]
    results: Sequence[str]  # as a formula names them
    grads: Mapping[str, str]  # the result that each is for
    settings: Sequence[str]
    takes_axis: bool
    shapes: CoreShapes
    uniforms: Function
    dimensions: Function | None
    requires: Conditions | None
    assumes: Conditions | None
    saves_copies: frozenset[str]  # of these arguments, or of `result`
    variants: dict[str, Variant] = field(default_factory=dict)
