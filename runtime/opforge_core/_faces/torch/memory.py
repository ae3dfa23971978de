"""Running a step on the memory of PyTorch's tensors."""

# mypy: allow-untyped-calls

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import zip_longest
from operator import attrgetter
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
from opforge_core._faces.steps.lengths import Dims
from opforge_core._faces.steps.step import BlockStep, Step
from opforge_core._faces.torch import internals, storages
from opforge_core._faces.torch.lengths import LENGTHS, DynamicLengths

_NAMES: dict[torch.dtype, str] = {getattr(torch, name): name for name in DTYPE_NAMES}
_LENT_BYTES = 128 << 10  # as in src/tensor/storage.h
_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
_TYPE_STRINGS = {getattr(torch, dtype.name): dtype.str for dtype in NUMPY_DTYPES}

_is_contiguous = attrgetter("_contiguous")


@cache
def to_torch(dtype: DType) -> torch.dtype:
    theirs: torch.dtype = getattr(torch, dtype.name)
    return theirs


def from_torch(dtype: torch.dtype) -> DType:
    if dtype not in _NAMES:
        raise TypeError(f"dtype {dtype} is not supported")
    return read_dtype(_NAMES[dtype])


def _empty(
    example: torch.Tensor, shape: Dims, dtype: torch.dtype, model: torch.Tensor | None
) -> torch.Tensor:
    if model is None or 0 in model.stride():
        return example.new_empty(shape, dtype=dtype)
    return torch.empty_like(model, dtype=dtype, device=example.device)


def _real_empty(
    example: torch.Tensor, shape: Dims, dtype: torch.dtype, model: torch.Tensor | None
) -> torch.Tensor:
    """As `_empty`, but a large one on memory that has been used before."""
    if (nbytes := math.prod(shape) * dtype.itemsize) < _LENT_BYTES:
        return _empty(example, shape, dtype, model)
    is_usual = model is None or (model.is_contiguous() and 1 not in shape)
    strides = () if is_usual else _empty(example, shape, dtype, model).stride()
    return _on_storage(shape, strides, dtype, _lent(nbytes))


def _lent(nbytes: int) -> torch.UntypedStorage:
    """A new one comes by way of the runtime, which asks for huge pages."""
    if (found := storages.reused(nbytes)) is not None:
        return found
    storage: torch.UntypedStorage = HOST.run(_C.empty, (nbytes,), bool, "cpu")._storage.owner
    return storage


def _on_storage(
    shape: Dims, strides: Dims, dtype: torch.dtype, storage: torch.UntypedStorage
) -> torch.Tensor:
    return internals.empty_strided((0,), (1,), dtype).set_(storage, 0, shape, strides)


def allocate(
    step: Step, inputs: Sequence[torch.Tensor], empty: Callable[..., torch.Tensor] = _empty
) -> list[torch.Tensor]:
    """Shared by real and fake tensors, so that a compiled graph expects the strides it gets."""
    forms = zip(_forms(step, inputs), step.outputs, strict=True)
    example = next((tensor for tensor in inputs if not tensor.is_cpu), inputs[0])
    return [empty(example, shape, to_torch(dtype), model) for (shape, model), dtype in forms]


def _full_size(inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Those that aren't 0-d, if they are real and have one shape."""
    found = [tensor for tensor in inputs if tensor.ndim]
    if any(type(tensor) not in _PLAIN_TYPES for tensor in found):
        return []
    return found if all(tensor.shape == found[0].shape for tensor in found) else []


def _forms(step: Step, inputs: Sequence[torch.Tensor]) -> list[tuple[Dims, torch.Tensor | None]]:
    """Each output's shape, and a tensor of that shape to lay it out like."""
    if isinstance(step, BlockDerivative):
        return [(inputs[model].shape, inputs[model]) for model in step.models]
    if not isinstance(step, BlockStep):
        expanded = _full_size(inputs) or torch.broadcast_tensors(*inputs)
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


def compute(
    step: Step, inputs: Sequence[torch.Tensor], any_layout: bool = False
) -> tuple[torch.Tensor, ...]:
    """No input may be a lazy conjugate or negation; the dispatcher resolves those.

    Without `any_layout`, the outputs lie as those of `allocate` do.
    """
    shared = list(map(share, inputs))
    is_whole = isinstance(step, WholeForward) or not step.is_direct
    if any_layout and (is_whole or all(map(_is_contiguous, shared))):
        return HOST.compute(step.compute, shared)
    if is_whole:
        forward = isinstance(step, WholeForward)
        layouts = [] if forward else [each.stride() for each in allocate(step, inputs)]
        results = HOST.compute(_compute_laid_out, step, shared, layouts)
        return tuple([_restrided(*pair) for pair in zip_longest(results, layouts)])
    outputs = allocate(step, inputs, _real_empty)
    if outputs[0].numel() or isinstance(step, BlockStep):
        HOST.run(step.run, shared, list(map(share, outputs)))
    return tuple(outputs)


def _compute_laid_out(
    step: Step, inputs: Sequence[_C.Tensor], layouts: Sequence[Dims]
) -> list[_C.Tensor]:
    """With these strides, which are in elements; or else row-major."""
    outputs = []
    for result, layout in zip_longest(step.compute(inputs), layouts):
        strides = tuple([n * result.dtype.itemsize for n in layout or _row_major(result.shape)])
        triples = zip(result.shape, result.strides, strides, strict=True)
        if not result.size or all(n == 1 or own == wanted for n, own, wanted in triples):
            outputs.append(result)
            continue
        target = _C.strided(_C.empty((result.size,), result.dtype, "cpu"), result.shape, strides, 0)
        outputs.append(_C.copy_into(target, result))
    return outputs


def _restrided(tensor: torch.Tensor, strides: Dims | None) -> torch.Tensor:
    """Only those that lead to no other element can differ by now."""
    if strides is None or tensor.stride() == strides:
        return tensor
    return tensor.as_strided_(tensor.shape, strides)


def _row_major(shape: Dims) -> Dims:
    return tuple([math.prod(filter(None, shape[axis + 1 :])) for axis in range(len(shape))])


def to_array(tensor: torch.Tensor) -> npt.NDArray[Any]:
    return _C.to_array(share(tensor.resolve_conj().resolve_neg().cpu())).copy()


def share(tensor: torch.Tensor) -> _C.Tensor:
    if (shared := HOST.share(tensor)) is not None:
        return shared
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


HOST = _C.TorchHost(
    exchange=internals.EXCHANGE,
    types=_PLAIN_TYPES,
    dtypes=tuple(_NAMES),
    obstacles=internals.obstacles_to_plain_calls(),
    count_threads=torch.get_num_threads,
    is_grad_enabled=torch.is_grad_enabled,
    is_inference_mode=torch.is_inference_mode_enabled,
    note_writes=internals.note_writes,
    empty_strided=internals.empty_strided,
    lend=storages.lend,
    on_storage=_on_storage,
    storage_type=torch.UntypedStorage,
)
