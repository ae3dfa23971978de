"""A face against the runtime, which the other checks hold to the truth.

Both run the same loops. So little may differ: the order of a sum, or a subnormal that XLA flushes.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np

import opforge
from opforge_core._face_rules import FACES, ONLY_DEVICES
from opforge_testing import faces, findings, frameworks
from opforge_testing.calls import Call, indices, parts
from opforge_testing.checks.trials import differentiable_calls
from opforge_testing.description import Array, DType, Op, is_inexact, working_dtype
from opforge_testing.dtypes import finfo
from opforge_testing.inputs.cases import input_dtypes, ordinary_calls
from opforge_testing.inputs.forms import forms_by_suffix
from opforge_testing.inputs.inventory import special_calls, value_calls
from opforge_testing.inputs.samples import Sampler

_WITH_GRADIENTS = ("torch", "jax")
_ULPS = 2  # of the result's dtype
_WORKING_ULPS = 32  # of the largest element, where elements are added up


class Summary:
    """What an op's report says of each face."""

    def __init__(self) -> None:
        self._calls: dict[str, Counter[str]] = {}
        self._instead: dict[str, str] = {}

    def add(self, face: str, calls: Mapping[str, int], omission: str | None, failed: bool) -> None:
        self._calls.setdefault(face, Counter()).update(calls)
        if omission or failed:
            self._instead[face] = "FAILED" if failed else f"not checked: {omission}"

    def lines(self) -> Iterator[str]:
        for face in (face for face in FACES if face in self._calls):
            calls = self._calls[face]
            noun = "calls" if calls["values"] > 1 else "call"
            text = f"agrees in {calls['values']:,} {noun}"
            text += f", {calls['gradients']:,} with gradients" if calls["gradients"] else ""
            yield f"  {frameworks.TITLES[face]} face: {self._instead.get(face, text)}"


def checks_of(op: Op, face: str) -> dict[str, Callable[[], None]]:
    """By id, as `face-float32-torch`."""
    return {
        f"face-{dtype}-{face}{suffix}": partial(check, form, dtype, face)
        for suffix, form in forms_by_suffix(op).items()
        for dtype in input_dtypes(form)
        if ordinary_calls(form, dtype)
    }


def check(op: Op, dtype: DType, face: str) -> None:
    if reason := faces.absence(op, face):
        findings.current().omission = reason
        return
    smooth = differentiable_calls(op, dtype) if face in _WITH_GRADIENTS else []
    for call in smooth:
        _compare(call, face, with_gradients=True)
    for call in _varied_calls(op, dtype):
        if call not in smooth and _can_run(call, face):
            _compare(call, face, with_gradients=False)


def _can_run(call: Call, face: str) -> bool:
    if face not in ONLY_DEVICES:
        return True
    dtypes = [call.compute, *(array.dtype for array in call.arrays.values())]
    try:
        call.run(ONLY_DEVICES[face])
    except opforge.backends.UnsupportedError:
        return False
    return all(map(frameworks.load(face).holds, dtypes))


def _varied_calls(op: Op, dtype: DType) -> list[Call]:
    """JAX compiles each. So other shapes and settings are tried only in the op's last dtype, but
    an elementwise op's whole range, which takes few calls, in all."""
    calls = ordinary_calls(op, dtype)
    if op.kind == "elementwise" or dtype == op.declared_dtypes[-1]:
        calls = [call for call in value_calls(op, dtype) if call.is_ordinary or call.is_pointwise]
    return calls + special_calls(op, dtype)[:1]


def _compare(call: Call, face: str, with_gradients: bool) -> None:
    findings.current().tried.update(["values", "gradients"] if with_gradients else ["values"])
    results = call.run("cpu")
    names = [call.result_name(number) for number in range(len(results))]
    upstream, seeds = None, []
    if with_gradients:
        sampler = Sampler(call.op.name, "face")
        upstream = [
            sampler.ordinary(r.dtype, r.shape) if is_inexact(r.dtype) else None for r in results
        ]
        seeds = [seed for seed in upstream if seed is not None]
        names += [f"gradient of {name}" for name in faces.differentiable(call)]

    def outputs(name: str) -> list[Array]:
        framework = frameworks.load(name)
        dtypes = [call.compute, *(a.dtype for a in (*call.arrays.values(), *results))]
        with framework.holding(dtypes), np.errstate(all="ignore"):
            return faces.job(call, framework, faces.on_arrays(call, name), upstream).outputs()

    where, subject = f"{call.op.pack}.{face}", f"{face} face"
    try:
        found = outputs(face)
    except Exception as error:
        if with_gradients:  # a result of the wrong form would be the cause
            _compare(call, face, with_gradients=False)
        raised = frameworks.one_line(error)
        raise call.mismatch("call", where, None, "no error", raised, "", subject) from error
    expected = outputs("opforge") if with_gradients else results
    if len(found) != len(expected):
        raise call.mismatch("count of results", where, None, len(expected), len(found), "", subject)
    for number, (name, wanted, actual) in enumerate(zip(names, expected, found, strict=True)):
        due, given = ((array.shape, array.dtype) for array in (wanted, actual))
        if due != given:
            raise call.mismatch(f"shape or dtype of {name}", where, None, due, given, "", subject)
        is_gradient = number >= len(results)
        terms = seeds if is_gradient else []
        for index in indices(~_agree(call, wanted, actual, terms)):
            at = (
                index
                if call.is_pointwise or not is_gradient or call.op.kind != "elementwise"
                else None
            )
            note = "expected is from opforge's own tensors"
            raise call.mismatch(name, where, at, wanted[index], actual[index], note, subject)


def _agree(call: Call, wanted: Array, actual: Array, terms: list[Array]) -> Array:
    """`terms` are what may have cancelled in it."""
    if not is_inexact(wanted.dtype):
        return np.asarray(wanted == actual)
    limits, sizes = finfo(wanted.dtype), [_sizes(each) for each in (wanted, *terms)]
    allowed = _ULPS * float(limits.eps) * sizes[0] + float(limits.tiny)
    if not call.is_pointwise:
        largest = max(each.max(initial=0) for each in sizes)
        allowed += _WORKING_ULPS * float(finfo(working_dtype(wanted.dtype)).eps) * largest
    with np.errstate(all="ignore"):
        pairs = (
            (a.astype(float), b.astype(float))
            for a, b in zip(parts(wanted), parts(actual), strict=True)
        )
        agree = [(abs(a - b) <= allowed) | (a == b) | np.isnan(a) & np.isnan(b) for a, b in pairs]
    return np.asarray(np.all(agree, axis=0))


def _sizes(array: Array) -> Array:
    """Of the larger finite part of each element."""
    sizes = [np.nan_to_num(abs(part.astype(float)), posinf=0) for part in parts(array)]
    return np.asarray(np.max(sizes, axis=0))
