"""A repeated call gives the bits that a first call gives.

The dispatcher remembers a view's layout, and replays the calls of a composite or a backward
formula, once it has met the same shapes often enough. No other check is sure to get that far.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._autograd.unimplemented import UnimplementedGradientError
from opforge_testing.calls import REFUSALS, Call, as_tensor, require_identical
from opforge_testing.checks.derivatives import as_array, gradients
from opforge_testing.checks.trials import differentiable_calls
from opforge_testing.description import Array, DType, Op, is_inexact
from opforge_testing.inputs.cases import input_dtypes, ordinary_calls, prepared
from opforge_testing.inputs.samples import Sampler

_CALLS = 3  # of those that the op has, from the first to the last


def repeated_dtype(op: Op) -> DType | None:
    """One is enough, since the dispatcher remembers every dtype alike."""
    dtypes = [dtype for dtype in input_dtypes(op) if ordinary_calls(op, dtype)]
    dtype = min(dtypes, key=lambda each: (each != "float64", not is_inexact(each)), default=None)
    if dtype is None or (op.kind == "elementwise" and not differentiable_calls(op, dtype)):
        return None
    return dtype


def check_repeats(op: Op, dtype: DType) -> None:
    calls, differentiable = ordinary_calls(op, dtype), differentiable_calls(op, dtype)
    count = 1 if op.kind in ("elementwise", "fused") else _CALLS
    for place in dict.fromkeys(np.linspace(0, len(calls) - 1, count, dtype=int)):
        _check(calls[place], calls[place] in differentiable)


def _check(call: Call, has_gradients: bool) -> None:
    _C.forget_calls()
    try:
        expected = _outcome(call, has_gradients)
    except REFUSALS:  # whether it may refuse is for the other checks to say
        return
    _C.forget_calls()
    other = _with_other_values(call)
    for _ in range(_C.CALLS_BEFORE_SCRIPT):
        try:
            _outcome(other, has_gradients)
        except REFUSALS:
            _outcome(call, has_gradients)
    for what, found in _outcome(call, has_gradients).items():
        require_identical(call, f"{what} of a repeated call", "cpu", expected[what], found)


def _with_other_values(call: Call) -> Call:
    """Integers may be indices, so they only change places."""
    sampler = Sampler(call.op.name, "repeats")
    arrays = {
        name: sampler.ordinary(array.dtype, array.shape, call.op.domain.get(name))
        if is_inexact(array.dtype) or array.dtype == bool
        else np.flip(array)
        for name, array in call.arrays.items()
    }
    return prepared(call.with_arrays({name: np.array(a, order="C") for name, a in arrays.items()}))


def _outcome(call: Call, has_gradients: bool) -> dict[str, list[Array]]:
    """It writes over what the op gave, which no later call may see."""
    call = call.with_arrays({name: array.copy() for name, array in call.arrays.items()})
    made = _derivatives(call) if has_gradients else {}
    made["result"] = call.run("cpu")
    kept = {what: [array.copy() for array in arrays] for what, arrays in made.items()}
    for array in (array for arrays in made.values() for array in arrays if array.flags.writeable):
        array[...] = 1
    return kept


def _derivatives(call: Call) -> dict[str, list[Array]]:
    tensors = call.tensors("cpu", call.op.differentiable)
    leaves = [tensors[name] for name in call.op.differentiable]

    def of(outputs: list[Any], create_graph: bool) -> list[Any]:
        """Each output's own values are its upstream gradient, which so changes with the call."""
        upstream = [y if y is None else as_tensor(_C.to_array(y).copy(), "cpu") for y in outputs]
        return gradients(outputs, leaves, upstream, create_graph)

    found = {"gradient": of(call.invoke("cpu", tensors), False)}
    found["gradient with create_graph"] = first = of(call.invoke("cpu", tensors), True)
    with suppress(UnimplementedGradientError):
        found["second-order gradient"] = of(first, False)
    return {what: list(map(as_array, grads, leaves)) for what, grads in found.items()}
