"""Steps as torch.library operators: one for each op, and one for all derivatives."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property, reduce
from operator import or_
from typing import Any

import numpy as np
import torch
from torch import Tensor

from opforge_core import _C
from opforge_core._dispatch.fused import tables_of
from opforge_core._faces.promotion import Given, Promotion
from opforge_core._faces.steps.blocks import BlockStep, FusedForward
from opforge_core._faces.steps.elementwise import Forward, OpStep, Step
from opforge_core._faces.torch import block_shapes, memory
from opforge_core._tables import Parameter, Signature

Outputs = tuple[Tensor, ...]

operators: dict[str, "Operator"] = {}  # by qualified name, as in shrink::soft_threshold


def _key_set(*names: str) -> torch._C.DispatchKeySet:
    keys = (torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, name)) for name in names)
    return reduce(or_, keys)


# Tracing, transforms, subclasses, lazy conjugates and other devices each add a key to these.
_NO_MODES = _key_set("BackendSelect", "ADInplaceOrView")
_PLAIN_TENSOR = _key_set("CPU", "ADInplaceOrView", "AutogradCPU", "AutocastCPU")
AUTOCAST = _key_set("AutocastCPU")
_HALVES = frozenset((torch.float16, torch.bfloat16))


def name_in_torch(name: str) -> str:
    """`torch.ops.<pack>.name` is the namespace's own name."""
    return name + "__" * name.endswith("::name")


class Operator:
    """One op of a pack. Its tables are loaded at the first call."""

    def __init__(self, name: str, op: _C.Op) -> None:
        self.name = name
        self.op = op
        self._steps: dict[tuple[torch.dtype | type, ...], OpStep] = {}

    @cached_property
    def promotion(self) -> Promotion:
        return Promotion(self.op.__name__, self.op._definition)

    @cached_property
    def operands(self) -> tuple[Parameter, ...]:
        """The arguments, and then the parameters."""
        return tuple(sorted(self.op._definition.parameters, key=lambda p: p.convert is not None))

    @cached_property
    def overload(self) -> Callable[..., Any]:
        pack, _, name = name_in_torch(self.name).partition("::")
        return getattr(getattr(torch.ops, pack), name).default  # type: ignore[no-any-return]

    def step_for(self, tensors: Sequence[Tensor]) -> OpStep:
        return self.step(tuple(tensor.dtype for tensor in tensors))

    def step(self, dtypes: tuple[torch.dtype | type, ...]) -> OpStep:
        """A type among `dtypes` stands for a Python scalar."""
        if dtypes not in self._steps:
            given = self._given(dtypes)
            promotion = self.promotion
            by_order = promotion.orders_integers(given) and promotion.promote(given).kind == "f"
            signature = promotion.signature([np.dtype(np.int8)] * 2 if by_order else given)
            self._steps[dtypes] = self.step_at(signature, by_order)
        return self._steps[dtypes]

    def step_at(self, signature: Signature, by_order: bool = False) -> OpStep:
        return Forward(self.name, self.op, signature, by_order)

    def _given(self, dtypes: tuple[torch.dtype | type, ...]) -> list[Given]:
        return [self._read(dtype) for dtype in dtypes]

    def widens(self, dtypes: tuple[torch.dtype | type, ...]) -> bool:
        """Whether autocast is on, and the op has float32 but lacks the half precision given."""
        if not torch.is_autocast_enabled("cpu") or _HALVES.isdisjoint(dtypes):
            return False
        names = self.promotion.signatures.names
        promoted = self.promotion.promote(self._given(dtypes))
        return (
            memory.to_torch(promoted) in _HALVES
            and promoted.name not in names
            and "float32" in names
        )

    def _read(self, dtype: torch.dtype | type) -> Given:
        if isinstance(dtype, type):
            return dtype
        if (ours := memory.from_torch(dtype)) is None:
            raise self.promotion.refusal(dtype)
        return ours


class FusedOperator(Operator):
    """An op with a signature."""

    def step_at(self, signature: Signature, by_order: bool = False) -> OpStep:
        definition = self.op._definition
        return FusedForward(self.name, tables_of(definition), definition, signature)

    def _given(self, dtypes: tuple[torch.dtype | type, ...]) -> list[Given]:
        of_arguments = map(self._read, dtypes)
        return [int if p.convert else next(of_arguments) for p in self.promotion.operands]


def widened(value: Any) -> Any:
    return value.float() if isinstance(value, Tensor) and value.dtype in _HALVES else value


@cache
def find_step(key: str) -> Step:
    name, dtype, *_ = key.split("/")
    operator = operators[name]
    signature = operator.promotion.signatures.find(dtype)
    assert signature is not None
    return operator.step_at(signature).follow(key)


def is_plain(inputs: Sequence[Tensor]) -> bool:
    """Whether the dispatcher has nothing to add but derivatives."""
    return (
        torch._C._dispatch_tls_local_include_set() == _NO_MODES
        and all(torch._C._dispatch_keys(tensor) == _PLAIN_TENSOR for tensor in inputs)
        and not torch.overrides.has_torch_function(inputs)
        and not torch._C._autograd._profiler_enabled()
    )


def evaluate(step: Step, inputs: Sequence[Tensor]) -> Outputs:
    """Run a step that needs no derivative."""
    return tuple(memory.compute(step, inputs)) if is_plain(inputs) else dispatch(step, inputs)


def dispatch(step: Step, inputs: Sequence[Tensor]) -> Outputs:
    """Run a step through its operator, where tracing and tensor subclasses can see it."""
    if not isinstance(step, OpStep):
        return tuple(torch.ops.opforge.derivative.default(step.key, inputs))
    results = operators[step.name].overload(*inputs)
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def check_devices(name: str, tensors: Sequence[Tensor]) -> None:
    for tensor in tensors:
        if tensor.layout != torch.strided or tensor.is_nested:
            raise TypeError(f"{name}: sparse and nested tensors are not supported")
        if not (tensor.is_cpu or tensor.is_meta):
            raise NotImplementedError(
                f"{name}: runs on CPU tensors only, but got one on {tensor.device}; "
                "move it with .cpu()"
            )
        if tensor.is_meta != tensors[0].is_meta:
            raise RuntimeError(f"{name}: got tensors on devices cpu and meta")


def batch(
    run: Callable[[Step, Sequence[Tensor]], Outputs],
    step: Step,
    inputs: Sequence[Tensor],
    batch_axes: Sequence[int | None],
) -> Outputs:
    """The vmap rule: with each batch axis in front of all others, broadcasting does the rest."""
    if isinstance(step, BlockStep):
        return block_shapes.batch(run, step, inputs, batch_axes)
    pairs = list(zip(inputs, batch_axes, strict=True))
    rank = max(tensor.ndim - (axis is not None) for tensor, axis in pairs)
    aligned = []
    for tensor, axis in pairs:
        if axis is not None:
            tensor = tensor.movedim(axis, 0)
            while tensor.ndim <= rank:
                tensor = tensor.unsqueeze(1)
        aligned.append(tensor)
    return run(step, aligned)
