"""Steps as torch.library operators: one for each op, and one for all other steps."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from opforge_core._faces.steps.calls import WholeForward
from opforge_core._faces.steps.step import OpStep, Step
from opforge_core._faces.torch import cuda, internals, memory

Outputs = tuple[Tensor, ...]


def name_in_torch(name: str) -> str:
    """`torch.ops.<pack>.name` is the namespace's own name."""
    return f"{name}__" if name.endswith("::name") else name


@cache
def overload(name: str) -> Any:
    pack, _, short_name = name_in_torch(name).partition("::")
    return getattr(getattr(torch.ops, pack), short_name).default


def evaluate(step: Step, inputs: Sequence[Tensor]) -> Outputs:
    """Run a step that needs no derivative."""
    if internals.is_plain(inputs):
        return memory.compute(step, inputs, any_layout=True)
    return dispatch(step, inputs)


def dispatch(step: Step, inputs: Sequence[Tensor]) -> Outputs:
    """Run a step through its operator, where tracing and tensor subclasses can see it."""
    if isinstance(step, WholeForward):
        return tuple(overload(step.name)(inputs, step.text))
    if not isinstance(step, OpStep):
        return tuple(overload("opforge::derivative")(step.key, inputs))
    results = overload(step.name)(*inputs)
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def check_devices(name: str, tensors: Sequence[Tensor]) -> None:
    gpu = cuda.device_of(tensors)
    for tensor in tensors:
        if tensor.layout != torch.strided or tensor.is_nested:
            raise TypeError(f"{name}: sparse and nested tensors are not supported")
        if gpu and tensor.device != gpu and not cuda.is_number(tensor):
            raise RuntimeError(f"{name}: got tensors on devices {gpu} and {tensor.device}")
        if not (gpu or tensor.is_cpu or tensor.is_meta):
            raise NotImplementedError(
                f"{name}: runs on CPU and CUDA tensors only, but got one on {tensor.device}; "
                "move it with .cpu()"
            )
        if tensor.is_meta != tensors[0].is_meta:
            raise RuntimeError(f"{name}: got tensors on devices cpu and meta")
