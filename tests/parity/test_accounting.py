"""The check of preconditions can fail, and what a check leaves out is counted."""

from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest

from opforge_testing import checks_of, findings, program
from opforge_testing.checks import derivatives
from opforge_testing.findings import Mismatch, Reason

pytestmark = pytest.mark.harness

SPEC = """
format: 1
pack: accounted
x-plain: &plain {doc: d, dtypes: [float64], backward: none}
ops:
  pick:
    <<: *plain
    signature: (n),()->()
    args: [x, at: int]
    requires: n >= 2
    kernel: x[at]
  wrapped: {<<: *plain, signature: "(n),()->()", args: [x, at: int], kernel: "x[at % n]"}
  scaled: {<<: *plain, args: x, params: {rate: float = 0.5}, requires: rate < 1, kernel: rate * x}
  reciprocal_sum: {<<: *plain, kind: reduction, args: x, element: 1 / x, combine: left + right}
  square: {<<: *plain, signature: (n)->(n), args: x, kernel: x * x, backward: auto}
"""


@pytest.fixture(scope="module")
def described(build_pack):
    build_pack(SPEC, no_c=True)
    return lambda name: import_module(f"accounted.tests.test_{name}").OP


def requiring(name, symbol, bound):
    return program((name,), {"t": ("if", ("python", symbol, name, bound), None, 0)}, ("t",))


@pytest.mark.parametrize(
    ("name", "claim", "expected"),
    [
        ("pick", requiring("n", ">=", 3), "ValueError, since `requires` doesn't hold"),
        ("pick", requiring("n", ">=", 1), "a result"),
        ("scaled", requiring("rate", "<=", 1), "a result"),
        ("scaled", requiring("rate", "<", 0.75), "ValueError, since `requires` doesn't hold"),
    ],
)
def test_an_op_that_enforces_another_condition_fails(described, name, claim, expected):
    checks_of(described(name))["preconditions-cpu"]()
    with pytest.raises(Mismatch, match=f"expected: {expected}"):
        checks_of(replace(described(name), requires=claim))["preconditions-cpu"]()


def test_an_op_that_takes_an_index_out_of_range_fails(described):
    lenient = replace(described("wrapped"), programs=described("pick").programs)
    with pytest.raises(Mismatch, match="expected: IndexError"):
        checks_of(lenient)["preconditions-cpu"]()


def test_a_law_whose_state_has_no_value_is_counted(described):
    with findings.collected() as found:
        checks_of(described("reciprocal_sum"))["laws-float64"]()
    assert 0 < found.left_out["laws"][Reason.NO_STATE.text] < found.tried["laws"]


def test_a_singular_backward_pass_is_counted(described, monkeypatch):
    def singular_at_zero(probe, *given, **keywords):
        if probe.call.size and not probe.call.arrays["x"].any():
            raise np.linalg.LinAlgError
        return first(probe, *given, **keywords)

    first = derivatives._first
    monkeypatch.setattr(derivatives, "_first", singular_at_zero)
    with findings.collected() as found:
        checks_of(described("square"))["gradient-float64-cpu"]()
    assert found.left_out["gradient"][Reason.SINGULAR.text] == 1
