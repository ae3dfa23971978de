"""Running a step on the memory of PyTorch's tensors."""

# mypy: allow-untyped-calls

from collections.abc import Callable, Sequence
from functools import cache
from itertools import zip_longest
from types import SimpleNamespace
from typing import Any

import numpy as np
import numpy.typing as npt
import torch

from opforge_core import _C
from opforge_core._constants import DTYPE_NAMES
from opforge_core._dtypes import NUMPY_DTYPES, read_dtype
from opforge_core._faces.promotion import DType
from opforge_core._faces.steps.blocks import FusedForward
from opforge_core._faces.steps.calls import WholeForward
from opforge_core._faces.steps.derivatives import BlockDerivative
from opforge_core._faces.steps.step import BlockStep, Dims, Step
from opforge_core._faces.torch import internals
from opforge_core._faces.torch.lengths import LENGTHS, DynamicLengths

_NAMES: dict[torch.dtype, str] = {getattr(torch, name): name for name in DTYPE_NAMES}
_TYPE_STRINGS = {getattr(torch, dtype.name): dtype.str for dtype in NUMPY_DTYPES}


@cache
def to_torch(dtype: DType) -> torch.dtype:
    theirs: torch.dtype = getattr(torch, dtype.name)
    return theirs


def from_torch(dtype: torch.dtype) -> DType:
    if dtype not in _NAMES:
        raise TypeError(f"dtype {dtype} is not supported")
    return read_dtype(_NAMES[dtype])


def allocate(step: Step, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Shared by real and fake tensors, so that a compiled graph expects the strides it gets."""
    dtypes = map(to_torch, step.outputs)
    return [
        inputs[0].new_empty(shape, dtype=dtype) if model is None else _laid_out_like(model, dtype)
        for (shape, model), dtype in zip(_forms(step, inputs), dtypes, strict=True)
    ]


def _forms(step: Step, inputs: Sequence[torch.Tensor]) -> list[tuple[Dims, torch.Tensor | None]]:
    """Each output's shape, and a tensor of that shape to lay it out like."""
    if isinstance(step, BlockDerivative):
        return [(inputs[model].shape, inputs[model]) for model in step.models]
    if not isinstance(step, BlockStep):
        expanded = torch.broadcast_tensors(*inputs)
        model = next((tensor for tensor in expanded if 0 not in tensor.stride()), None)
        return [(expanded[0].shape, model)] * len(step.outputs)
    given = [tuple(tensor.shape) for tensor in inputs]
    if isinstance(step, WholeForward) and step.shape_needs_values and not inputs[0].is_meta:
        lengths = DynamicLengths()
        with internals.scratch_lengths(inputs[0]):
            shapes = step.shapes(given, lengths)
        return [(tuple(map(lengths.renewed, shape)), None) for shape in shapes]
    shapes = step.shapes(given, LENGTHS)
    if not isinstance(step, FusedForward):
        return [(shape, None) for shape in shapes]
    forms: list[tuple[Dims, torch.Tensor | None]] = []
    for shape, core in zip_longest(shapes, step.op.shapes.results):
        alike = (
            argument
            for argument, own in zip(inputs, step.op.shapes.arguments, strict=False)
            if own == core and argument.ndim == len(shape) and argument.shape == shape
        )
        forms.append((shape, next(alike, None)))
    return forms


def _laid_out_like(model: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    if 0 in model.stride():
        return model.new_empty(model.shape, dtype=dtype)
    return torch.empty_like(model, dtype=dtype)


def compute(
    step: Step, inputs: Sequence[torch.Tensor], any_layout: bool = False
) -> list[torch.Tensor]:
    """No input may be a lazy conjugate or negation; the dispatcher resolves those."""
    shared = [share(tensor) for tensor in inputs]
    if isinstance(step, WholeForward):
        return [_exported(result) for result in hosted(step.compute, shared)]
    outputs = allocate(step, inputs)
    if outputs[0].numel() or isinstance(step, BlockStep):
        hosted(step.run, shared, [share(tensor) for tensor in outputs])
    return outputs


def hosted(function: Callable[..., Any], *arguments: object) -> Any:
    return function(*arguments)


def _exported(result: _C.Tensor) -> torch.Tensor:
    tensor = torch.empty(result.shape, dtype=to_torch(result.dtype), device="cpu")
    _C.copy_into(share(tensor), result)
    return tensor


def to_array(tensor: torch.Tensor) -> npt.NDArray[Any]:
    return _C.to_array(share(tensor.resolve_conj().resolve_neg().cpu())).copy()


def share(tensor: torch.Tensor) -> _C.Tensor:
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
