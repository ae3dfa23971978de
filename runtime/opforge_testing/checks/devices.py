"""The checks of a device against its support table, and of a plug-in's kernels against `cpu`.

A plug-in's result passes if it has the bits of `cpu`'s, which its own tests hold to the reference.
Otherwise it is held to the reference itself.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pytest

import opforge
from opforge import _runtime_apis
from opforge_core._catalogue import BUILTIN_PACK, builtin_names
from opforge_core._devices.registry import BUILTIN_DEVICES
from opforge_testing.calls import Call, identical, require_identical
from opforge_testing.checks import derivatives, layouts, values
from opforge_testing.checks.api_probes import PROBES
from opforge_testing.checks.trials import differentiable_calls
from opforge_testing.checks.value_verdicts import check_results
from opforge_testing.description import Array, DType, Op, described
from opforge_testing.inputs import inventory
from opforge_testing.inputs.cases import ordinary_calls
from opforge_testing.inputs.forms import forms_by_suffix, forms_of
from opforge_testing.inputs.samples import Sampler
from opforge_testing.oracles.expectation import Expectation


def checks(device: str) -> list[Any]:
    """A pytest parameter for each op and each runtime API; calling it runs its checks."""
    found: dict[str, Callable[[], None]] = {
        name: partial(_check_op, name, device) for name in builtin_names()
    }
    found |= {f"api-{name}": partial(check_api, name, device) for name in _runtime_apis.names()}
    return [pytest.param(check, id=name) for name, check in found.items()]


def require_usable(device: str) -> None:
    try:
        opforge.empty(0, bool, device)
    except (ValueError, opforge.backends.DeviceError) as error:
        raise pytest.UsageError(str(error)) from None
    if device in BUILTIN_DEVICES:
        raise pytest.UsageError(f"--device takes a plug-in's device; {device} is always checked")


def checks_of(op: Op, device: str) -> dict[str, Callable[[], None]]:
    """Of a pack's op, by id, as `device-float32-cuda`."""
    supported = opforge.supported_dtypes(op.function(), device)
    found: dict[str, Callable[[], None]] = {
        f"device-{dtype}-{device}{suffix}": partial(_check_dtype, form, dtype, device)
        for suffix, form in forms_by_suffix(op).items()
        for dtype in form.tried_dtypes
        if dtype in supported
    }
    return found or {f"device-{device}": partial(pytest.fail, f"{device} doesn't have this op")}


def _check_op(name: str, device: str) -> None:
    for op in forms_of(described(f"{BUILTIN_PACK}.{name}")):
        supported = opforge.supported_dtypes(op.function(), device)
        for dtype in op.tried_dtypes:
            calls = [call for call in ordinary_calls(op, dtype) if _is_natural(call, dtype)]
            if dtype in supported:
                _check_dtype(op, dtype, device)
            elif calls and not name.startswith("_"):
                with pytest.raises(opforge.backends.UnsupportedError, match=f"{device}.*cpu"):
                    calls[0].run(device)
                with opforge.backends.cpu_fallback():
                    _require_close(calls[0], device, calls[0].run(device))


def _is_natural(call: Call, dtype: DType) -> bool:
    """Whether the call computes in the dtype that such inputs lead to by themselves."""
    return bool(call.compute == call.op.compute_dtype(dtype))


def _is_available(call: Call, device: str) -> bool:
    """A case may name another dtype, or index with tensors."""
    key = call.settings[index.name] if (index := call.op.setting("index")) else ()
    has_arrays = isinstance(key, tuple) and any(isinstance(item, tuple) for item in key)
    return not has_arrays and call.compute in opforge.supported_dtypes(call.op.function(), device)


def _same(expected: list[Array], actual: list[Array]) -> bool:
    pairs = zip(expected, actual, strict=True)
    return all((a.shape, a.dtype) == (b.shape, b.dtype) and identical(a, b).all() for a, b in pairs)


def _require_close(call: Call, device: str, actual: list[Array]) -> None:
    if not _same(call.run("cpu"), actual):
        check_results(Expectation(call), device, actual)


def _check_dtype(op: Op, dtype: DType, device: str) -> None:
    calls = [call for call in inventory.value_calls(op, dtype) if _is_available(call, device)]
    for call in calls:
        _require_close(call, device, call.run(device))
    for call in calls[:2]:
        for layout in (layouts.strided, layouts.reversed_, layouts.transposed):
            changed = call.with_arrays({name: layout(array) for name, array in call.arrays.items()})
            _require_close(changed, device, changed.run(device))
        if op.has_out:
            _check_out(call, device)
    special = [call for call in inventory.special_calls(op, dtype) if _is_available(call, device)]
    if not all(_same(call.run("cpu"), call.run(device)) for call in special):
        values.check_special_agreement(special, "cpu", device)
    smooth = [call for call in differentiable_calls(op, dtype) if _is_available(call, device)]
    if not all(_same(_gradients(call, "cpu"), _gradients(call, device)) for call in smooth):
        derivatives.check_first(op, dtype, device)
        derivatives.check_second(op, dtype, device)


def _check_out(call: Call, device: str) -> None:
    expected = call.run(device)
    frames = [opforge.asarray(np.ones((*r.shape, 2), r.dtype), device=device) for r in expected]
    outs = tuple(frame[..., 1] for frame in frames)
    returned = call.invoke(device, call.tensors(device), out=outs)
    assert all(result is out for result, out in zip(returned, outs, strict=True))
    framed = [np.stack([np.ones_like(result), result], -1) for result in expected]
    require_identical(call, "out=", device, framed, [f.to_device("cpu").numpy() for f in frames])


def _gradients(call: Call, device: str) -> list[Array]:
    """By the fused kernels, by the formulas, and then of second order."""
    sampler, tensors = Sampler(call.op.name), call.tensors(device, call.op.differentiable)
    inputs = [tensors[name] for name in call.op.differentiable]

    def drawn(models: list[Any]) -> list[Any]:
        return [opforge.asarray(sampler.ordinary(m.dtype, m.shape), device=device) for m in models]

    results = call.invoke(device, tensors)
    fused = derivatives.gradients(call.invoke(device, tensors), inputs, drawn(results), False)
    first = derivatives.gradients(results, inputs, drawn(results), True)
    second = derivatives.gradients(first, inputs, drawn(inputs), False)
    return list(map(derivatives.as_array, [*fused, *first, *second], inputs * 3))


def check_api(name: str, device: str) -> None:
    """It works as on cpu where the table says so, and raises where the table says not."""
    if not _runtime_apis.is_supported(name, device, _ops_on(device)):
        with pytest.raises((TypeError, ValueError, BufferError), match=device):
            PROBES[name](device)
        return
    pairs = zip(_leaves(PROBES[name]("cpu")), _leaves(PROBES[name](device)), strict=True)
    for expected, actual in pairs:
        if not isinstance(expected, opforge.Tensor):
            assert actual == expected
            continue
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        if device != "meta":
            np.testing.assert_allclose(actual.tolist(), expected.tolist(), 1e-5, 1e-6)


@cache
def _ops_on(device: str) -> list[str]:
    return [op for op in builtin_names() if opforge.supported_dtypes(op, device)]


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from _leaves(item)
    else:
        yield value
