"""Gradients from autograd against the true derivatives."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

import opforge
from opforge_core import _C
from opforge_core._autograd.unimplemented import UnimplementedGradientError
from opforge_testing import findings
from opforge_testing.calls import as_tensor, indices
from opforge_testing.checks.branch_cache import cached_branches
from opforge_testing.checks.gradient_verdicts import Measure, check_gradient
from opforge_testing.checks.trials import Key, Probe, Trial, first_trials, name_of, second_trials
from opforge_testing.description import Array, DType, Op, is_inexact
from opforge_testing.findings import Mismatch, Reason
from opforge_testing.oracles.holding import constant_results

_ENOUGH_POINTS = 6


def check_first(op: Op, dtype: DType, device: str) -> None:
    with cached_branches(op):
        _check_each_way(op, dtype, device)


def _check_each_way(op: Op, dtype: DType, device: str) -> None:
    """All arguments together and each alone, since these may be different kernels."""
    groups = dict.fromkeys([op.differentiable, *((name,) for name in op.differentiable)])
    for names in groups:
        for create_graph in (False, True):
            is_main = names == op.differentiable and not create_graph
            # Only an elementwise op has a fused kernel beside its formula.
            trials = first_trials(op, dtype)
            trials = [t for t in trials if is_main or t.call.is_pointwise or t.call.is_ordinary]
            how = f"for {', '.join(names)}" + (", with create_graph" if create_graph else "")
            measure = partial(_first, names=names, create_graph=create_graph)
            _check(trials, measure, device, how, is_counted=is_main)
            if is_main:
                for trial in trials:
                    _require_linear(trial, measure, device)


def _require_linear(trial: Trial, measure: Measure, device: str) -> None:
    """No upstream gradient, no gradient: that holds at a kink too, whatever the convention."""
    probe = trial.probe
    kinks = [runs[-1][2] == Reason.NO_DERIVATIVE for runs in trial.passed.values() if runs]
    doubtful = [*kinks, *(array.ravel() == 0 for array in probe.call.arrays.values())]
    if not any(mask.any() for mask in doubtful):
        return
    if probe.call.is_pointwise:
        probe = probe.at(np.flatnonzero(np.any(doubtful, axis=0)).tolist())
    call, zeros = probe.call, list(map(np.zeros_like, probe.upstream))
    with suppress(np.linalg.LinAlgError):
        for key, found in measure(probe._replace(upstream=zeros), device).items():
            for index in indices(np.isfinite(found) & (found != 0)):
                at, note = index if call.is_pointwise else None, "upstream: 0"
                raise call.mismatch(name_of(key), device, at, 0, found[index], note, "gradient")


def check_second(op: Op, dtype: DType, device: str) -> None:
    with cached_branches(op):
        _check(second_trials(op, dtype), _second, device, "twice", is_counted=True)


def _check(trials: list[Trial], measure: Measure, device: str, how: str, is_counted: bool) -> None:
    held: Counter[Key] = Counter()
    for trial in trials:
        if not trial.is_resolvable:
            _leave_out(trial, Reason.FLOAT64, is_counted)
            continue
        try:
            found = measure(trial.probe, device)
        except np.linalg.LinAlgError:
            if trial.call.is_ordinary and not trial.call.is_optional:
                raise
            _leave_out(trial, Reason.SINGULAR, is_counted)
            continue
        except UnimplementedGradientError:
            if trial.order == 1:
                raise
            _leave_out(trial, Reason.UNIMPLEMENTED, is_counted)
            continue
        for key, actual in found.items():
            held[key] += check_gradient(trial, key, actual, measure, device, how, is_counted)
    call = trials[0].call
    needed = _ENOUGH_POINTS if call.op.kind == "elementwise" and not call.op.setting("shape") else 1
    for key, count in held.items():
        if count < needed:
            raise Mismatch(
                "too few points",
                f"the {name_of(key)} could be checked at only {count} of the {call.compute} "
                "points; give the entry a `domain` where it is smooth, or `cases`",
            )


def _leave_out(trial: Trial, reason: Reason, is_counted: bool) -> None:
    if is_counted:
        findings.current().count(trial.subject, 1, Counter({reason: 1}))


def gradients(
    outputs: Sequence[Any], inputs: Sequence[Any], upstream: Sequence[Any], create_graph: bool
) -> list[Any]:
    """None for an input that the outputs don't depend on."""
    pairs = [(o, g) for o, g in zip(outputs, upstream, strict=True) if o is not None]
    pairs = [(output, grad) for output, grad in pairs if output.requires_grad]
    if not pairs:
        return [None] * len(inputs)
    found = opforge.autograd.grad(
        [output for output, _ in pairs],
        list(inputs),
        grad_outputs=[grad for _, grad in pairs],
        create_graph=create_graph,
        allow_unused=True,
    )
    return list(found)


def as_array(gradient: Any, like: Any) -> Array:
    array: Array = np.zeros(like.shape, like.dtype) if gradient is None else _C.to_array(gradient)
    return array


def _upstream(probe: Probe, device: str) -> list[Any]:
    """The reference gets 0 for a constant result. The op gets 1, and must pass none of it on."""
    constants = constant_results(probe.call.op)
    return [
        as_tensor(np.ones_like(array) if i in constants else array, device)
        for i, array in enumerate(probe.upstream)
    ]


def _first(
    probe: Probe, device: str, *, names: Sequence[str], create_graph: bool
) -> dict[Key, Array]:
    tensors = probe.call.tensors(device, names)
    upstream = _upstream(probe, device)
    results = probe.call.invoke(device, tensors)
    found = gradients(results, [tensors[name] for name in names], upstream, create_graph)
    return {(1, n): as_array(grad, tensors[n]) for n, grad in zip(names, found, strict=True)}


def _second(probe: Probe, device: str) -> dict[Key, Array]:
    call, names = probe.call, probe.call.op.differentiable
    tensors = call.tensors(device, names)
    constants = constant_results(call.op)
    upstream = [
        tensor.requires_grad_(is_inexact(tensor.dtype) and i not in constants)
        for i, tensor in enumerate(_upstream(probe, device))
    ]
    inputs: dict[Key, Any] = {(2, name): tensors[name] for name in names}
    first = gradients(call.invoke(device, tensors), list(inputs.values()), upstream, True)
    inputs |= {(2, i): tensor for i, tensor in enumerate(upstream) if tensor.requires_grad}
    along = [as_tensor(probe.along[name], device) for name in names]
    found = gradients(first, list(inputs.values()), along, False)
    return {key: as_array(grad, inputs[key]) for key, grad in zip(inputs, found, strict=True)}
