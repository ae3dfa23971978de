"""A fold within a block, as calls of its stages. A CPU and a GPU order them differently."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

from opforge_codegen.ir.blocks import FoldStages
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.scalar import Function
from opforge_codegen.targets.c.functions import c_type
from opforge_codegen.targets.c.nests import Indices, count_of, offset_of

State = Sequence[str]  # the names of its parts


@dataclass(frozen=True)
class Fold:
    stages: FoldStages
    extents: Indices  # of its tensors
    read: Callable[[Indices], list[str]]  # an element of each tensor
    scalars: Sequence[str]  # its parameters
    call: Callable[[Function, Sequence[str]], list[str]]

    @property
    def along(self) -> Indices:
        return tuple(self.extents[axis] for axis in self.stages.axes)

    @property
    def kept(self) -> Indices:
        return tuple(1 if axis in self.stages.axes else n for axis, n in enumerate(self.extents))

    @property
    def parts(self) -> list[DType]:
        return [value.dtype for value in self.stages.combine.results]

    def at(self, kept: Indices, along: Indices) -> Indices:
        chosen = dict(zip(self.stages.axes, along, strict=True))
        return tuple(chosen.get(axis, index) for axis, index in enumerate(kept))

    def element(self, kept: Indices, along: Indices) -> State:
        values, element = self.read(self.at(kept, along)), self.stages.element
        if element is None:
            return values
        arguments = [*values, *self.scalars, str(offset_of(along, self.along))]
        return self.call(element, arguments[: len(element.parameters)])

    def combine(self, left: State, right: State) -> State:
        return self.call(self.stages.combine, [*left, *right])

    def start(self) -> State:
        """Without a `start`, the sum of an adjoint; any other fold has elements."""
        if self.stages.start:
            return self.call(self.stages.start, [])
        return [f"({c_type(dtype)}){{0}}" for dtype in self.parts]

    def finish(self, state: State) -> Sequence[str]:
        if not self.stages.finish:
            return state
        count = [] if self.stages.is_scan else [str(count_of(self.along))]
        return self.call(self.stages.finish, [*state, *count, *self.scalars])

    def unrolled_elements(self, kept: Indices) -> list[State]:
        return [self.element(kept, at) for at in product(*(range(int(n)) for n in self.along))]

    def unrolled_total(self, kept: Indices) -> State:
        states = self.unrolled_elements(kept)
        while len(states) > 1:
            pairs = map(self.combine, states[::2], states[1::2])
            states = [*pairs, *states[len(states) // 2 * 2 :]]
        return states[0] if states else self.start()
