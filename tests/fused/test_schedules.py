"""However a block is scheduled, among threads or in lanes, it gives the same bits."""

import numpy as np
import pytest
from block_cases import Case, check_to_second_order, gradients, parts
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge.autograd import grad

pytestmark = pytest.mark.fused

ROWS = [
    Case("rms", "(n),(n)->(n)", "x, w", "x * rsqrt(mean(x * x) + 1e-3) * w"),
    Case("soft", "(n),()->(n),()", "x, t", "softmax(x * t), max(x) - min(x)"),
    Case("picked", "(n),()->()", "x, i: int", "log(sum(exp(x))) - x[i]"),
    Case("mirrored", "(n)->(n)", "x", "y = exp(x)\ny / sum(y) + y[::-1] + y[0]"),
    Case("waves", "(n)->(n)", "x", "y = sin(1e9 * x)\ny - sum(y * x)"),
    Case("running", "(n)->(n)", "x", "cumulative_sum(x) / sum(x * x)"),
]
ATTENTION = Case("attention", "(m,n),(n)->(m)", "s, v", "softmax(s) @ v")
MASKED = Case(
    "masked", "(m,n),(m)->()", "s, r", "sum(softmax(s * s).mT * arange(m) if r > 0 else s.mT)"
)
ENTRIES = """
  series:
    doc: T
    signature: (n)->()
    args: [x]
    params: {k: int}
    dtypes: [float64]
    kernel: sum(x[0] * arange(k))
    backward: none
  kept:
    doc: T
    signature: (n),(n)->(n)
    args: [x, w]
    dtypes: [float64]
    complex: true
    op_by_op: complex
    kernel: exp(x * w[::-1])
    backward: {x: "grad * conj(result * w[::-1])", w: auto}
    saves_copies: [x, result]
"""


@pytest.fixture(scope="module")
def pack(build_entries):
    entries = [case.entry() for case in (*ROWS, ATTENTION, MASKED)]
    return build_entries("schedules", [*entries, ENTRIES])


def everything(op, arrays):
    return [*map(np.asarray, parts(op(*arrays))), *gradients(op, arrays, "cpu")]


@pytest.mark.parametrize(("batch", "n"), [((), 2**18), ((3,), 200_003)])
@pytest.mark.parametrize("case", ROWS, ids=repr)
def test_threads_share_a_long_row(pack, case, batch, n):
    op, arrays = getattr(pack, case.name), case.draw([batch, ()], n=n)
    before, found = of.get_num_threads(), []
    try:
        for threads in (1, 2, 5):
            of.set_num_threads(threads)
            found.append(everything(op, arrays))
    finally:
        of.set_num_threads(before)
    for value, expected in zip(found[0], case.by_numpy(*arrays), strict=False):
        assert_allclose(value, expected, 1e-9, 1e-9)
    for each in found[1:]:
        assert all(map(np.array_equal, each, found[0]))


def test_a_shared_row_reports_a_bad_index(pack):
    before = of.get_num_threads()
    try:
        of.set_num_threads(2)
        with pytest.raises(IndexError):
            pack.picked(of.zeros(2**18), 2**18)
    finally:
        of.set_num_threads(before)


@pytest.mark.parametrize("n", [1, 7, 64, 129, 1024, 1025, 3000, 7 * 1024 + 8, 65_536])
def test_interleaved_rows_have_the_bits_of_rows_that_lie_apart(pack, n):
    x = np.random.default_rng(0).normal(size=(n, 70 if n < 10_000 else 33))
    rows, labels = np.ascontiguousarray(x.T), np.zeros(x.shape[1], int)
    few = slice(-3, None)
    assert_array_equal(pack.picked(x, labels, axis=0)[few], pack.picked(rows[few], labels[few]))
    expected = pack.soft(rows[few], 2.0).a
    assert_array_equal(pack.soft(x, 2.0, axis=0).a.mT[few], expected)
    assert_array_equal(pack.soft(x.T, 2.0).a[few], expected)


@pytest.mark.parametrize("k", [0, 5, 32 * 1024 + 1, 131 * 1024 + 5])
def test_a_short_block_may_fold_any_number_of_elements(pack, k):
    x = np.arange(40.0).reshape(20, 2)
    assert_array_equal(pack.series(x, k), x[:, 0] * (k * (k - 1) // 2))


@pytest.mark.parametrize("case", [ATTENTION, MASKED], ids=repr)
def test_a_written_backward_is_fused_over_a_stack_of_blocks(pack, case):
    def softmax(x):
        return np.exp(x) / np.exp(x).sum(-1, keepdims=True)

    op = getattr(pack, case.name)
    check_to_second_order(op, case, case.draw([(2,), ()]), softmax=softmax)
    gradient_tables = op._definition.run.args[0].variants["float64"].gradients
    assert all(each.loop.capsule for each in gradient_tables.values())


def test_a_row_of_the_stack_that_is_not_taken_adds_nothing(pack):
    s = np.array([[0.5, 1.0], [np.inf, np.nan]])
    assert_array_equal(
        gradients(pack.masked, [s, np.array([1.0, -1.0])], "cpu")[0], [[0, 0], [np.cos(1)] * 2]
    )


@pytest.mark.parametrize("unit", [1.0, 1 + 0.5j])
@pytest.mark.parametrize("create_graph", [False, True])
def test_what_backward_copies_may_be_written_to(pack, unit, create_graph, device):
    values = np.array([0.5, -1.0]) * unit
    x, w = (of.asarray(each, device=device, requires_grad=True) for each in (values, 2 * values))
    expected = grad(of.real(of.exp(x * w[::-1])).sum(), (x, w))
    hidden = x * 1
    y = pack.kept(hidden, w)
    hidden += 1
    y += 1
    found = grad(of.real(y).sum(), (x, w), create_graph=create_graph)
    assert_allclose([each.tolist() for each in found], [each.tolist() for each in expected], 1e-14)
