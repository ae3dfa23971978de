"""Gradients from autograd against numerical ones."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import opforge
from opforge._parity.calls import Call, indices, require_form, show
from opforge._parity.description import Array, DType, Op, is_inexact
from opforge._parity.numerical import Key, Trial, trials
from opforge._parity.samples import Sampler
from opforge_core import _C

_NEIGHBOURS = 6

Measure = Callable[[Call], dict[Key, Array]]


def check_first(op: Op, dtype: DType, device: str) -> None:
    """Each argument alone and all together, since these may be different kernels."""
    groups = dict.fromkeys([*((name,) for name in op.differentiable), op.differentiable])
    for names in groups:
        for create_graph in (False, True):
            how = f"for {', '.join(names)}" + (", with create_graph" if create_graph else "")
            measure = partial(_first, device=device, names=names, create_graph=create_graph)
            _check(op, dtype, device, measure, how)


def check_second(op: Op, dtype: DType, device: str) -> None:
    _check(op, dtype, device, partial(_second, device=device), "twice")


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


def _first(
    trial: Trial, call: Call, *, device: str, names: Sequence[str], create_graph: bool
) -> dict[Key, Array]:
    tensors = call.tensors(device, names)
    upstream = [opforge.asarray(array, device=device) for array in trial.upstream]
    found = gradients(
        call.invoke(device, tensors), [tensors[n] for n in names], upstream, create_graph
    )
    return {(1, n): as_array(grad, tensors[n]) for n, grad in zip(names, found, strict=True)}


def _second(trial: Trial, call: Call, *, device: str) -> dict[Key, Array]:
    names = call.op.differentiable
    tensors = call.tensors(device, names)
    upstream = [
        opforge.asarray(array, device=device, requires_grad=is_inexact(array.dtype))
        for array in trial.upstream
    ]
    inputs: dict[Key, Any] = {(2, name): tensors[name] for name in names}
    first = gradients(call.invoke(device, tensors), list(inputs.values()), upstream, True)
    inputs |= {(2, i): tensor for i, tensor in enumerate(upstream) if tensor.requires_grad}
    direction = [opforge.asarray(trial.direction[name], device=device) for name in names]
    found = gradients(first, list(inputs.values()), direction, False)
    return {key: as_array(grad, inputs[key]) for key, grad in zip(inputs, found, strict=True)}


def _check(
    op: Op, dtype: DType, device: str, measure: Callable[[Trial, Call], dict[Key, Array]], how: str
) -> None:
    counts: dict[Key, int] = {}
    for trial in trials(op, dtype):
        found = measure(trial, trial.call)
        try:  # the allowance for noise is slow to find, and seldom needed
            held = {key: _compare(trial, key, a, 0, device, how) for key, a in found.items()}
        except AssertionError:
            noise = _noise(trial, partial(measure, trial), found)
            held = {
                key: _compare(trial, key, a, noise[key], device, how) for key, a in found.items()
            }
        counts = {key: counts.get(key, 0) + count for key, count in held.items()}
    needed = 6 if op.kind == "elementwise" and not op.setting("shape") else 1
    for key, count in counts.items():
        if count < needed:
            raise AssertionError(
                f"{op.name}: the {_name(key)} could be checked at only {count} of the {dtype} "
                "points; give the entry a `domain` where it is smooth, or `cases`"
            )


def _noise(trial: Trial, measure: Measure, found: dict[Key, Array]) -> dict[Key, Array]:
    """How much each gradient moves with the last bits of the inputs.

    That is its conditioning and its formula's cancellation at once, and a wrong formula gains
    nothing from it.
    """
    random = Sampler("noise").random
    noise = {key: np.zeros(array.shape) for key, array in found.items()}
    for _ in range(_NEIGHBOURS):
        moved = {}
        for name in trial.direction:
            array = trial.call.arrays[name]
            steps = random.integers(-4, 5, array.shape) * ~trial.pinned
            moved[name] = np.asarray(array * (1 + steps * _epsilon(trial.call)), array.dtype)
        for key, other in measure(trial.call.with_arrays(moved)).items():
            with np.errstate(all="ignore"):
                noise[key] = np.fmax(noise[key], abs(other.astype(complex) - found[key]))
    return noise


def _epsilon(call: Call) -> float:
    dtypes = [*(array.dtype for array in call.arrays.values()), call.compute, *call.result_dtypes]
    return max(float(np.finfo(dtype).eps) for dtype in dtypes if is_inexact(dtype))


def _compare(trial: Trial, key: Key, actual: Array, noise: Any, device: str, how: str) -> int:
    """Returns how many elements were held to a tolerance that means something."""
    call, expected, target = trial.call, trial.values[key], key[1]
    like = call.arrays[target] if isinstance(target, str) else trial.upstream[target]
    require_form(call, f"the {_name(key)}", device, (like.shape, like.dtype), actual)
    epsilon = _epsilon(call)
    # Beyond this, the squares in a correct formula overflow.
    known = abs(expected) < float(np.finfo(actual.dtype).max) ** 0.5
    if not known.any():
        return 0
    # A derivative that is small, or zero, may be a difference of terms of the usual size.
    usual = [
        abs(v[abs(v) > 4 * trial.doubts[k]]) for k, v in trial.values.items() if k[0] <= key[0]
    ]
    scale = abs(expected) + max((np.median(sizes) for sizes in usual if sizes.size), default=1)
    tolerance = 2 * epsilon**0.5 * scale + 4 * noise + 2 * trial.doubts[key]
    with np.errstate(all="ignore"):
        wrong = known & ~(abs(actual - expected) <= tolerance)
    for index in indices(wrong):
        is_pointwise = trial.pinned.ndim > 0
        at = index if is_pointwise else ...
        notes = [f"upstream: {', '.join(show(array[at]) for array in trial.upstream)}"]
        if key[0] == 2:
            notes.append(f"then:     {', '.join(show(v[at]) for v in trial.direction.values())}")
        notes.append(f"allowed:  {tolerance[index]:.3g}, differentiating {how}")
        wanted = expected[index] if actual.dtype.kind == "c" else expected[index].real
        name = _name(key) if is_pointwise else f"{_name(key)} at {list(index)}"
        where = index if is_pointwise else None
        raise call.mismatch(name, device, where, wanted, actual[index], "\n  ".join(notes))
    return int(np.sum(known & (tolerance < scale / 2)))


def _name(key: Key) -> str:
    order, target = key
    if order == 1:
        return f"gradient of {target}"
    return f"second-order gradient of {target if isinstance(target, str) else 'the upstream'}"
