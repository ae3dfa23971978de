"""Holding the table of `opforge support` to what a device does, in both directions."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pytest

import opforge
from opforge_core._autograd.unimplemented import UnimplementedGradientError
from opforge_core._catalogue import builtin_names
from opforge_testing.calls import Call
from opforge_testing.description import DType, Op, described, is_inexact
from opforge_testing.dtypes import dtype_named
from opforge_testing.inputs.cases import input_dtypes, ordinary_calls
from opforge_testing.inputs.forms import forms_of


def check_table(table: Mapping[str, Any], device: str, uncalled: Collection[str] = ()) -> None:
    """Calls every op in every dtype. The rows of the `uncalled` are only held to the registry."""
    names = {path.rpartition(".")[2]: row[device] for path, row in table["ops"].items()}
    assert names.keys() == {name for name in builtin_names() if not name.startswith("_")}
    for name, cell in names.items():
        op = forms_of(described(f"{table['pack']}.{name}"))[0]
        listed = list(map(dtype_named, cell["dtypes"]))
        assert listed == list(opforge.supported_dtypes(name, device)), name
        assert cell["supported"] == bool(listed), name
        if name in uncalled:
            continue
        calls = {dtype: _call_in(op, dtype) for dtype in op.tried_dtypes}
        for call in (call for dtype, call in calls.items() if dtype not in listed and call):
            with pytest.raises((TypeError, ValueError), match=f"{name}: .*(not supported|meta)"):
                call.invoke(device, call.tensors(device))
        working = [call for dtype, call in calls.items() if dtype in listed and call]
        assert bool(working) == bool(listed), name
        assert {_takes_out(call, device) for call in working} <= {cell["out"]}, name
        floating = [call for call in working if is_inexact(call.compute) and _has_floats(call)]
        flows = {_has_gradient(call, device) for call in floating}
        assert (flows or {False}) == {cell["gradient"]}, name


def _has_floats(call: Call) -> bool:
    return any(is_inexact(array.dtype) for array in call.arrays.values())


def _call_in(op: Op, dtype: DType) -> Call | None:
    """A call whose inputs have the dtype, or that names it. None if there can't be one."""
    forced = op.setting("dtype")
    if dtype in input_dtypes(op):
        fitting = (c for c in ordinary_calls(op, dtype) if c.compute == op.compute_dtype(dtype))
        if call := next(fitting, None):
            return call
    if op.compute_dtype(dtype) is not None:  # it only promotes, and has no input to promote
        return None
    model = next(c for each in reversed(input_dtypes(op)) for c in ordinary_calls(op, each))
    arrays = {p.name: np.ones(model.arrays[p.name].shape, p.dtype(dtype)) for p in op.tensors}
    settings = {**model.settings, **({forced.name: dtype} if forced else {})}
    return Call(op, dtype, arrays, settings)


def _takes_out(call: Call, device: str) -> bool:
    results = call.invoke(device, call.tensors(device))
    assert {result.device for result in results} == {device}
    outs = tuple(opforge.asarray(np.ones(r.shape, r.dtype), device=device) for r in results)
    try:
        return (
            call.invoke(device, call.tensors(device), out=outs if outs[1:] else outs[0])[0]
            is outs[0]
        )
    except TypeError as error:
        assert "unexpected keyword argument 'out'" in str(error)
        return False


def _has_gradient(call: Call, device: str) -> bool:
    names = [name for name, array in call.arrays.items() if is_inexact(array.dtype)]
    try:
        return _reaches(call, device, names)
    except UnimplementedGradientError:
        return _reaches(call, device, [name for name in names if name in call.op.differentiable])


def _reaches(call: Call, device: str, names: list[str]) -> bool:
    tensors = call.tensors(device, names)
    results = [result for result in call.invoke(device, tensors) if result.requires_grad]
    if results:
        opforge.autograd.backward(
            results, [opforge.ones(r.shape, r.dtype, device) for r in results]
        )
    return any(tensors[name].grad is not None for name in names)
