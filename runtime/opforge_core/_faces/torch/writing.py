"""`out=` and the in-place forms. Everything that can refuse a call comes before the first write."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import torch
from torch import Tensor

from opforge_core import _C
from opforge_core._dtypes import DType, casts_same_kind
from opforge_core._faces import calling
from opforge_core._faces.framework import Framework
from opforge_core._faces.operators import Operator, find_operator
from opforge_core._faces.steps.elementwise import Forward
from opforge_core._faces.steps.forms import mapped
from opforge_core._faces.steps.lengths import Dims
from opforge_core._faces.steps.step import bits
from opforge_core._faces.torch import autograd, internals, library, memory

Outs = tuple[Tensor, ...]


def read_outs(operator: Operator, out: object) -> Outs:
    name, count = operator.op.__name__, operator.op._definition.result_count
    outs = out if isinstance(out, tuple) else (out,)
    if len(outs) != count:
        expected = f"a tuple of {count} tensors" if count > 1 else "exactly 1 tensor"
        raise TypeError(f"{name}: out must be {expected}")
    for each in outs:
        if not isinstance(each, Tensor):
            raise TypeError(f"{name}: out must be a torch.Tensor, not {type(each).__name__}")
    return tuple(outs)


def call_into(framework: Framework, operator: Operator, values: Sequence[Any], outs: Outs) -> Outs:
    name = operator.op.__name__
    _check_targets(name, outs)
    if operator.has_loop and operator.op._definition.facts.kind == "elementwise":
        step, inputs = calling.prepare_elementwise(framework, operator, values)
        assert isinstance(step, Forward)
        shapes = step.shapes([tuple(each.shape) for each in inputs], framework)
        _check_forms(name, outs, shapes, step.outputs)
        is_lazy = any(out.is_conj() or out.is_neg() for out in outs)
        if is_lazy or internals.is_transformed([*inputs, *outs]) or _is_recorded([*inputs, *outs]):
            write_with_history(step, inputs, outs)
        else:
            library.overload("opforge::write")(step.key, inputs, outs)
        return outs
    results = calling.call(framework, operator, _kept_from(outs, values))
    dtypes = [memory.from_torch(each.dtype) for each in results]
    _check_forms(name, outs, [tuple(each.shape) for each in results], dtypes)
    _copy(name, outs, results)
    return outs


def _is_recorded(tensors: Sequence[Tensor]) -> bool:
    """The operator looks for tangents itself, where an export doesn't record the search."""
    if internals.is_plain(tensors):
        return autograd.needs_derivative(tensors)
    return autograd.needs_gradient(tensors)


def write_with_history(step: Forward, inputs: Sequence[Tensor], outs: Sequence[Tensor]) -> None:
    results = autograd.apply(step, _kept_from(outs, inputs))
    _copy(step.op_name.rpartition(":")[2], outs, results)


def write_memory(step: Forward, inputs: Sequence[Tensor], outs: Sequence[Tensor]) -> None:
    """The runtime computes straight into each target, unless that overlaps an input partly."""
    operator = find_operator(step.name)
    if any(inputs[i].ndim for i in bits(step.parameters)):
        raise ValueError(f"{step.name}: with out, each parameter must be one number")
    shared = [memory.share(each) for each in inputs]
    by_name = {
        parameter.name: tensor.item() if parameter.convert else tensor
        for parameter, tensor in zip(operator.operands, shared, strict=True)
    }
    values = tuple(by_name[parameter.name] for parameter in operator.op._definition.parameters)
    memory.HOST.run(operator.op._apply, values, tuple(map(memory.share, outs)))
    torch.autograd.graph.increment_version(outs)


def _kept_from(outs: Sequence[Tensor], values: Sequence[Any]) -> Any:
    """With a copy of each tensor that backward may read after it has been overwritten."""
    if not torch.is_grad_enabled():
        return values

    def kept(item: Any) -> Any:
        is_written = isinstance(item, Tensor) and any(_may_share(item, out) for out in outs)
        return item.clone() if is_written else item

    return mapped(kept, values)


def _may_share(first: Tensor, second: Tensor) -> bool:
    if not internals.is_plain([first, second]):
        return True  # a compiler drops the copies that it doesn't need
    return first.untyped_storage() is second.untyped_storage()


def _check_targets(name: str, outs: Outs) -> None:
    for out in outs:
        if out.is_inference() and not torch.is_inference_mode_enabled():
            raise RuntimeError(f"{name}: an inference tensor can be written only in inference mode")
        if any(stride == 0 and n > 1 for stride, n in zip(out.stride(), out.shape, strict=True)):
            raise ValueError(f"{name}: out overlaps itself")
    for (i, first), (j, second) in combinations(enumerate(outs), 2):
        if first is second:
            raise ValueError(f"{name}: out[{i}] and out[{j}] overlap")


def _check_forms(name: str, outs: Outs, shapes: Sequence[Dims], dtypes: Sequence[DType]) -> None:
    for out, shape, dtype in zip(outs, shapes, dtypes, strict=True):
        if not casts_same_kind(dtype, target := memory.from_torch(out.dtype)):
            raise TypeError(
                f"{name}: cannot write {dtype} values into out of dtype {target} under the "
                "'same_kind' rule; convert them with .to() first"
            )
        if tuple(out.shape) != shape:
            raise ValueError(
                f"{name}: out has shape {tuple(out.shape)}, but the result has shape {shape}"
            )


def _copy(name: str, outs: Sequence[Tensor], results: Sequence[Tensor]) -> None:
    if internals.is_plain(outs):
        _check_apart(name, outs)
    if torch.is_grad_enabled() and any(internals.is_leaf_or_its_view(out) for out in outs):
        raise RuntimeError(
            f"{name}: a leaf that requires grad, or a view of one, can't be written in place; "
            "use torch.no_grad(), or write into a copy"
        )
    for out, result in zip(outs, results, strict=True):
        out.copy_(result)


def _check_apart(name: str, outs: Sequence[Tensor]) -> None:
    shared = [memory.share(out) for out in outs]
    for target in shared:
        _C.check_write(name, target, target)
    for (i, first), (j, second) in combinations(enumerate(shared), 2):
        if np.shares_memory(_C.to_array(first), _C.to_array(second)):
            raise ValueError(f"{name}: out[{i}] and out[{j}] overlap")
