"""The entry's `examples`: calls whose results or gradients are known."""

from typing import Any

import mpmath
import numpy as np

import opforge
from opforge_testing.calls import Call, identical, indices, parts, require_form
from opforge_testing.checks.derivatives import as_array, gradients
from opforge_testing.checks.value_verdicts import NUMPY_ULP
from opforge_testing.description import Array, DType, Example, Op, category, is_inexact
from opforge_testing.dtypes import dtype_named
from opforge_testing.oracles import numbers

_RUN = 17  # meets both the vector body and the tail
_DEFAULT_ULP = 64
_GRADIENT_ULP = 256.0


def example_dtype(op: Op, example: Example) -> DType:
    if example.dtype:
        return dtype_named(example.dtype)
    shared = [np.asarray(example.arguments[p.name]) for p in op.tensors if p.role == "shared"]
    is_complex = any(array.dtype.kind == "c" for array in shared)
    preferred = "c16 c8" if is_complex else "f8 f4 f2 i8 i4"
    choices = [*map(np.dtype, preferred.split()), *reversed(op.tried_dtypes)]
    return next(dtype for dtype in choices if op.compute_dtype(dtype) is not None)


def check_example(op: Op, example: Example, device: str) -> None:
    dtype = example_dtype(op, example)
    is_run = op.kind == "elementwise" and not op.setting("shape")
    is_run = is_run and all(np.ndim(example.arguments[p.name]) == 0 for p in op.tensors)

    def array(value: Any, dtype: DType) -> Array:
        with np.errstate(over="ignore"):
            return np.full(_RUN, value, dtype) if is_run else np.array(value, dtype)

    def each_result(value: Any) -> list[Any]:
        return op.listed(value) if isinstance(value, tuple) else [value]

    arrays = {p.name: array(example.arguments[p.name], p.dtype(dtype)) for p in op.tensors}
    settings = {name: value for name, value in example.arguments.items() if name not in arrays}
    forced = op.setting("dtype")
    if forced and not op.tensors and example.dtype:
        settings.setdefault(forced.name, example.dtype)
    compute = settings.get(forced.name) if forced else None
    call = Call(op, dtype_named(compute or op.compute_dtype(dtype)), arrays, settings)

    tensors = call.tensors(device, list(example.gradients))
    results = call.invoke(device, tensors)
    if example.result is not None:
        for number, (literal, result) in enumerate(
            zip(each_result(example.result), results, strict=True)
        ):
            actual = result.detach().numpy()
            bounds = _bounds(call, literal, device)
            expected = array(literal, actual.dtype)
            _compare(call, call.result_name(number), device, literal, expected, actual, bounds)
    if example.gradients:
        given = each_result(1 if example.upstream is None else example.upstream)
        upstream = [
            opforge.asarray(np.full(r.shape, given[i % len(given)], r.dtype), device=device)
            for i, r in enumerate(results)
        ]
        for create_graph in (False, True):
            inputs = [tensors[name] for name in example.gradients]
            found = gradients(call.invoke(device, tensors), inputs, upstream, create_graph)
            for (name, literal), grad in zip(example.gradients.items(), found, strict=True):
                actual = as_array(grad, tensors[name])
                expected, loose = array(literal, actual.dtype), {"magnitude": _GRADIENT_ULP}
                _compare(call, f"gradient of {name}", device, None, expected, actual, loose)


def _bounds(call: Call, literal: Any, device: str) -> dict[str, float]:
    bound = call.op.bound(category(call.compute))
    if bound is None:
        return {"magnitude": _DEFAULT_ULP}
    if np.asarray(literal).dtype.kind in "biu" and device == "cpu":
        return {"complex": 0}
    ulp = call.op.ulp if call.compute.kind == "c" else {"complex": bound}
    # The literal is itself rounded.
    extra = (0.5 + NUMPY_ULP * (device == "numpy")) if bound > 0.5 else 0
    return {key: limit + extra for key, limit in ulp.items() if key != "real"}


def _compare(
    call: Call,
    what: str,
    device: str,
    literal: Any,
    expected: Array,
    actual: Array,
    bounds: dict[str, float],
) -> None:
    require_form(call, what, device, (expected.shape, expected.dtype), actual)
    signed_zeros = np.asarray(literal).dtype.kind in "fc"
    for index in indices(~identical(expected, actual)):
        wanted, found = expected[index], actual[index]
        if not is_inexact(actual.dtype) or not _is_close(wanted, found, bounds, signed_zeros):
            raise call.mismatch(what, device, index, wanted, found, subject=f"example {what}")


def _is_close(wanted: Any, found: Any, bounds: dict[str, float], signed_zeros: bool) -> bool:
    finite = [numbers.to_number(part) for part in parts(wanted) if np.isfinite(part)]
    whole = numbers.ulp(mpmath.norm(finite) if finite else 0, wanted.dtype)
    for a, b in zip(parts(wanted), parts(found), strict=True):
        if not (np.isfinite(a) and np.isfinite(b)) or (signed_zeros and a == b == 0):
            if not identical(a, b):
                return False
            continue
        error = abs(numbers.to_number(a) - numbers.to_number(b))
        units = {"complex": numbers.ulp(numbers.to_number(a), wanted.dtype), "magnitude": whole}
        if any(error > limit * units[key] for key, limit in bounds.items()):
            return False
    return True
