"""Running a step on the memory of PyTorch's tensors."""

# mypy: allow-untyped-calls

from collections.abc import Sequence
from functools import cache
from types import SimpleNamespace

import numpy as np
import torch

from opforge_core import _C
from opforge_core._constants import DTYPE_NAMES
from opforge_core._dtypes import NUMPY_DTYPES, read_dtype
from opforge_core._faces.promotion import DType
from opforge_core._faces.steps.blocks import BlockDerivative, BlockStep, FusedForward
from opforge_core._faces.steps.elementwise import Step
from opforge_core._faces.torch import block_shapes

_NAMES: dict[torch.dtype, str] = {getattr(torch, name): name for name in DTYPE_NAMES}
_TYPE_STRINGS = {getattr(torch, dtype.name): dtype.str for dtype in NUMPY_DTYPES}


@cache
def to_torch(dtype: DType) -> torch.dtype:
    theirs: torch.dtype = getattr(torch, dtype.name)
    return theirs


def from_torch(dtype: torch.dtype) -> DType | None:
    return read_dtype(_NAMES[dtype]) if dtype in _NAMES else None


def allocate(step: Step, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Shared by real and fake tensors, so that a compiled graph expects the strides it gets."""
    if isinstance(step, BlockDerivative):
        return [_laid_out_like(inputs[model], inputs[model].dtype) for model in step.models]
    if isinstance(step, FusedForward):
        forms = zip(block_shapes.outputs_of(step, inputs), map(to_torch, step.outputs), strict=True)
        return [
            inputs[0].new_empty(shape, dtype=dtype)
            if model is None
            else _laid_out_like(model, dtype)
            for (shape, model), dtype in forms
        ]
    expanded = torch.broadcast_tensors(*inputs)
    for tensor in expanded:
        if 0 not in tensor.stride():
            return [torch.empty_like(tensor, dtype=to_torch(dtype)) for dtype in step.outputs]
    return [expanded[0].new_empty(expanded[0].shape, dtype=to_torch(d)) for d in step.outputs]


def _laid_out_like(model: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    if 0 in model.stride():
        return model.new_empty(model.shape, dtype=dtype)
    return torch.empty_like(model, dtype=dtype)


def compute(step: Step, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """No input may be a lazy conjugate or negation; the dispatcher resolves those."""
    outputs = allocate(step, inputs)
    if outputs[0].numel() or isinstance(step, BlockStep):
        step.run([_share(tensor) for tensor in inputs], [_share(tensor) for tensor in outputs])
    return outputs


def _share(tensor: torch.Tensor) -> _C.Tensor:
    if not tensor.numel():
        return _C.empty(tuple(tensor.shape), read_dtype(_NAMES[tensor.dtype]), "cpu")
    # Tensor.numpy() would leave the caller's storage unable to resize for good.
    itemsize, type_string = tensor.element_size(), _TYPE_STRINGS.get(tensor.dtype)
    interface = {
        "version": 3,
        "data": (tensor.data_ptr(), False),
        "typestr": type_string or f"=u{itemsize}",
        "shape": tuple(tensor.shape),
        "strides": None if tensor.is_contiguous() else tuple(s * itemsize for s in tensor.stride()),
    }
    if not tensor.untyped_storage().nbytes():
        raise RuntimeError("the tensor's storage has been freed")
    owner = SimpleNamespace(__array_interface__=interface, tensor=tensor)
    array = np.asarray(owner)
    return _C.from_array(
        array if type_string else array.view(read_dtype(_NAMES[tensor.dtype])), "cpu"
    )
