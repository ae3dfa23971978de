"""What all steps have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import starmap
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._catalogue import core_op
from opforge_core._dtypes import DType
from opforge_core._faces.steps.lengths import PLAIN, Dims, Lengths
from opforge_core._tensor.rules import cast

_shape_of = attrgetter("shape")


class Pullback(NamedTuple):
    """Gives the gradients of the inputs at `targets`."""

    targets: tuple[int, ...]
    # Indices into: the outputs' gradients, the inputs, the outputs, then the inputs and outputs
    # again, where no value is read.
    sources: tuple[int, ...]
    step: "Step | None"  # None passes the one source on unchanged


@dataclass(eq=False)
class Step:
    key: str  # the route to this step, by which a compiled graph finds it in any process
    inputs: tuple[DType, ...]
    outputs: tuple[DType, ...]
    parameters: int  # a bit for each input that is a parameter of the op, and so has no gradient
    saved: int = field(default=0, init=False)  # how many of the last outputs only backward reads
    is_direct: bool = field(default=True, init=False)  # else `run` copies what `compute` gives
    # A bit beyond the inputs'. Among those wanted, it has the gradients check the indices again.
    recheck: int = field(default=0, init=False)
    _pullbacks: dict[tuple[int, int], tuple[Pullback, ...]] = field(
        default_factory=dict, init=False
    )

    def run(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """Fill `outputs`. The inputs of an elementwise step broadcast to their shape."""
        raise NotImplementedError

    def shapes(self, given: Sequence[Dims], lengths: Lengths = PLAIN) -> list[Dims]:
        """The outputs', from the inputs'."""
        raise NotImplementedError

    def compute(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """The outputs, in any layout, and perhaps in the memory of an input or of each other."""
        outputs = list(starmap(_C.empty, _output_forms(self, *map(_shape_of, inputs))))
        if outputs[0].size or isinstance(self, BlockStep):
            self.run(inputs, outputs)
        return outputs

    @property
    def op_name(self) -> str:
        return self.key.partition("/")[0]

    def pullbacks(self, wanted: int, unused: int = 0) -> tuple[Pullback, ...]:
        """For the inputs whose bit is set; those that have no gradient are left out.

        `unused` has a bit for each output whose gradient is absent. Those are no sources.
        """
        if (wanted, unused) not in self._pullbacks:
            self._pullbacks[wanted, unused] = self._derive(wanted, unused)
        return self._pullbacks[wanted, unused]

    def values_read(self, wanted: int) -> set[int]:
        """The places, among the inputs and then the outputs, that these pullbacks must keep."""
        count = len(self.outputs)
        return {source - count for each in self.pullbacks(wanted) for source in each.sources}

    def follow(self, key: str) -> "Step":
        """The derivative of this step, of whatever order, that has this key."""
        if key == self.key:
            return self
        masks = key.removeprefix(f"{self.key}/").partition(":")[0]
        for pullback in self.pullbacks(*map(int, masks.split("-"))):
            if pullback.step and f"{key}/".startswith(f"{pullback.step.key}/"):
                return pullback.step.follow(key)
        raise stale_graph(self.op_name)

    def _derive(self, wanted: int, unused: int) -> tuple[Pullback, ...]:
        raise NotImplementedError


class OpStep(Step):
    """The op itself, which has an operator of its own."""

    name: str

    def traced_facts(self) -> object:
        """All that a compiled graph has built in. The kernels it looks up as it runs."""
        raise NotImplementedError


class BlockStep(Step):
    """One that isn't elementwise. Leading axes are a batch, unless no input has a rank."""

    ranks: tuple[int | None, ...]  # each input's number of core axes; None if it has no batch

    @property
    def has_batch(self) -> bool:
        return any(rank is not None for rank in self.ranks)


@lru_cache(maxsize=256)
def _output_forms(step: Step, *shapes: Dims) -> list[tuple[Dims, DType, str]]:
    return [(*form, "cpu") for form in zip(step.shapes(shapes), step.outputs, strict=True)]


def stale_graph(name: str) -> RuntimeError:
    return RuntimeError(
        f"{name}: this graph was compiled for another build of the pack; trace it again, and "
        "clear the compiler's cache"
    )


class located:
    """Puts the op's name before a mistake in shapes or indices. A generator would be slower."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, np.exceptions.AxisError):
            raise np.exceptions.AxisError(error.axis, error.ndim, self._name) from None  # type: ignore[arg-type]
        if isinstance(error, IndexError | ValueError):
            error.args = (f"{self._name}: {error}",)


def conform(result: Tensor, grad: Tensor) -> Tensor:
    """A formula may give a complex value for a real input, or the reverse."""
    if result.dtype.kind == "c" and grad.dtype.kind != "c":
        result = core_op("real")(result)
    return result if result.dtype == grad.dtype else cast(result, grad.dtype)


def bits(mask: int) -> tuple[int, ...]:
    return tuple(index for index in range(mask.bit_length()) if mask >> index & 1)


def store(output: Tensor, value: Tensor | None) -> None:
    """None stands for zeros."""
    _C.copy_into(
        output, _C.empty((), bool, output.device, True) if value is None else conform(value, output)
    )


def mask(flags: Sequence[bool]) -> int:
    return sum(flag << index for index, flag in enumerate(flags))
