"""The nodes that move between the elements of a block, in a kernel with core dimensions.

Every other node of such a kernel acts on each element, and broadcasts its operands; or is a call
of a reduction or scan, which keeps its axes.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.graph import Loop, Node
from opforge_codegen.ir.lengths import Shape, Size
from opforge_codegen.ir.scalar import Function

LARGEST_UNROLLED = 16  # elements of a fixed shape that are kept in registers


class Pick(NamedTuple):
    """An index into one axis of an array: `start + step * i`, for the index `i` along `axis`."""

    axis: int | None  # None: only `start`
    start: Size = 0
    step: int = 1


@dataclass(eq=False, slots=True)
class Shaped(Node):
    shape: Shape

    def head(self) -> Hashable:
        return self.shape


class Arange(Shaped):
    """0, 1, 2 and so on."""


@dataclass(eq=False, slots=True)
class View(Shaped):
    """A slice, transpose or broadcast of the operand, with a Pick for each of its axes."""

    picks: tuple[Pick, ...]

    def head(self) -> Hashable:
        return self.shape, self.picks


class Rarely(View):
    """One bool for the whole block. If false, a choice on it skips its first branch's passes."""


class Gather(Shaped):
    """An array, then a computed index for each of its axes. Out of range, it is any value."""


class SafeGather(Gather):
    """One whose indices can't be out of range, so that it never fails. Its reads are still
    guarded: a vectorised pass may get an index wrong before it is redone for its rare inputs."""


class WindowGather(SafeGather):
    """One whose indices step evenly from 0, so that its reads need no guard."""


@dataclass(eq=False, slots=True)
class Concat(Shaped):
    axis: int

    def head(self) -> Hashable:
        return self.axis


class Total(Shaped):
    """The operand summed over the axes on which the shape has 1. Bools add as `or`."""


@dataclass(eq=False, slots=True)
class Place(Shaped):
    """The adjoint of a View: zeros, with the operand's elements at the picks."""

    picks: tuple[Pick, ...]

    def head(self) -> Hashable:
        return self.shape, self.picks


class Scatter(Shaped):
    """The adjoint of a Gather: values, then their indices. Those out of range are dropped."""


class WindowScatter(Scatter):
    """The adjoint of a WindowGather."""


class Accumulate(Shaped):
    """The sum of its operands. A Place or Scatter stands only here, so that it costs no zeros."""


class Inlined(Node):
    """A call of an op with a signature, kept for its written backward; then its kernel's value."""


@dataclass(eq=False, slots=True)
class Repeat(Loop):
    """A loop that a whole block takes together. Each variable that it carries has its own shape."""

    shapes: tuple[Shape, ...] = ()


class Sizes(NamedTuple):
    """What a loop reads of the values that Python works out once for a call."""

    extents: Mapping[Size, Node]  # never negative
    offsets: Mapping[Size, Node]
    places: Mapping[Node, tuple[bool, int]]  # whether it is among the reals, and its number there


class Piece(NamedTuple):
    """Elementwise work, as a function of one element of each leaf."""

    function: Function
    leaves: tuple[Node, ...]


class FoldStages(NamedTuple):
    element: Function | None  # None: the operands are the state
    combine: Function
    finish: Function | None
    start: Function | None
    axes: tuple[int, ...]
    is_scan: bool
    is_over_windows: bool = False  # so it is likely to be short, and to have many results


@dataclass(frozen=True, eq=False)
class BlockLoop:
    """A typed kernel with core dimensions, cut into the pieces that its passes compute."""

    name: str
    inputs: Mapping[Node, str]
    outputs: tuple[tuple[Node, str], ...]
    failure: Node | None  # whether an index is out of range
    may_be_summed: bool  # its outputs are gradients, and it adds to one that the batch shares
    stored: tuple[Node, ...]  # each has a pass of its own, in this order
    guards: Mapping[Node, tuple[Node, ...]]  # a pass is needed only where all of its own hold
    pieces: Mapping[Node, Piece]
    folds: Mapping[Node, FoldStages]
    additions: Mapping[DType, Function]
    shapes: Mapping[Node, Shape]
    dtypes: Mapping[Node, DType]
    labels: Mapping[Node, str]
    sizes: Sizes
    # Of each Repeat: one step, and in a derivative the undoing of one.
    steps: Mapping[Node, tuple["BlockLoop", ...]] = field(default_factory=dict)

    @property
    def functions(self) -> list[Function]:
        stages = (stage for fold in self.folds.values() for stage in fold[:4] if stage)
        pieces = (piece.function for piece in self.pieces.values())
        inner = (f for bodies in self.steps.values() for body in bodies for f in body.functions)
        return list(dict.fromkeys([*pieces, *stages, *self.additions.values(), *inner]))


def fixed_size(shape: Shape) -> int | None:
    """The number of elements, if it is known and small enough to unroll."""
    size = 1
    for length in shape:
        if not isinstance(length, int):
            return None
        size *= length
    return size if 0 < size <= LARGEST_UNROLLED else None
