"""Sliding windows in a kernel with a signature, and indices that need no check."""

import numpy as np
import pytest
from block_cases import Case, check_to_second_order
from numpy.testing import assert_allclose

import opforge as of
from opforge.autograd import grad
from opforge_codegen.diagnostics import CommandError
from opforge_codegen.passes.planning import analyse
from opforge_testing.references.windows import sliding_window_view

pytestmark = pytest.mark.fused


def windows(x, window_shape, axis=None, step=1, dilation=1):
    return sliding_window_view(x, window_shape, axis, step, dilation)


def case(name, signature, args, kernel, requires, **sizes):
    return Case(name, signature, args, kernel, f"backward: auto, requires: '{requires}'", **sizes)


FIR = case(
    "fir", "(n),(k)->(j)", "x, h", "sum(sliding_window_view(x, k) * h, -1)", "j == n - k + 1", n=9
)
CIRCULAR = case(
    "circular",
    "(n),(k)->(n)",
    "x, h",
    "sum(x[(arange(n) - arange(k)[:, None]) % n] * h[:, None], 0)",
    "n >= 1",
)
CASES = [
    FIR,
    CIRCULAR,
    case(
        "stencil",
        "(n,m),(2,3)->(i,j)",
        "x, h",
        "sum(sliding_window_view(exp(x), (2, 3), None, (2, 1), (1, 2)) * h, (2, 3))",
        "i == (n - 2) // 2 + 1 and j == m - 4",
        m=6,
    ),
    case(
        "twice",
        "(n),(k)->()",
        "x, h",
        "sum(max(sliding_window_view(x, (k, 2), (0, -1), (1, k)), 2) * h)",
        "n >= 1",
        n=12,
        k=3,
    ),
]
RARE = case(
    "rare",
    "(n),(k)->(n)",
    "x, h",
    "x[(arange(n) + arange(k)[:, None]) % n][0] if prim.rarely(h[0] > 0) else x * sum(h)",
    "n >= 1",
)
WRAPPED = [
    case("wrapped", "(n),(k)->(k)", "x, i: int", "x[i % n]", "n >= 1"),
    Case("wrapped_in_four", "(4),()->()", "x, i: int", "x[i % 4]", "backward: auto"),
]


@pytest.fixture(scope="module")
def pack(build_entries):
    return build_entries("windowed", [each.entry() for each in CASES + WRAPPED])


@pytest.mark.parametrize("each", CASES, ids=repr)
def test_values_and_gradients(pack, each):
    arrays = each.draw([(2,), ()])
    check_to_second_order(getattr(pack, each.name), each, arrays, sliding_window_view=windows)


@pytest.mark.parametrize("k", [1, 64, 65, 300])
def test_short_and_long_windows(pack, k):
    x, h = FIR.draw([(), ()], n=300, k=k)
    assert_allclose(pack.fir(x, h), np.correlate(x, h), 1e-12, 1e-12)


def test_a_window_must_fit(pack):
    with pytest.raises(ValueError, match="twice: a window must lie within its axis, but k = 3"):
        pack.twice(np.ones(3), np.ones(3))
    with pytest.raises(ValueError, match="must be positive"):
        pack.fir(np.ones(3), np.ones(0))


def loop_of(tmp_path, entry):
    (spec := tmp_path / "ops.yaml").write_text(f"format: 1\npack: p\nops:\n{entry}")
    return analyse(spec).ops[0].block_loops[0]


def test_only_a_remainder_by_a_positive_length_is_trusted(tmp_path):
    entry = CIRCULAR.entry()
    assert not loop_of(tmp_path, entry).failure
    assert loop_of(tmp_path, entry.replace("n >= 1", "k >= 1")).failure
    assert loop_of(tmp_path, entry.replace("% n", "% (n + 1)")).failure


def test_a_trusted_index_is_never_skipped(tmp_path):
    loop = loop_of(tmp_path, RARE.entry())
    indices = [node for node in loop.stored if loop.dtypes[node].category == "int"]
    assert indices and not any(node in loop.guards for node in indices)


def test_a_length_is_needed_for_each_axis(tmp_path):
    with pytest.raises(CommandError, match="a length, step and dilation for 1 axes"):
        loop_of(tmp_path, FIR.entry().replace("(x, k)", "(x, (k, k))"))


@pytest.mark.parametrize("name", ["wrapped", "wrapped_in_four"])
def test_any_integer_wraps_into_range(pack, name):
    """Beyond 2 ** 50, a vectorised pass first gets the remainder wrong, and is then redone."""
    i = np.array([0, -1, -4, 7, 2**50, 2**53 + 1, -(2**53) - 1, 3**39, 2**63 - 1, -(2**63)] * 9)
    x = of.asarray([1.0, 2.0, 3.0, 4.0], requires_grad=True)
    for indices in i, i.reshape(-1, 1):
        found = getattr(pack, name)(x, of.asarray(indices))
        assert found.tolist() == (indices % 4 + 1).tolist()
        assert grad(found.sum(), x)[0].tolist() == np.bincount(i % 4).tolist()


def test_nothing_wraps_into_no_elements(pack):
    with pytest.raises(ValueError, match="requires n >= 1"):
        pack.wrapped(np.ones(0), np.arange(3))


def test_a_pack_cannot_add_windows_back_in_a_kernel(tmp_path):
    kernel = "prim.overlap_add(sliding_window_view(x, k), (n,), k, 0, 1, 1)"
    with pytest.raises(CommandError, match="overlap_add is private"):
        loop_of(tmp_path, case("added", "(n),(k)->(n)", "x, h", kernel, "n >= 1").entry())
