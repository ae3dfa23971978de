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
    Case("anchored", "(n)->(n)", "x", "y = exp(x)\ny / (sum(y) + 1e5 * y[0])"),
    Case("headed", "(n)->(n),()", "x", "y = exp(x)\ny / sum(y), sum(y[:3])"),
    Case("waves", "(n)->(n)", "x", "y = sin(1e9 * x)\ny - sum(y * x)"),
    Case("running", "(n)->(n)", "x", "cumulative_sum(x) / sum(x * x)"),
]
ATTENTION = Case("attention", "(m,n),(n)->(m)", "s, v", "softmax(s) @ v")
MASKED = Case(
    "masked", "(m,n),(m)->()", "s, r", "sum(softmax(s * s).mT * arange(m) if r > 0 else s.mT)"
)
ENTRIES = """
  flipped:
    doc: T
    signature: (n),(n)->(n)
    args: [x, keep: bool]
    dtypes: floats
    out: true
    kernel: x[::-1] if keep else x
    backward: none
  twice:
    doc: T
    signature: (n)->(n),(n),(n)
    args: [x]
    results: [a, b, c]
    dtypes: [float64]
    complex: true
    op_by_op: complex
    kernel: x, -x, -x
    backward: none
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


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(
    "shape", [(3, 5), (19, 7), (70, 37), (133, 66), (48, 80), (531, 21), (700, 6)]
)
def test_blocks_are_gathered_and_scattered_in_any_layout(pack, shape, dtype):
    draw = np.random.default_rng(0)
    whole = draw.normal(size=(shape[0], 2 * shape[1])).astype(dtype)
    for x in (whole[:, : shape[1]], whole[::-1, ::2], whole[:, ::-2], whole[:, : shape[1]].T):
        keep = draw.random(x.shape) < 0.5
        for axis in (0, 1):
            expected = np.where(keep, np.flip(x, axis), x)
            assert_array_equal(pack.flipped(x, keep, axis=axis), expected)
            for order in "CF":
                room = of.asarray(np.zeros((2, *x.shape), dtype, order))
                pack.flipped(x, keep, axis=axis, out=room[0])
                assert_array_equal(room, [expected, 0 * expected])


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_a_result_is_laid_out_as_its_argument(pack, order, axis, device):
    values = np.random.default_rng(0).normal(size=(20, 3, 18))
    x = of.permute_dims(of.asarray(values, device=device), order)
    found = pack.soft(x, 2.0, axis=axis).a
    assert found.strides == x.strides
    weights = np.exp(2 * values.transpose(order))
    assert_allclose(found.numpy(), weights / weights.sum(axis, keepdims=True), 1e-13)


@pytest.mark.parametrize("unit", [1.0, 1j])
def test_results_have_memory_of_their_own(pack, unit, device):
    x = of.asarray(np.arange(4) * unit, device=device)
    results = pack.twice(x)
    for number, result in enumerate(results, 1):
        result += number
    assert [each.tolist()[0] for each in (x, *results)] == [0, 1, 2, 3]


def test_repeated_calls_follow_their_shapes_and_settings(pack):
    for _ in range(2):
        for k in range(20):
            for rows in (1, 3):
                assert pack.series(of.ones((rows, 2)), k).tolist() == [k * (k - 1) / 2] * rows
    x = of.zeros(3)
    for _ in range(2):
        assert pack.picked(x, 2).item() == pytest.approx(np.log(3))
        with pytest.raises(IndexError, match="picked: an index is out of range for n = 3"):
            pack.picked(x, 3)
    assert pack.picked(x.requires_grad_(), 2).requires_grad


def test_the_gradient_of_an_empty_call_can_be_differentiated(pack, device):
    x, w = (of.ones(shape, device=device).requires_grad_() for shape in [(0, 3), (3,)])
    slopes = grad(pack.rms(x, w).sum(), (x, w), create_graph=True)
    for slope in slopes:
        curvature = grad((slope * slope).sum(), (x, w), retain_graph=True)
        assert [each.tolist() for each in curvature] == [[], [0, 0, 0]]
