"""A fold's quick stages serve on `cpu` unless they overflow or underflow."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opforge as of
from opforge_codegen.diagnostics import CommandError

# The two forms disagree on purpose, so that the sign shows which one served.
SPEC = """
    format: 1
    pack: {pack}
    ops:
      signed_product: &product
        doc: The product if it is quick, and else -1.
        kind: reduction
        args: [x]
        dtypes: [int64, float32]
        start: 0
        element: 0
        combine: left + right
        finish: state - 1
        quick:
          combine: left * right
        backward: none
      signed_products:
        <<: *product
        kind: scan
      scaled_sum:
        <<: *product
        params: {{beta: float = 0.5}}
        quick:
          element: x, x
          combine: left[0] + right[0], left[1] + right[1]
          finish: (state[0] + state[1]) * (1 - beta)
"""


@pytest.fixture(scope="module")
def pack(build_pack):
    return build_pack(SPEC.format(pack="quick_stages"))


def single(values, device="cpu"):
    return of.asarray(values, of.float32, device=device)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([2, 3], 6),
        ([0, 3], 0),
        ([np.inf, 3], np.inf),
        ([1e30, 1e30], -1),
        ([1e-20, 1e-20], -1),
    ],
)
def test_only_leaving_the_range_calls_for_the_full_stages(pack, values, expected):
    of.exp(single([1000, -1000]))  # what earlier calls raised doesn't count
    assert pack.signed_product(single(values)).item() == expected
    of.exp(single([1000, -1000]))
    assert pack.signed_products(single(values))[-1].item() == expected


def test_quick_stages_have_their_own_state_and_see_exact_parameters(pack):
    assert pack.scaled_sum(single([1, 3]), beta=1 - 2.0**-40).item() == 2.0**-37
    assert pack.scaled_sum(single([3e38])).item() == -1


def test_other_calls_take_the_full_stages(pack, build_pack):
    assert pack.signed_product(single([2, 3], "numpy")).item() == -1
    assert pack.signed_products(single([2, 3], "numpy")).tolist() == [-1, -1]
    assert pack.signed_product(of.asarray([2, 3])).item() == -1
    assert pack.signed_product(single([])).item() == -1
    assert pack.signed_products(single([2]), include_initial=True).tolist() == [-1, -1]
    uncompiled = build_pack(SPEC.format(pack="quick_stages_in_python"), no_c=True)
    assert uncompiled.signed_product(single([2, 3])).item() == -1


@pytest.mark.parametrize("row", range(0, 64, 5))
def test_an_overflow_in_any_thread_counts(pack, row):
    values, before = np.ones((64, 1 << 14), np.float32), of.get_num_threads()
    values[row, :2] = 1e30
    of.set_num_threads(4)
    try:
        assert_array_equal(pack.signed_product(values, axis=1), -1)
        assert_array_equal(pack.signed_products(values, axis=1), -1)
    finally:
        of.set_num_threads(before)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("element: x", "quick needs a combine"),
        ("combin: left", "combin"),
        ("combine: left, right", r"quick.combine gives 2 value\(s\), not 1"),
        ("combine: left * x", "unknown name 'x' in quick.combine"),
    ],
)
def test_mistakes(build_pack, mistake, message):
    with pytest.raises(CommandError, match=message):
        build_pack(SPEC.format(pack="quick_mistake").replace("combine: left * right", mistake))
