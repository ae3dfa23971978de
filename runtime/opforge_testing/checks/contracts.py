"""The out= contract, and the refusal of what an op doesn't declare."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytest

import opforge
from opforge_testing.calls import Call, as_tensor, require_identical
from opforge_testing.checks.branch_cache import cached_branches
from opforge_testing.checks.derivatives import as_array, gradients
from opforge_testing.checks.layouts import reversed_, transposed
from opforge_testing.description import Array, DType, Op, is_inexact
from opforge_testing.dtypes import kind_of
from opforge_testing.inputs.cases import input_dtypes, ordinary_calls


def check_out(op: Op, dtype: DType, device: str) -> None:
    for call in [call for call in ordinary_calls(op, dtype) if call.size or not op.tensors][:2]:
        expected = call.run(device)
        _check_writes(call, device, expected)
        _check_refused_targets(call, device, expected)
        _check_overlap(call, device, expected)
        if op.differentiable and is_inexact(dtype) and is_inexact(call.result_dtypes[0]):
            with cached_branches(op):
                _check_gradient_flows(call, device, expected)


def _write(call: Call, device: str, tensors: dict[str, Any], outs: Sequence[Any]) -> None:
    returned = call.invoke(device, tensors, out=tuple(outs) if len(outs) > 1 else outs[0])
    if any(result is not out for result, out in zip(returned, outs, strict=True)):
        raise AssertionError(f"{call.describe()} did not return `out` itself on {device}")


def _write_arrays(call: Call, device: str, targets: Sequence[Array]) -> None:
    _write(call, device, call.tensors(device), [as_tensor(t, device) for t in targets])


def _check_writes(call: Call, device: str, expected: list[Array]) -> None:
    for layout in (np.copy, reversed_, transposed):
        targets = [layout(np.ones_like(result)) for result in expected]
        _write_arrays(call, device, targets)
        require_identical(call, "out=", device, expected, targets)

    frames = [np.ones((*result.shape, 2), result.dtype) for result in expected]
    _write_arrays(call, device, [frame[..., 0] for frame in frames])
    require_identical(call, "strided out=", device, expected, [f[..., 0] for f in frames])
    untouched = [np.ones_like(result) for result in expected]
    require_identical(call, "gap in out=", device, untouched, [f[..., 1] for f in frames])

    widened = [result.astype(np.complex128) for result in expected]
    targets = [np.ones_like(result) for result in widened]
    _write_arrays(call, device, targets)
    require_identical(call, "complex128 out=", device, widened, targets)


def _check_refused_targets(call: Call, device: str, expected: list[Array]) -> None:
    last = expected[-1]
    read_only = np.ones_like(last)
    read_only.flags.writeable = False
    refused: list[tuple[type[Exception], Array]] = [
        (ValueError, np.ones((2, *last.shape), last.dtype)),
        (ValueError, read_only),
    ]
    if last.dtype.kind != "b":
        lower = {"c": np.float64, "f": np.int64}.get(kind_of(last.dtype), np.bool_)
        refused.append((TypeError, np.ones(last.shape, lower)))
    if last.size > 1:
        repeated = np.lib.stride_tricks.as_strided(np.ones_like(last), strides=[0] * last.ndim)
        refused.append((ValueError, repeated))
    for error, target in refused:
        targets = [*(np.ones_like(result) for result in expected[:-1]), target]
        with pytest.raises(error, match=call.op.name):
            _write_arrays(call, device, targets)
        before = [np.ones_like(each) for each in targets]
        require_identical(call, "out= after a refused call", device, before, targets)


def _check_overlap(call: Call, device: str, expected: list[Array]) -> None:
    first, others = expected[0], [np.ones_like(result) for result in expected[1:]]
    for name, array in call.arrays.items():
        if array.dtype != first.dtype:
            continue
        for offset, step in ((0, 1), (1, 1), (0, -1)):
            memory = np.ones(max(array.size, first.size) + 1, array.dtype)
            source = memory[: array.size].reshape(array.shape)
            source[...] = array
            target = memory[offset : offset + first.size][::step].reshape(first.shape)
            _write_arrays(call.with_arrays({name: source}), device, [target, *others])
            require_identical(
                call, f"out= that overlaps {name}", device, expected, [target, *others]
            )


def _check_gradient_flows(call: Call, device: str, expected: list[Array]) -> None:
    names = call.op.differentiable

    def fresh(requires_grad: bool = False) -> list[Any]:
        return [
            as_tensor(np.ones_like(r), device).requires_grad_(requires_grad and not i)
            for i, r in enumerate(expected)
        ]

    def differentiate(tensors: dict[str, Any], results: Sequence[Any]) -> list[Array]:
        found = gradients(results, [tensors[name] for name in names], fresh(), False)
        return [as_array(grad, tensors[name]) for grad, name in zip(found, names, strict=True)]

    leaves = call.tensors(device, names)
    wanted = differentiate(leaves, call.invoke(device, leaves))
    outs = fresh()
    _write(call, device, leaves, outs)
    require_identical(call, "gradient through out=", device, wanted, differentiate(leaves, outs))

    for name in names:
        if (leaves[name].shape, leaves[name].dtype) == (outs[0].shape, outs[0].dtype):
            outs = [opforge.astype(leaves[name], leaves[name].dtype), *fresh()[1:]]
            _write(call, device, {**leaves, name: outs[0]}, outs)
            found = differentiate(leaves, outs)
            require_identical(call, f"gradient with out={name}", device, wanted, found)

    with pytest.raises(RuntimeError, match="leaf"):
        _write(call, device, leaves, fresh(requires_grad=True))
    with opforge.no_grad():
        _write(call, device, leaves, fresh(requires_grad=True))


def check_refusals(op: Op, device: str) -> None:
    accepted = [dtype for dtype in op.tried_dtypes if op.compute_dtype(dtype) is not None]
    if device == "meta" and op.shape_needs_values:
        assert not opforge.supported_dtypes(op.function(), device)
        return
    listed = set(map(np.dtype, opforge.supported_dtypes(op.function(), device=device)))
    assert listed == set(accepted), f"{op.name} lists {listed} on {device}, not {accepted}"
    call = next(c for dtype in reversed(input_dtypes(op)) for c in ordinary_calls(op, dtype))
    forced = op.setting("dtype")

    def refused(arrays: dict[str, Array], **extra: Any) -> str:
        with pytest.raises(TypeError, match=op.name) as caught:
            call.invoke(device, call.with_arrays(arrays).tensors(device), **extra)
        return str(caught.value)

    def ones(dtype: DType) -> dict[str, Array]:
        return {p.name: np.ones(call.arrays[p.name].shape, p.dtype(dtype)) for p in op.tensors}

    for dtype in op.tried_dtypes:
        if forced and dtype not in op.declared_dtypes:
            assert dtype.name in refused(ones(dtype), **{forced.name: dtype})
        elif dtype not in accepted and not (forced and call.settings.get(forced.name)):
            if any(array.dtype == dtype for array in ones(dtype).values()):
                assert dtype.name in refused(ones(dtype))
    for parameter in (p for p in op.tensors if p.role not in ("shared", "like")):
        wrong = np.ones(call.arrays[parameter.name].shape, np.complex128)
        assert parameter.name in refused({parameter.name: wrong})
    if not op.has_out:
        assert "out" in refused({}, out=opforge.zeros(()))
