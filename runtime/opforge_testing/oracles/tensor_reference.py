"""Calling a reference on whole arrays."""

import warnings
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from opforge_testing.description import (
    FOLDS,
    REQUIRED,
    Array,
    DType,
    Op,
    Parameter,
    is_high_precision,
    is_inexact,
)
from opforge_testing.oracles import numbers
from opforge_testing.oracles.blocks import Batch
from opforge_testing.oracles.framework_references import reference_of


def apply(op: Op, compute: DType, values: Mapping[str, Any]) -> list[Array]:
    if op.kind == "view":
        return [_view(op, compute, values)]
    tensors = _tensors(op, values)
    if all(number is not None for array in tensors.values() for number in array.flat):
        return _evaluate(op, compute, {**values, **tensors})
    filled = {  # to learn the shapes
        name: numbers.objects((1 if n is None else n for n in array.flat), array.shape)
        for name, array in tensors.items()
    }
    return [np.full(result.shape, None) for result in _evaluate(op, compute, {**values, **filled})]


def rearranged(op: Op, compute: DType, values: Mapping[str, Any]) -> list[Array] | None:
    """The results of an op that only moves elements, as `stack` does, and so needs no value of
    theirs. None for any other."""
    if not (op.is_exact and is_high_precision(op.reference)):
        return None
    if any(parameter.role != "shared" for parameter in op.tensors):
        return None
    sealed = {
        name: numbers.objects(map(_Sealed, array.flat), array.shape)
        for name, array in _tensors(op, values).items()
    }
    try:
        found = arrays(op, compute, {**values, **sealed})
        return [numbers.objects((each.number for each in a.flat), a.shape) for a in found]
    except (TypeError, AttributeError):
        return None


class _Sealed:
    """An element that can be moved, but neither compared nor computed with."""

    def __init__(self, number: Any) -> None:
        self.number = number

    def _refuse(self, *_: object) -> Any:
        raise TypeError

    __eq__ = __ne__ = __bool__ = _refuse


def arrays(op: Op, compute: DType, values: Mapping[str, Any]) -> list[Array]:
    """Just what the reference returns, where every element has a value."""
    found = _call(op, compute, {**values, **_tensors(op, values)})
    return [np.asarray(result, object) for result in op.listed(found)]


def _tensors(op: Op, values: Mapping[str, Any]) -> dict[str, Array]:
    tensors = {parameter.name: values[parameter.name] for parameter in op.tensors}
    if op.kind in FOLDS and len(tensors) > 1:
        return dict(zip(tensors, np.broadcast_arrays(*tensors.values()), strict=True))
    return tensors


def _view(op: Op, compute: DType, values: Mapping[str, Any]) -> Array:
    """A view only moves elements, so the reference can move their positions instead."""
    name = op.tensors[0].name
    source = values[name]
    positions = _call(op, compute, {**values, name: np.arange(source.size).reshape(source.shape)})
    return numbers.objects(source.ravel()[np.ravel(positions)], np.shape(positions))


def _evaluate(op: Op, compute: DType, values: dict[str, Any]) -> list[Array]:
    if not is_high_precision(op.reference):
        wide = np.promote_types(compute, np.float64) if is_inexact(compute) else compute
        values |= {p.name: values[p.name].astype(p.dtype(wide)) for p in op.tensors}
    found = _call(op, compute, values)
    results = map(np.asarray, op.listed(found))
    dtypes = op.result_dtypes(compute)
    dtypes = dtypes[:1] * len(found) if op.has_length else dtypes
    return [numbers.all_to_dtype(a, dtype) for a, dtype in zip(results, dtypes, strict=True)]


def _call(op: Op, compute: DType, values: Mapping[str, Any]) -> Any:
    if op.kind != "fused":
        return _call_once(op, compute, values)
    # An object array can't be an index.
    plain = {
        p.name: values[p.name].astype(p.dtype(compute))
        for p in op.tensors
        if p.role in ("int", "mask")
    }
    batch = Batch(op, {**values, **plain})
    results = batch.apply(lambda block: op.listed(_call_once(op, compute, block)))
    return results if results[1:] else results[0]


@cache
def _convention(op: Op) -> tuple[list[Parameter], list[Parameter]]:
    """Required parameters go by position and the others by keyword; an external op's reference
    is called as its `function` is."""
    is_external = op.kind == "external"
    withheld = ("device",) if is_external else ("device", "dtype", "copy")
    passed = [p for p in op.declared if p.type not in withheld]
    passed = [p for p in passed if not (op.takes_axis and p.name == "axis")]
    required = [p for p in passed if p.default is REQUIRED and p.form != "optional"]
    leading = [p for p in passed if p.is_tensor] if is_external else required
    return leading, [p for p in passed if p not in leading]


def _call_once(op: Op, compute: DType, values: Mapping[str, Any]) -> Any:
    assert op.reference is not None
    leading, named = _convention(op)
    values = op.regrouped(values)
    positional: list[Any] = []
    for parameter in leading:
        is_spread = parameter.form == "variadic" and op.kind != "external"
        positional += values[parameter.name] if is_spread else [values[parameter.name]]
    keywords = {p.name: compute if p.type == "dtype" else values.get(p.name) for p in named}
    try:
        with warnings.catch_warnings(action="ignore"):
            return reference_of(op)(*positional, **keywords)
    except TypeError as error:
        given = [*(p.name for p in leading), *(f"{name}=..." for name in keywords)]
        error.add_note(f"the entry's reference is called as {op.reference}({', '.join(given)})")
        raise
