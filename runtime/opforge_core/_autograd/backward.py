"""Starting a backward pass, and fitting each gradient to the tensor that it is for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._catalogue import core_op
from opforge_core._devices.creation import make_operand
from opforge_core._modes import call_with
from opforge_core._tensor.rules import cast

Tensors = Tensor | Sequence[Tensor]
Gradients = Tensor | Sequence[Tensor | None] | None


def as_tensors(value: Tensors, what: str) -> tuple[Tensor, ...]:
    tensors = (value,) if isinstance(value, Tensor | np.ndarray) else tuple(value)
    if not tensors or not all(isinstance(tensor, Tensor) for tensor in tensors):
        raise TypeError(f"{what} must be a tensor or a non-empty sequence of tensors")
    return tensors


def _seed(output: Tensor, given: object) -> Tensor:
    if not output.requires_grad:
        raise RuntimeError(
            "cannot differentiate a tensor that does not require grad: none of its inputs does, "
            "or it was computed under no_grad"
        )
    if given is None:
        if output.size != 1 or output.dtype.kind == "c":
            raise RuntimeError(
                f"the upstream gradient can be left out only for a real scalar; this is "
                f"{output.dtype} of shape {output.shape}, so pass one"
            )
        given = core_op("ones")(output.shape, output.dtype, output.device)
    elif not isinstance(given, Tensor):
        given = make_operand("backward", "gradient", given, output.device)
    assert isinstance(given, Tensor)
    if given.shape != output.shape or given.device != output.device:
        raise RuntimeError(
            f"the upstream gradient has shape {given.shape} on {given.device}, but its tensor has "
            f"shape {output.shape} on {output.device}"
        )
    if given.dtype.kind == "c" and output.dtype.kind != "c":
        raise RuntimeError("the upstream gradient of a real tensor must be real, not complex")
    return given


def _run(
    outputs: Tensors,
    upstream: Gradients,
    inputs: tuple[Tensor, ...] | None,
    retain_graph: bool | None,
    create_graph: bool,
) -> Any:
    roots = as_tensors(outputs, "the outputs")
    given: Sequence[object] = (upstream,) * len(roots) if upstream is None else (upstream,)
    if isinstance(upstream, list | tuple):
        given = upstream
    if len(given) != len(roots):
        raise ValueError(f"got {len(given)} upstream gradients for {len(roots)} outputs")
    seeds = tuple(map(_seed, roots, given))
    retains = create_graph if retain_graph is None else retain_graph
    return call_with(
        _C.grad_mode, bool(create_graph), _C.run_backward, roots, seeds, inputs, retains
    )


def backward(
    tensors: Tensors,
    grad_tensors: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensors | None = None,
) -> None:
    """Add the gradients of `tensors` to the `.grad` of the leaves, or only to that of `inputs`.

    If the pass raises, no `.grad` changes.
    """
    if inputs is None:
        _run(tensors, grad_tensors, None, retain_graph, create_graph)
        return
    targets = tuple({id(tensor): tensor for tensor in as_tensors(inputs, "inputs")}.values())
    gradients = _run(tensors, grad_tensors, targets, retain_graph, create_graph)
    call_with(_C.grad_mode, bool(create_graph), _C.accumulate_grads, targets, gradients)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool = False,
) -> tuple[Any, ...]:
    """The gradient of `outputs` for each of `inputs`. No `.grad` changes.

    `create_graph` makes the gradients differentiable in turn, and implies `retain_graph`. With
    `allow_unused`, an input that the outputs don't depend on gets None instead of an error.
    """
    targets = as_tensors(inputs, "inputs")
    gradients: tuple[Any, ...] = _run(outputs, grad_outputs, targets, retain_graph, create_graph)
    for position, gradient in enumerate(gradients):
        if gradient is None and not allow_unused:
            raise RuntimeError(
                f"input {position} was not used to compute the outputs; pass allow_unused=True to "
                "get None for it"
            )
    return gradients


def conform_gradient(
    gradient: Tensor, shape: tuple[int, ...], dtype: np.dtype[Any], device: str, producer: str
) -> Tensor:
    """Undo broadcasting and promotion, so that no formula has to."""
    added = gradient.ndim - len(shape)
    if (gradient.shape[added:], gradient.dtype, gradient.device) == (shape, dtype, device):
        summed: Tensor = core_op("sum")(gradient, tuple(range(added)))  # as for a bias
        return summed
    pairs = list(zip(shape, gradient.shape[added:], strict=False))
    if added < 0 or any(want not in (1, got) for want, got in pairs) or gradient.device != device:
        raise RuntimeError(
            f"the backward of {producer} gave a gradient of shape {gradient.shape} on "
            f"{gradient.device} for a tensor of shape {shape} on {device}"
        )
    if gradient.dtype.kind == "c" and dtype.kind != "c":
        gradient = core_op("real")(gradient)
    if gradient.shape != shape:
        widened = (added + axis for axis, (want, got) in enumerate(pairs) if want != got)
        total = core_op("sum")(gradient, (*range(added), *widened))
        gradient = total if total.shape == shape else core_op("reshape")(total, shape)
    return gradient if gradient.dtype == dtype else cast(gradient, dtype)
