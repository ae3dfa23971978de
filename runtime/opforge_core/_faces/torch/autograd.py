"""Reverse mode, forward mode and vmap for any step."""

# mypy: allow-untyped-calls

from collections.abc import Sequence
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor

from opforge_core._catalogue import core_op
from opforge_core._faces.operators import find_step
from opforge_core._faces.steps.elementwise import Forward
from opforge_core._faces.steps.step import BlockStep, OpStep, Pullback, Step, mask
from opforge_core._faces.torch import batching, internals, library, memory
from opforge_core._faces.torch.library import Outputs
from opforge_core._faces.torch.memory import to_torch

_sliced_operators = torch.library.Library("opforge", "FRAGMENT")
_requires_grad, _layout = attrgetter("requires_grad"), attrgetter("shape", "dtype")


def apply(step: Step, inputs: Sequence[Tensor]) -> Outputs:
    if internals.is_plain(inputs):
        return apply_plainly(step, inputs)
    if internals.is_legacy_batched(inputs) and not isinstance(step, Forward):
        results = _slice_by_slice(len(inputs), len(step.outputs))(step.key, *inputs)
        return results if isinstance(results, tuple) else (results,)
    if internals.may_be_transforming():
        _refuse_nested_forward_mode(step)
        return TransformedStep.apply(step, *inputs)  # type: ignore[no-any-return]
    if not needs_gradient(inputs):
        # The operator looks for tangents itself, where an export doesn't record the search.
        return library.dispatch(step, inputs)
    return OpforgeStep.apply(step, *inputs)  # type: ignore[no-any-return]


def apply_plainly(step: Step, inputs: Sequence[Tensor]) -> Outputs:
    """For inputs that are known to be plain."""
    if needs_gradient(inputs) or (
        internals.DualLevels.may_be_open() and internals.has_tangent(inputs)
    ):
        return _apply_plain_step(step, *inputs)  # type: ignore[no-any-return]
    return memory.compute(step, inputs, any_layout=True)


def needs_derivative(inputs: Sequence[Tensor]) -> bool:
    return needs_gradient(inputs) or internals.has_tangent(inputs)


def needs_gradient(inputs: Sequence[Tensor]) -> bool:
    return torch.is_grad_enabled() and any(map(_requires_grad, inputs))


@cache
def _slice_by_slice(inputs: int, outputs: int) -> Any:
    """For the older vmap behind is_grads_batched, which loops over an operator without lists."""

    def run(key: str, *tensors: Tensor) -> Tensor | Outputs:
        results = apply(find_step(key), tensors)
        return results if outputs > 1 else results[0]

    name = f"derivative_{inputs}_to_{outputs}"
    arguments = "".join(f", Tensor x{i}" for i in range(inputs))
    _sliced_operators.define(f"{name}(str key{arguments}) -> ({', '.join(['Tensor'] * outputs)})")
    _sliced_operators.impl(name, run, "CompositeImplicitAutograd")
    return getattr(torch.ops.opforge, name)


def _refuse_nested_forward_mode(step: Step) -> None:
    # PyTorch runs a Function's jvp with forward mode off, so an outer level would get zeros.
    if internals.forward_mode_levels() > 1:
        raise NotImplementedError(
            f"{step.op_name}: nested forward mode is not supported; use reverse "
            "mode for all levels but one, as torch.func.hessian does"
        )


@lru_cache(maxsize=1024)
def _to_save(
    step: Step, needs_grad: tuple[bool, ...], is_cuda: bool
) -> tuple[int, list[bool], int]:
    """The wanted inputs' bits, whether backward reads each input and output, and how many of the
    last outputs have no derivative."""
    inputs, outputs = len(step.inputs), len(step.outputs)
    read = step.values_read(wanted := mask(needs_grad[1:]) | step.recheck * is_cuda)
    constants = step.saved if step.pullbacks((1 << inputs) - 1) else outputs
    return wanted, [i in read for i in range(inputs + outputs)], constants


class OpforgeStep(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, step: Step, *inputs: Tensor) -> Outputs:
        output = library.evaluate(step, inputs)
        OpforgeStep.save(ctx, step, inputs, output)
        return output

    @staticmethod
    def save(ctx: Any, step: Step, tensors: Sequence[Tensor], output: Outputs) -> None:
        values = (*tensors, *output)
        ctx.step = step
        ctx.wanted, is_read, constants = _to_save(step, ctx.needs_input_grad, output[0].is_cuda)
        ctx.layouts = list(map(_layout, values))
        ctx.save_for_backward(*[value if is_read[i] else None for i, value in enumerate(values)])
        ctx.save_for_forward(*values)
        # A tangent of zeros would turn an infinite partial derivative into NaN.
        ctx.set_materialize_grads(False)
        if constants:
            ctx.mark_non_differentiable(*output[-constants:])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        found: list[Tensor | None] = [None] * len(ctx.step.inputs)
        model, unused = None, 0
        for place, grad in enumerate(grads):
            if grad is None:
                unused |= 1 << place
            elif model is None:
                model = grad
        if model is not None:
            available = (*grads, *ctx.saved_tensors)
            for pullback in ctx.step.pullbacks(ctx.wanted, unused):
                sources = _gather(pullback, available, model, ctx.layouts)
                results = apply(pullback.step, sources) if pullback.step else sources
                for target, result in zip(pullback.targets, results, strict=True):
                    found[target] = _conformed(result, *ctx.layouts[target])
            if unused.bit_count() > ctx.step.saved and isinstance(ctx.step, OpStep):
                # PyTorch would take None to mean that the call didn't use the argument.
                for target in (i for one in ctx.step.pullbacks(ctx.wanted) for i in one.targets):
                    if found[target] is None:
                        shape, dtype = ctx.layouts[target]
                        found[target] = torch.zeros(shape, dtype=dtype, device=model.device)
        return None, *found

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        step, values = ctx.step, ctx.saved_tensors
        outputs = values[len(tangents) :]
        if not step.pullbacks((1 << len(tangents)) - 1):
            return (None,) * len(outputs)
        totals = [torch.zeros_like(output) for output in outputs]
        # Any gradients would do but zeros, which a formula may test for to avoid 0 * inf.
        available = (*map(torch.ones_like, outputs), *values)
        wanted = mask([tangent is not None for tangent in tangents])
        for pullback in step.pullbacks(wanted | ctx.wanted & step.recheck):
            given = [tangent for i in pullback.targets if (tangent := tangents[i]) is not None]
            sources = _gather(pullback, available, outputs[0], ctx.layouts)
            for index, term in _transpose(pullback, len(outputs), sources, given):
                totals[index] = totals[index] + _convert(term, totals[index].dtype)
        results = totals[: len(totals) - step.saved]
        found = [t if t.is_floating_point() or t.is_complex() else None for t in results]
        return *found, *[None] * step.saved


class PlainStep(OpforgeStep):
    @staticmethod
    def forward(ctx: Any, step: Step, *inputs: Tensor) -> Outputs:
        output = memory.compute(step, inputs, any_layout=True)
        OpforgeStep.save(ctx, step, inputs, output)
        return output


_apply_plain_step = internals.plain_apply(PlainStep)


class TransformedStep(OpforgeStep):
    """The form that torch.func needs. PyTorch inspects its signature on every call."""

    @staticmethod
    def forward(step: Step, *inputs: Tensor) -> Outputs:  # type: ignore[override]
        return library.evaluate(step, inputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Outputs) -> None:
        OpforgeStep.save(ctx, inputs[0], inputs[1:], output)

    @staticmethod
    def vmap(
        info: Any, in_dims: tuple[int | None, ...], step: Step, *inputs: Tensor
    ) -> tuple[Outputs, int]:
        return batching.batch(apply, step, inputs, in_dims[1:]), 0


def _transpose(
    pullback: Pullback, output_count: int, sources: list[Tensor], tangents: list[Tensor]
) -> list[tuple[int, Tensor]]:
    """Each output's share of the tangent.

    A pullback is linear in the outputs' gradients, so its own pullback to them is the Jacobian.
    """
    if pullback.step is None:
        return [(pullback.sources[0], tangents[0])]
    terms = []
    for back in pullback.step.pullbacks(mask([s < output_count for s in pullback.sources])):
        assert back.step
        results = apply(back.step, [*tangents, *sources])
        terms += [(pullback.sources[i], one) for i, one in zip(back.targets, results, strict=True)]
    return terms


def _gather(
    pullback: Pullback,
    available: Sequence[Tensor | None],
    model: Tensor,
    layouts: Sequence[tuple[torch.Size, torch.dtype]],
) -> list[Tensor]:
    """Zeros stand in for a source that is never read."""
    sources = []
    for position, source in enumerate(pullback.sources):
        tensor = available[source] if source < len(available) else None
        if tensor is None and isinstance(pullback.step, BlockStep):
            tensor = _zeros(*layouts[source - len(available)], model)
        elif tensor is None:
            dtype = to_torch(pullback.step.inputs[position]) if pullback.step else model.dtype
            tensor = _zeros(model.shape, dtype, model)
        sources.append(tensor)
    return sources


def _zeros(shape: torch.Size, dtype: torch.dtype, model: Tensor) -> Tensor:
    if internals.is_plain((model,)):
        return _plain_zeros(shape, dtype)
    return torch.zeros((), dtype=dtype, device=model.device).expand(shape)


@lru_cache(maxsize=256)
def _plain_zeros(shape: torch.Size, dtype: torch.dtype) -> Tensor:
    return torch.zeros((), dtype=dtype, device="cpu").expand(shape)


def _conformed(gradient: Tensor, shape: torch.Size, dtype: torch.dtype) -> Tensor:
    """Summed over the axes along which its input was broadcast, and in that input's dtype."""
    found = None
    if {*map(type, gradient.shape), *map(type, shape)} <= {int}:
        found = gradient if gradient.shape == shape else _plain_sum(gradient, shape)
    return _convert(gradient.sum_to_size(shape) if found is None else found, dtype)


def _plain_sum(gradient: Tensor, shape: torch.Size) -> Tensor | None:
    """By opforge's own sum, which is the quicker, but has no derivative here."""
    if internals.DualLevels.may_be_hidden and (
        not internals.is_plain((gradient,)) or internals.has_tangent((gradient,))
    ):
        return None
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    axes = tuple([axis for axis, length in enumerate(padded) if length == 1])
    found = memory.HOST.call(core_op("sum"), (gradient, axes), {})
    return None if found is None else found.view(shape)


def _convert(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    if tensor.dtype == dtype:
        return tensor
    return (tensor if dtype.is_complex else tensor.real).to(dtype)
