"""A call of a pack's function, outside Dynamo."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from opforge_core._constants import ROLES
from opforge_core._dtypes import DType, result_type
from opforge_core._faces import calling
from opforge_core._faces.framework import Framework
from opforge_core._faces.operators import Operator
from opforge_core._faces.steps.forms import mapped
from opforge_core._faces.steps.lengths import Dims
from opforge_core._faces.steps.step import Step
from opforge_core._faces.torch import (
    autograd,
    cuda,
    internals,
    library,
    memory,
    plans,
    scalars,
    views,
    writing,
)
from opforge_core._faces.torch.lengths import TorchLengths

_HALVES = frozenset((torch.float16, torch.bfloat16))
_CPU = torch.device("cpu")


class Torch(TorchLengths, Framework):
    tensor_name = "torch.Tensor"

    def __init__(self, name: str, device: torch.device) -> None:
        self._name, self._device = name, device
        self.checks_early = device.type == "meta"
        self.recording = plans.Recording()

    def dtype_of(self, value: object) -> DType | None:
        return memory.from_torch(value.dtype) if isinstance(value, Tensor) else None

    def number_type(self, value: object) -> type | None:
        return None if isinstance(value, Tensor) else scalars.python_type(value)

    def is_hidden(self, value: object) -> bool:
        return isinstance(value, scalars.NumpyScalar)

    def known(self, value: Any, op_name: str, parameter: str) -> Any:
        if self.is_hidden(value):
            raise TypeError(
                f"{op_name}: torch.compile hides the value of a NumPy scalar, which this op must "
                f"check; pass a Python number as {parameter!r}"
            )
        return scalars.known(value)

    def setting(self, item: Any, role: str) -> Any:
        if isinstance(item, torch.dtype):
            return memory.from_torch(item)
        if role == "device" and item is not None:
            if torch.device(item).type != self._device.type:
                raise ValueError(
                    f"{self._name}: computes on its tensors' device, {self._device}, and not on "
                    f"{item}; move them with .to()"
                )
            return None
        if isinstance(item, Tensor):
            if item.requires_grad or torch.compiler.is_compiling() or item.is_meta:
                raise TypeError(
                    f"{self._name}: a tensor given as a parameter is read as constant numbers, so "
                    "it can't require grad or be traced; pass Python numbers"
                )
            return memory.to_array(item)
        return item

    def number(self, value: Any, dtype: DType, compares: bool = False) -> Tensor:
        device = self._device
        if device.type == "cuda" and not self.is_hidden(value):
            device = _CPU  # it goes by value, which a CUDA graph would keep
            if isinstance(value, torch.SymFloat) and internals.may_make_cuda_graphs():
                value = scalars.known(value)
        self.recording.constants.append(scalars.as_tensor(value, dtype, device, compares))
        return self.recording.constants[-1]

    def expanded(self, tensor: Tensor, shape: Dims) -> Tensor:
        return tensor.expand(shape)

    def moved(self, tensor: Tensor, source: int, destination: int) -> Tensor:
        return tensor.movedim(source, destination)

    def apply(self, step: Step, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        outputs = autograd.apply(step, inputs)
        self.recording.applied.append((step, inputs, outputs))
        return outputs


def call_eagerly(
    operator: Operator, args: Sequence[Any], keywords: Mapping[str, Any]
) -> tuple[Tensor, ...]:
    definition = operator.op._definition
    values, out = operator.op._bind(*args, **keywords)
    key = _key_of_plan(operator, values) if out is None else None
    if isinstance(plan := plans.find(key), plans.Plan):
        return autograd.apply_plainly(plan.step, plan.inputs_for(values))[: plan.results]
    if plan and (plan.has_adjoint or not autograd.needs_derivative(values[:1])):
        return (plan.take(values[0]),)
    given = [
        (parameter.role, item)
        for parameter, value in zip(definition.parameters, values, strict=True)
        if not parameter.convert
        for item in (value if parameter.is_list else (value,))
        if isinstance(item, Tensor)
    ]
    outs = () if out is None else writing.read_outs(operator, out)
    tensors = [*(tensor for _, tensor in given), *outs]
    library.check_devices(operator.name, tensors)
    gpu = cuda.device_of(tensors)
    framework = Torch(operator.name, gpu or (tensors[0].device if tensors else _CPU))
    if widens(operator, given):
        values, key = mapped(widened, values), None
    if gpu and internals.may_make_cuda_graphs():  # which would keep a CPU tensor's first value
        values = mapped(lambda item: item.to(gpu) if isinstance(item, Tensor) else item, values)
    if outs:
        return writing.call_into(framework, operator, values, outs)
    is_view = definition.facts.kind == "view"
    if is_view and (view := views.view(framework, operator, values, key)):
        return view
    results = calling.call(framework, operator, values)
    if key and not definition.length and not is_view:
        framework.recording.keep(key, values, results)
    return results


def _key_of_plan(operator: Operator, values: Sequence[Any]) -> Hashable:
    """None unless the call is a plain one."""
    if (words := plans.described(values)) is None:
        return None
    tensors = [value for value in values if isinstance(value, Tensor)]
    if not internals.is_plain(tensors):
        return None
    if operator.op._definition.facts.kind != "view":
        return operator, words
    is_argument = not operator.op._definition.parameters[0].convert
    is_alone = is_argument and len(tensors) == 1 and tensors[0] is values[0]
    return (operator, words, values[0].shape) if is_alone else None


def widens(operator: Operator, given: Sequence[tuple[int, Tensor]]) -> bool:
    """Whether autocast is on, and the op has float32 but lacks the half precision given.

    `given` has each tensor argument's role, and the tensor.
    """
    if not torch.is_autocast_enabled("cuda" if any(each.is_cuda for _, each in given) else "cpu"):
        return False
    dtypes = [tensor.dtype for role, tensor in given if ROLES[role] in ("shared", "real", "like")]
    if _HALVES.isdisjoint(dtypes):
        return False
    promoted = result_type(*map(memory.from_torch, dtypes))
    names = operator.op._definition.signatures.names
    return (
        memory.to_torch(promoted) in _HALVES and promoted.name not in names and "float32" in names
    )


def widened(value: Any) -> Any:
    return value.float() if isinstance(value, Tensor) and value.dtype in _HALVES else value
