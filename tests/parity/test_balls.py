"""A reference that is marked as taking Arb's balls gives on them what it gives on mpmath."""

from dataclasses import replace

import numpy as np
import pytest

from opforge_core._catalogue import BUILTIN_PACK, builtin_names
from opforge_testing import forms_of
from opforge_testing.checks.trials import Trial
from opforge_testing.description import described, is_inexact
from opforge_testing.findings import Reason
from opforge_testing.inputs.cases import input_dtypes
from opforge_testing.inputs.inventory import SMALL, value_calls
from opforge_testing.oracles import balls
from opforge_testing.oracles.expectation import Expectation

pytestmark = pytest.mark.harness


def calls_on_balls(name):
    for op in forms_of(described(f"{BUILTIN_PACK}.{name}")):
        narrow = {np.dtype("f4"), np.dtype("c8")} & set(input_dtypes(op))
        for dtype in narrow or {np.dtype("f8"), np.dtype("c16")} & set(input_dtypes(op)):
            for call in value_calls(op, dtype) if balls.reference(op, dtype) else ():
                if call.is_pointwise:
                    yield call.at(np.s_[::11])
                elif call.size <= SMALL and is_inexact(call.compute):
                    yield replace(call)


def truths_and_slopes(call):
    expectation = Expectation(call)
    if isinstance(expectation.truths, Reason):
        return [], [np.array(expectation.truths)]
    trial = Trial(expectation, 1)
    # Differences on mpmath give up at a few float64 points, so there only values are compared.
    has_slopes = not call.has_nan and call.compute not in (np.float64, np.complex128)
    slopes = [trial.derivative((1, name)) for name in call.op.differentiable if has_slopes]
    known = [*expectation.truths, *slopes]
    # A slope is exact only within the range of the dtype.
    limits = np.finfo(call.working)
    doubts = [0] * len(expectation.truths) + [4 * s.doubt + float(limits.tiny) for s in slopes]
    values = [np.where(abs(k.value) < float(limits.max), k.value, 0) for k in known]
    return list(zip(values, doubts, strict=True)), [k.reason for k in known]


def takes_balls(name):
    op = described(f"{BUILTIN_PACK}.{name}")
    return any(balls.reference(op, dtype) for dtype in op.declared_dtypes)


@pytest.mark.parametrize("name", list(filter(takes_balls, builtin_names())))
def test_balls_agree_with_mpmath(name, monkeypatch):
    monkeypatch.setattr("opforge_testing.store._database", lambda: None)
    calls = list(calls_on_balls(name))
    assert calls
    with np.errstate(all="ignore"):
        quick = list(map(truths_and_slopes, calls))
        monkeypatch.setattr(balls, "reference", lambda op, compute: None)
        for call, (values, reasons) in zip(calls, quick, strict=True):
            slow_values, slow_reasons = truths_and_slopes(call)
            np.testing.assert_equal(reasons, slow_reasons, call.describe())
            for (a, doubt), (b, slow_doubt) in zip(values, slow_values, strict=True):
                allowed = 2.0**-51 * abs(b) + doubt + slow_doubt
                assert np.all(abs(a - b) <= allowed), call.describe()
