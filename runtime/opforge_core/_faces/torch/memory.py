"""Running a step on the memory of PyTorch's tensors."""

# mypy: allow-untyped-calls

from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np
import torch

from opforge_core import _C
from opforge_core._dtypes import DTYPES
from opforge_core._faces.promotion import DType
from opforge_core._faces.torch.steps import Step

TO_TORCH: dict[DType, torch.dtype] = {dtype: getattr(torch, dtype.name) for dtype in DTYPES}
FROM_TORCH = {theirs: ours for ours, theirs in TO_TORCH.items()}
_TYPE_STRINGS = {theirs: ours.str for ours, theirs in TO_TORCH.items()}


def allocate(step: Step, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Shared by real and fake tensors, so that a compiled graph expects the strides it gets."""
    expanded = torch.broadcast_tensors(*inputs)
    for tensor in expanded:
        if 0 not in tensor.stride():
            return [torch.empty_like(tensor, dtype=TO_TORCH[dtype]) for dtype in step.outputs]
    return [expanded[0].new_empty(expanded[0].shape, dtype=TO_TORCH[d]) for d in step.outputs]


def compute(step: Step, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """No input may be a lazy conjugate or negation; the dispatcher resolves those."""
    outputs = allocate(step, inputs)
    if outputs[0].numel():
        step.run([_share(tensor) for tensor in inputs], [_share(tensor) for tensor in outputs])
    return outputs


def _share(tensor: torch.Tensor) -> _C.Tensor:
    # Tensor.numpy() would leave the caller's storage unable to resize for good.
    itemsize = tensor.element_size()
    interface = {
        "version": 3,
        "data": (tensor.data_ptr(), False),
        "typestr": _TYPE_STRINGS[tensor.dtype],
        "shape": tuple(tensor.shape),
        "strides": None if tensor.is_contiguous() else tuple(s * itemsize for s in tensor.stride()),
    }
    if not tensor.untyped_storage().nbytes():
        raise RuntimeError("the tensor's storage has been freed")
    owner = SimpleNamespace(__array_interface__=interface, tensor=tensor)
    return _C.from_array(np.asarray(owner), "cpu")
