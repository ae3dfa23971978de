"""Results against the reference, at special values, and between devices."""

from collections import Counter
from contextlib import suppress

import numpy as np
import pytest

from opforge_testing import findings
from opforge_testing.calls import Call, indices, parts, require_form
from opforge_testing.checks.preconditions import check_index_errors
from opforge_testing.checks.value_verdicts import check_results
from opforge_testing.description import Array, DType, Op, is_high_precision, is_inexact, resolve
from opforge_testing.dtypes import finfo, is_bfloat16, kind_of
from opforge_testing.findings import Mismatch, Reason
from opforge_testing.inputs.cases import ordinary_calls, pointwise_calls
from opforge_testing.inputs.families import with_positive_inputs
from opforge_testing.inputs.inventory import refused_calls, special_calls, value_calls
from opforge_testing.oracles.expectation import Expectation
from opforge_testing.oracles.numbers import UndefinedError, is_nan
from opforge_testing.oracles.sites import Sites
from opforge_testing.sharing import for_each_dtype

_ENOUGH_POINTS = 24


@for_each_dtype
def expectations(op: Op, dtype: DType) -> list[Expectation]:
    made = value_calls(op, dtype)[len(ordinary_calls(op, dtype)) :]
    return [*ordinary_expectations(op, dtype), *_with_retries(made)]


@for_each_dtype
def ordinary_expectations(op: Op, dtype: DType) -> list[Expectation]:
    return _with_retries(ordinary_calls(op, dtype))


def _with_retries(calls: list[Call]) -> list[Expectation]:
    found = [Expectation(call) for call in calls]
    spoilt = [e.call for e in found if not (e.call.is_pointwise or e.call.has_nan) and e.has_gaps]
    return found + [Expectation(retry) for call in spoilt for retry in with_positive_inputs(call)]


def check_values(op: Op, dtype: DType, device: str) -> None:
    if op.kind == "fused":
        check_index_errors(op, dtype, device, expectations(op, dtype))
    for expectation in expectations(op, dtype):
        check_results(expectation, device, expectation.call.run(device))
    if refused := len(refused_calls(op, dtype)):
        findings.current().count("result", refused, Counter({Reason.REFUSED: refused}))
    if device == "cpu" and op.reference:
        _warn_of_refusals(op, dtype)
        _warn_of_dropped_nan(op, dtype)
    count = sum(expectation.informative_count() for expectation in expectations(op, dtype))
    # There may be no integer in the domain of an op that only promotes them.
    is_needed = is_inexact(dtype) or not op.promotion or not op.domain
    if is_needed and count < (_ENOUGH_POINTS if pointwise_calls(op, dtype) else 1):
        raise Mismatch(
            "too few points",
            f"only {count} of the {dtype} points have a finite result; "
            "give the entry a `domain`, or `cases`",
        )


def _warn_of_refusals(op: Op, dtype: DType) -> None:
    """With `cases`, the entry has said what the op takes."""
    if op.cases:
        return
    for call in refused_calls(op, dtype):
        if call.is_ordinary and not isinstance(Expectation(call).truths, Reason):
            text = f"the op refuses what its reference takes: {call.describe(is_brief=True)}"
            findings.current().warn("refusal", 0, text)
            return


def _warn_of_dropped_nan(op: Op, dtype: DType) -> None:
    """Whether an elementwise op must pass a NaN on is for `special_values` to say."""
    assert op.reference is not None
    if op.special_values or kind_of(dtype) != "f" or is_high_precision(op.reference):
        return
    for call in special_calls(op, dtype)[:1]:
        found, sites = call.run("cpu")[0], Sites(call, "reference")
        has_nan = np.any([np.isnan(array) for array in call.arrays.values()], axis=0)
        for (row,) in indices(has_nan & (found == found)):
            with np.errstate(all="ignore"), suppress(UndefinedError):
                if is_nan(sites[row].centre()[0]):
                    text = f"NaN is dropped: result is {found[row]} at {call.describe((row,))}"
                    findings.current().warn("dropped NaN", 0, text)
                    return


def has_special_values(op: Op, dtype: DType) -> bool:
    if not op.special_values or not special_calls(op, dtype):
        return False
    return kind_of(dtype) == "f" or not getattr(resolve(op.special_values), "real_only", False)


def check_special_values(op: Op, dtype: DType, device: str) -> None:
    assert op.special_values is not None
    for call in special_calls(op, dtype):
        arrays = call.converted()
        if is_bfloat16(call.compute) and f"kernel.{call.compute}" not in op.programs:
            # Few functions take it, and float32 has the same range.
            arrays = {n: a.astype("f4") if is_bfloat16(a.dtype) else a for n, a in arrays.items()}
        values = call.parameters | arrays
        with np.errstate(all="ignore"):
            function = op.on_operands(resolve(op.special_values))
            found = function(*(values[p.name] for p in op.operands))
            pairs = zip(found if op.results[1:] else [found], call.result_dtypes, strict=True)
            expected = [np.asarray(array, dtype) for array, dtype in pairs]
        for number, (wanted, actual) in enumerate(zip(expected, call.run(device), strict=True)):
            for index in indices(~_alike(wanted, actual)):
                name, note = call.result_name(number), f"expected is from {op.special_values}"
                raise call.mismatch(
                    name, device, index, wanted[index], actual[index], note, "special"
                )


def check_devices_agree(op: Op, dtype: DType) -> None:
    for call in (call for call in value_calls(op, dtype) if call.is_ordinary):
        on_cpu = call.run("cpu")
        if op.shape_needs_values:
            with pytest.raises(ValueError, match=f"{op.name.lstrip('_')}.*depends on values"):
                call.invoke("meta", call.tensors("meta"))
            continue
        for inferred, computed in zip(
            call.invoke("meta", call.tensors("meta")), on_cpu, strict=True
        ):
            require_form(call, "the result", "meta", (computed.shape, computed.dtype), inferred)
    check_special_agreement(special_calls(op, dtype), "numpy", "cpu")


def check_special_agreement(calls: list[Call], model: str, device: str) -> None:
    for call in calls:
        # Among finite inputs, the last bit of an intermediate may decide what overflows.
        beyond = np.any([~np.isfinite(array) for array in call.arrays.values()], axis=0)
        zeros = np.all([array == 0 for array in call.arrays.values()], axis=0)
        for wanted, actual in zip(call.run(model), call.run(device), strict=True):
            for index in indices((beyond | zeros) & ~_alike(wanted, actual)):
                note = f"expected is from the {model} device"
                raise call.mismatch("result", device, index, wanted[index], actual[index], note)


def _alike(a: Array, b: Array) -> Array:
    """The same infinities, NaNs and zero signs, and other values roughly equal."""
    if not is_inexact(a.dtype):
        return np.asarray(a == b)
    close = float(finfo(a.dtype).eps) ** 0.5
    same = [
        np.isclose(x, y, close, close, equal_nan=True)
        & ((x != 0) | (y != 0) | (np.signbit(x) == np.signbit(y)))
        for x, y in zip(parts(a), parts(b), strict=True)
    ]
    return np.asarray(np.all(same, axis=0))
