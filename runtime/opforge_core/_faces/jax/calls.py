"""A step as JAX's primitives carry it, and as the text by which a compiled program names it."""

import hashlib
import json
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from opforge_core import _C
from opforge_core._dtypes import read_dtype
from opforge_core._faces.operators import find_step
from opforge_core._faces.steps.elementwise import ElementwiseStep
from opforge_core._faces.steps.lengths import Dims
from opforge_core._faces.steps.step import OpStep, Step, stale_graph


class Output(NamedTuple):
    core: Dims
    dtype: str
    model: int | None = None  # the operand whose batch it has, or else it has the whole batch
    box: str | None = None


class Call(NamedTuple):
    """Every operand and output starts with `depth` batch axes, each of length 1 or the batch's.

    A boxed array has one more axis at its end, of each element's bytes. That takes a Python number
    or a saved value through JAX with all its 64 bits. With no bytes it is a blank: zeros, or just
    a shape.
    """

    step: Step
    depth: int
    boxes: tuple[str | None, ...]  # the dtype of each operand that is boxed
    outputs: tuple[Output, ...]
    mapped: int = 0  # the leading axes along which vmap keeps the samples' gradients apart
    loops: bool = False  # the step takes one of those samples at a time
    # The op gives a last output, and its derivatives take it as a last operand: a flag for each
    # block that failed. That keeps the op's checks in a program that uses only its gradient.
    guarded: bool = False
    checks: bool = False  # `requires` is left for the program to check, on traced parameters
    gradients: int = 0  # a bit for each operand of a derivative in which it is linear
    in_place: bool = False  # an output may take the memory of an operand that is donated
    # The rest is settled when the program is made.
    grouped: int = 0  # how many axes the batch has, if lowering.py splits it into groups
    gives_nan: Literal["never", "for bad data", "for any error"] = "for bad data"

    def __repr__(self) -> str:
        return self.step.key

    def batch(self, shapes: Sequence[Dims]) -> Dims:
        columns = zip(*(shape[: self.depth] for shape in shapes), strict=True)
        return tuple([next((n for n in column if n != 1), 1) for column in columns])

    def output_shapes(self, shapes: Sequence[Dims]) -> list[Dims]:
        batch = self.batch(shapes)
        return [
            (*batch[: self.mapped], *own[self.mapped : self.depth], *output.core)
            for output in self.outputs
            for own in [batch if output.model is None else shapes[output.model]]
        ]


class Narrowing(ElementwiseStep):
    """A copy of a traced Python integer. Its call's output is narrower, and so is checked."""

    kernel = None

    @staticmethod
    @cache
    def of(op_name: str, dtype: str) -> "Narrowing":
        dtypes = (read_dtype(dtype),)
        return Narrowing(f"{op_name}/{dtype}", dtypes, dtypes, 0)

    def run(self, inputs: Sequence[_C.Tensor], outputs: Sequence[_C.Tensor]) -> None:
        _C.copy_into(outputs[0], inputs[0])


def _find(key: str) -> Step:
    name, _, rest = key.partition("/")
    return find_step(key) if "::" in name else Narrowing.of(name, rest)


def _build_of(key: str) -> str:
    """It changes if a new build of the pack would give the op another graph."""
    return _digest_of_facts(_find("/".join(key.split("/")[:2])))


@lru_cache(maxsize=4096)
def _digest_of_facts(step: Step) -> str:
    return _digest(repr(step.traced_facts())) if isinstance(step, OpStep) else ""


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def to_text(call: Call) -> str:
    """It holds no address, so that JAX's cache on disk and an exported program can use it."""
    # The buffers have the shapes.
    outputs = [(None, output.dtype, None, output.box) for output in call.outputs]
    fields = call._asdict() | {"step": call.step.key, "outputs": outputs}
    rest = json.dumps([_build_of(call.step.key), *fields.values()], separators=(",", ":"))
    return f"{_digest(rest)} {rest}"


def from_text(text: str) -> Call:
    build, key, depth, boxes, outputs, *rest = json.loads(text.partition(" ")[2])
    if build != _build_of(key):
        raise stale_graph(key.partition("/")[0])
    return Call(_find(key), depth, tuple(boxes), tuple([Output(*each) for each in outputs]), *rest)
