"""An op as the frameworks see it: choosing its step, and finding a step again by its key."""

import importlib
import sys
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache

import numpy as np

from opforge_core import _C
from opforge_core._catalogue import find_op
from opforge_core._dispatch.fused import tables_of
from opforge_core._faces.promotion import Given, Promotion, is_scalar
from opforge_core._faces.steps import loops
from opforge_core._faces.steps.blocks import FusedForward
from opforge_core._faces.steps.calls import WholeForward
from opforge_core._faces.steps.elementwise import Forward
from opforge_core._faces.steps.forms import Form
from opforge_core._faces.steps.step import OpStep, Step, stale_graph
from opforge_core._tables import Parameter, Signature

_NUMBERS = ((int,), (float,), (bool,))


class Operator:
    """Its tables are loaded at the first call."""

    def __init__(self, name: str, op: _C.Op) -> None:
        self.name = name  # as in shrink::soft_threshold
        self.op = op
        self._steps: dict[tuple[Given, ...], OpStep] = {}

    @cached_property
    def has_loop(self) -> bool:
        """Whether one loop runs it, with tensors and numbers for inputs. Else its step is whole."""
        definition = self.op._definition
        kind, parameters = definition.facts.kind, [p for p in definition.parameters if p.convert]
        if kind == "fused":
            axis = "axis" if tables_of(definition).takes_axis else None
            return all(p.name == axis or p.unchanged in _NUMBERS for p in parameters)
        return kind == "elementwise" and all(map(is_scalar, parameters))

    @cached_property
    def promotion(self) -> Promotion:
        return Promotion(self.op.__name__, self.op._definition)

    @cached_property
    def operands(self) -> tuple[Parameter, ...]:
        """The arguments, and then the parameters."""
        return tuple(sorted(self.op._definition.parameters, key=lambda p: p.convert is not None))

    def step(self, dtypes: tuple[Given, ...]) -> OpStep:
        """Of an op with a loop, for its operands' dtypes. A type stands for a Python number."""
        # A dtype equals the type of its numbers.
        key = (*dtypes, *map(type, dtypes))
        if key not in self._steps:
            given, promotion = self.promoted(dtypes), self.promotion
            by_order = promotion.orders_integers(given) and promotion.promote(given).kind == "f"
            signature = promotion.signature([np.dtype(np.int8)] * 2 if by_order else given)
            self._steps[key] = self._step_at(signature, by_order)
        return self._steps[key]

    def promoted(self, dtypes: Sequence[Given]) -> Sequence[Given]:
        """The operands' dtypes, in the order that `promotion` takes them."""
        if self.op._definition.facts.kind != "fused":
            return dtypes
        of_arguments = iter(dtypes)
        return [int if p.convert else next(of_arguments) for p in self.promotion.operands]

    def _step_at(self, signature: Signature, by_order: bool = False) -> OpStep:
        definition = self.op._definition
        if definition.facts.kind == "fused":
            return FusedForward(self.name, tables_of(definition), definition, signature)
        return Forward(self.name, self.op, signature, by_order)

    def step_named(self, text: str) -> OpStep:
        """`text` is the part of the step's key after the op's name."""
        if text.startswith("[") == self.has_loop:
            raise stale_graph(self.name)
        if not self.has_loop:
            return _whole_step(self, text)
        dtype, _, by_order = text.partition(" ")
        if (signature := self.promotion.signatures.find(dtype)) is None:
            raise stale_graph(self.name)
        return self._step_at(signature, bool(by_order))


@lru_cache(maxsize=1024)
def _whole_step(operator: Operator, text: str) -> WholeForward:
    return WholeForward(operator.name, operator.op, Form.parse(text), text)


@cache
def operator_of(op: _C.Op, pack: str) -> Operator:
    return Operator(f"{pack}::{op.__name__}", op)


def find_operator(name: str) -> Operator:
    pack, _, op_name = name.partition("::")
    if pack not in sys.modules:
        importlib.import_module(pack)
    return operator_of(find_op(f"{pack}.{op_name}"), pack)


@lru_cache(maxsize=4096)
def find_step(key: str) -> Step:
    if key.endswith(loops.ROUTE):
        return loops.Looped(find_step(key.removesuffix(loops.ROUTE)))
    name, text, *_ = key.split("/")
    return find_operator(name).step_named(text).follow(key)
