"""Running a step on CUDA tensors: on their device, in its current stream, with PyTorch's memory."""

# mypy: allow-untyped-calls

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from opforge_core import _C
from opforge_core._devices.cuda_memory import Memory
from opforge_core._devices.loans import Loan
from opforge_core._faces import on_cuda
from opforge_core._faces.steps.calls import WholeForward
from opforge_core._faces.steps.step import Step
from opforge_core._faces.torch import memory


def device_of(tensors: Sequence[Tensor]) -> torch.device | None:
    """None if none is on a GPU."""
    return next((tensor.device for tensor in tensors if tensor.is_cuda), None)


def is_number(tensor: Tensor) -> bool:
    """Whether it is one number on the host, perhaps expanded, which can go to a GPU by value."""
    axes = zip(tensor.stride(), tensor.shape, strict=True)
    return tensor.is_cpu and all(stride == 0 or length <= 1 for stride, length in axes)


def compute(step: Step, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """On the CPU if no input is on a GPU. The outputs lie as those of `memory.allocate` do."""
    if (device := device_of(inputs)) is None:
        return memory.compute(step, inputs)
    given = list(map(_input, inputs))
    if isinstance(step, WholeForward):
        return tuple(map(_tensor, on_cuda.compute(step, _loan(device), given)))
    outputs = memory.allocate(step, inputs)
    on_cuda.run(step, _loan(device), given, list(map(_memory, outputs)))
    return tuple(outputs)


def write(
    step: Step, inputs: Sequence[Tensor], outs: Sequence[Tensor], device: torch.device
) -> None:
    """Of an elementwise step. It goes by way of a copy where writing could spoil an input."""
    given, targets = list(map(_input, inputs)), [_memory(out) for out in outs if out.is_cuda]
    if on_cuda.can_fill(step, given, targets):
        on_cuda.run(step, _loan(device), given, targets)
    else:
        for out, result in zip(outs, compute(step, inputs), strict=True):
            out.copy_(result)
    torch.autograd.graph.increment_version(outs)


def _loan(device: torch.device) -> Loan:
    stream = torch.cuda.current_stream(device).cuda_stream
    return Loan(device.index, stream, partial(_allocate, device))


def _allocate(device: torch.device, nbytes: int) -> tuple[Tensor, int]:
    block = torch.empty(nbytes, dtype=torch.uint8, device=device)
    return block, block.data_ptr()


def _tensor(result: on_cuda.Result) -> Tensor:
    """No view of the block, since autograd would refuse a write into one."""
    tensor: Tensor = result.owner.new_empty(0, dtype=memory.to_torch(result.dtype))
    return tensor.set_(result.owner.untyped_storage(), 0, result.shape, ())


def _input(tensor: Tensor) -> on_cuda.Input:
    return _C.to_array(memory.share(tensor)) if tensor.is_cpu else _memory(tensor)


def _memory(tensor: Tensor) -> Memory:
    if tensor.numel() and not tensor.untyped_storage().nbytes():
        raise RuntimeError("the tensor's storage has been freed")
    strides = tuple([stride * tensor.element_size() for stride in tensor.stride()])
    dtype = memory.from_torch(tensor.dtype)
    return Memory(tensor.data_ptr(), tuple(tensor.shape), strides, dtype)
