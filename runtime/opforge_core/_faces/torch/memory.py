"""Running a step on the memory of PyTorch's tensors."""

# mypy: allow-untyped-calls

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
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
from opforge_core._faces.torch import internals, storages
from opforge_core._faces.torch.lengths import LENGTHS, DynamicLengths

_NAMES: dict[torch.dtype, str] = {getattr(torch, name): name for name in DTYPE_NAMES}
_LENT_BYTES = 128 << 10  # as in src/tensor/storage.h
_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
_TYPE_STRINGS = {getattr(torch, dtype.name): dtype.str for dtype in NUMPY_DTYPES}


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
    return torch.empty_like(model, dtype=dtype)


def _real_empty(
    example: torch.Tensor, shape: Dims, dtype: torch.dtype, model: torch.Tensor | None
) -> torch.Tensor:
    """As `_empty`, but a large one on memory that has been used before."""
    if (nbytes := math.prod(shape) * dtype.itemsize) < _LENT_BYTES:
        return _empty(example, shape, dtype, model)
    is_usual = model is None or (model.is_contiguous() and 1 not in shape)
    strides = () if is_usual else _empty(example, shape, dtype, model).stride()
    return _on_storage(_lent(nbytes), dtype, shape, strides)


def _lent(nbytes: int) -> torch.UntypedStorage:
    """A new one comes by way of the runtime, which asks for huge pages."""
    if (found := storages.reused(nbytes)) is not None:
        return found
    storage: torch.UntypedStorage = HOST.run(_C.empty, (nbytes,), bool, "cpu")._storage.owner
    return storage


def _on_storage(
    storage: torch.UntypedStorage, dtype: torch.dtype, shape: Dims, strides: Dims
) -> torch.Tensor:
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, shape, strides)


def allocate(
    step: Step, inputs: Sequence[torch.Tensor], empty: Callable[..., torch.Tensor] = _empty
) -> list[torch.Tensor]:
    """Shared by real and fake tensors, so that a compiled graph expects the strides it gets."""
    forms = zip(_forms(step, inputs), step.outputs, strict=True)
    return [empty(inputs[0], shape, to_torch(dtype), model) for (shape, model), dtype in forms]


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
) -> Sequence[torch.Tensor]:
    """No input may be a lazy conjugate or negation; the dispatcher resolves those.

    Without `any_layout`, the outputs lie as those of `allocate` do.
    """
    shared = [share(tensor) for tensor in inputs]
    if isinstance(step, WholeForward) or not step.is_direct:
        results = HOST.run(step.compute, shared)
        if any_layout:
            return _exported(results)
        if isinstance(step, WholeForward):
            return _exported(results, [_row_major(result.shape) for result in results])
        return _exported(results, [each.stride() for each in allocate(step, inputs)])
    if any_layout and all(each._contiguous for each in shared):
        forms = _plain_forms(step, *[each.shape for each in shared])
        outputs = [_real_empty(inputs[0], shape, dtype, None) for shape, dtype in forms]
    else:
        outputs = allocate(step, inputs, _real_empty)
    if outputs[0].numel() or isinstance(step, BlockStep):
        HOST.run(step.run, shared, [share(tensor) for tensor in outputs])
    return outputs


@lru_cache(maxsize=256)
def _plain_forms(step: Step, *shapes: Dims) -> list[tuple[Dims, torch.dtype]]:
    return list(zip(step.shapes(shapes), map(to_torch, step.outputs), strict=True))


def _exported(
    results: Sequence[_C.Tensor], layouts: Sequence[Dims] = ()
) -> tuple[torch.Tensor, ...]:
    """A result that fills a block of PyTorch's keeps it. `layouts` are the strides to have."""
    made, taken = [], set()
    for result, layout in zip_longest(results, layouts):
        shape, dtype, storage = result.shape, to_torch(result.dtype), result._storage.owner
        nbytes, own = result.size * dtype.itemsize, _dense_strides(result)
        strides = layout or own or _row_major(shape)
        is_lent = isinstance(storage, torch.UntypedStorage) and id(storage) not in taken
        if is_lent and strides == own and storage.nbytes() == nbytes:
            taken.add(id(storage))
            made.append(_on_storage(storage, dtype, shape, strides))
            continue
        if nbytes < _LENT_BYTES:
            made.append(torch.empty_strided(shape, strides, dtype=dtype, device="cpu"))
        else:
            made.append(_on_storage(_lent(nbytes), dtype, shape, strides))
        HOST.run(_C.copy_into, share(made[-1]), result)
    return tuple(made)


def _row_major(shape: Dims) -> Dims:
    return tuple([math.prod(filter(None, shape[axis + 1 :])) for axis in range(len(shape))])


def _dense_strides(result: _C.Tensor) -> Dims | None:
    """In elements, if they run forwards and leave no gap."""
    if result._contiguous:
        return _row_major(result.shape)
    shape, strides, step = result.shape, [0] * result.ndim, 1
    for axis in sorted(range(result.ndim), key=result.strides.__getitem__):
        if shape[axis] > 1 and result.strides[axis] != step * result.dtype.itemsize:
            return None
        strides[axis], step = step, step * shape[axis]
    return tuple(strides)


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
    empty_like=torch.empty_like,
    lend=storages.lend,
    export=_exported,
    note_writes=torch.autograd.graph.increment_version,
)
