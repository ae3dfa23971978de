"""Calling an op with a signature: shapes, layouts, dtypes, out=, threads and errors."""

import math
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from block_cases import Case, gradients
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge.autograd import grad

pytestmark = pytest.mark.fused

RMS = Case("rms", "(n),(n)->(n)", "x, w", "x * rsqrt(mean(x * x) + 1e-3) * w")
CROSS = Case("cross3", "(3),(3)->(3)", "a, b", "a[::-1] * b + sin(a[0])")
LOOKUP = Case("lookup", "(),(k)->()", "i: int, table", "table[i] * table[0]")
ENTRIES = """
  loss:
    doc: T
    signature: (n),()->()
    args: [logits, label: int]
    params: {ignore: int = -100}
    dtypes: floats
    out: true
    kernel: 0 if label == ignore else logsumexp(logits) - logits[label]
    backward: auto
  total: {doc: T, signature: (n)->(), args: x, dtypes: [int8, float32], kernel: sum(x), result: float64, backward: auto}
  ends:
    doc: T
    signature: (n)->(k),(m)
    args: [x]
    params: {k: int, scale: float = 1.0}
    requires: [m == n - k, 0 < scale]
    results: [head, tail]
    dtypes: [float64]
    kernel: x[:k] * scale ** 2 / k, sqrt(x[k:])
    backward: auto
  both:
    doc: T
    signature: (n)->(n),()
    args: [x]
    results: [roots, total]
    dtypes: [float64]
    kernel: sqrt(x[::-1]), sum(x)
    backward: {x: "grad.roots[::-1] / (2 * sqrt(x)) + grad.total"}
  largest: {doc: T, signature: (n)->(), args: x, dtypes: float64, kernel: max(x), backward: auto}
  logs: {doc: T, signature: (n)->(), args: x, dtypes: float64, kernel: sum(log(x)), backward: auto}
  guarded: {doc: T, kind: composite, args: x, dtypes: float64, kernel: "logs(x) if min(x, -1) > 0 else 0"}
  decayed:
    doc: T
    args: [x]
    params: {step: int, rate: float = 0.5}
    requires: step >= 1 and 0 <= rate < 1
    dtypes: [float32]
    kernel: clip(x, 0, 2) * astype(x, "int8") * rate ** step + stop_gradient(x)
    backward: auto
"""  # noqa: E501


@pytest.fixture(scope="module")
def pack(build_entries):
    cases = [case.entry("floats, out: true") for case in (RMS, CROSS, LOOKUP)]
    return build_entries("block_calls", [*cases, ENTRIES])


def leaf(values, **options):
    return of.asarray(np.asarray(values, float), requires_grad=True, **options)


@pytest.mark.parametrize("length", [0, 1, 3, 1023, 1025, 5000, 10**6])
def test_rows_of_any_length(pack, length):
    arrays = RMS.draw([(2,), ()], n=length)
    x, w = arrays
    expected = x * w / np.sqrt((x * x).sum(-1, keepdims=True) / max(length, 1) + 1e-3)
    assert_allclose(pack.rms(x, w), expected, 1e-13)
    for found, other in zip(
        *(gradients(pack.rms, arrays, d) for d in ("cpu", "numpy")), strict=True
    ):
        assert_allclose(found, other, 1e-9, 1e-13)


def test_an_empty_batch_gives_zero_gradients(pack, device):
    x, w = leaf(np.ones((0, 3)), device=device), leaf([1, 2, 3], device=device)
    result = pack.rms(x, w)
    assert result.shape == (0, 3)
    assert grad(result.sum(), w)[0].tolist() == [0, 0, 0]


def test_sums_are_pairwise(pack):
    tenths = np.full(3_000_001, 0.1, np.float32)
    assert pack.total(tenths).item() == pytest.approx(math.fsum(tenths.tolist()), 2e-7)
    table = of.asarray(np.ones(2, np.float32), requires_grad=True)
    picked = pack.lookup(np.ones(len(tenths), np.int8), table)
    assert_allclose(grad(picked, table, of.asarray(tenths))[0], 300_000.1, 2e-5)


def relaid(x, how):
    if how == "reversed":
        return np.flip(np.flip(x).copy())
    if how == "spaced":
        return np.repeat(x, 2, -1)[..., ::2] if x.ndim else x
    if how == "unaligned":
        memory = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
        memory[...] = x
        return memory
    return np.asfortranarray(x) if x.ndim else x


@pytest.mark.parametrize("how", ["reversed", "spaced", "unaligned", "transposed"])
@pytest.mark.parametrize(
    "batches", [[(700,), ()], [(40, 3), (3,)], [(3, 40), (3, 1)], [(2, 1, 5), (9, 1)]], ids=str
)
@pytest.mark.parametrize("case", [RMS, CROSS, LOOKUP], ids=repr)
def test_any_strides_and_broadcasting(pack, case, batches, how):
    op, arrays = getattr(pack, case.name), case.draw(batches, n=37)
    moved = [relaid(x, how) for x in arrays]
    assert_array_equal(op(*moved), op(*arrays))
    assert_allclose(op(*moved), op(*(of.asarray(x, device="numpy") for x in arrays)), 1e-13)
    for found, other in zip(
        gradients(op, moved, "cpu"), gradients(op, arrays, "numpy"), strict=True
    ):
        assert_allclose(found, other, 1e-10, 1e-12)


@pytest.mark.parametrize("axis", [0, 1, -2])
@pytest.mark.parametrize("order", [1, 2])
def test_axis(pack, device, axis, order):
    x = np.random.default_rng(0).normal(size=(4, 4, 4))

    def by_moving(x, w):
        return of.moveaxis(pack.rms(of.moveaxis(x, axis, -1), w), -1, axis)

    arrays = [x, x[0, 0]]
    assert_array_equal(pack.rms(*arrays, axis=axis), by_moving(*arrays))
    found = gradients(lambda x, w: pack.rms(x, w, axis=axis), arrays, device, order)
    for each, other in zip(found, gradients(by_moving, arrays, device, order), strict=True):
        assert_allclose(each, other, 1e-11, 1e-12)
    assert pack.loss(x[:, :3], np.zeros(4, int), axis=1).shape == (4, 4)


@pytest.mark.parametrize("axes", [(0, 2, 3), (-1, 0), (2, 3), (0, 1, 2, 3)], ids=str)
@pytest.mark.parametrize("weight", ["vector", "shared", "whole"])
@pytest.mark.parametrize("how", ["spaced", "transposed"])
def test_several_axes_make_a_row(pack, device, axes, weight, how):
    x, w = np.random.default_rng(0).normal(size=(2, 3, 20, 1, 4))
    ends = tuple(range(-len(axes), 0))

    def rows(x):
        moved = of.moveaxis(x, axes, ends)
        return moved.reshape((*moved.shape[: -len(axes)], -1))

    def by_merging(x, w):
        found = pack.rms(rows(x), w if w.ndim == 1 else rows(w))
        return of.moveaxis(found.reshape(of.moveaxis(x, axes, ends).shape), ends, axes)

    if weight != "whole":
        w = w[tuple(slice(None if i in axes or i - 4 in axes else 1) for i in range(4))]
    arrays = [relaid(x, how), w.ravel() if weight == "vector" else w]
    assert_array_equal(pack.rms(*arrays, axis=axes), by_merging(*arrays))
    for order in (1, 2):
        found = gradients(lambda x, w: pack.rms(x, w, axis=axes), arrays, device, order)
        for each, other in zip(found, gradients(by_merging, arrays, device, order), strict=True):
            assert_allclose(each, other, 1e-11, 1e-12)


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("case", [RMS, CROSS, LOOKUP], ids=repr)
def test_half_precision_rounds_once(pack, case, half):
    op, halves = getattr(pack, case.name), case.draw([(300,), ()], dtype=half.__name__, n=100)
    singles = [x.astype(np.float32) if x.dtype == half else x for x in halves]
    assert_array_equal(op(*halves), np.asarray(op(*singles)).astype(half))

    def slopes(arrays):
        inputs = [of.asarray(x, requires_grad=x.dtype.kind != "i") for x in arrays]
        result = op(*inputs)
        return grad(result, [x for x in inputs if x.requires_grad], of.ones_like(result))

    for found, single in zip(slopes(halves), slopes(singles), strict=True):
        assert_array_equal(found, np.asarray(single).astype(half))


@pytest.mark.parametrize("case", [RMS, CROSS, LOOKUP], ids=repr)
def test_results_do_not_depend_on_the_threads(pack, case):
    op, arrays = getattr(pack, case.name), case.draw([(60_001,), ()], dtype="float32", n=20)
    before, found = of.get_num_threads(), []
    try:
        for threads in (1, 2, 5):
            of.set_num_threads(threads)
            found.append([np.asarray(op(*arrays)), *gradients(op, arrays, "cpu")])
    finally:
        of.set_num_threads(before)
    for each in found[1:]:
        assert all(map(np.array_equal, each, found[0]))


def test_out(pack, device):
    x, w = (of.asarray(each, device=device) for each in RMS.draw([(6,), ()]))
    expected = pack.rms(x, w).tolist()
    apart = of.zeros((5, 6), device=device).mT
    assert pack.rms(x, w, out=apart) is apart
    assert pack.rms(x, w, out=x).tolist() == apart.tolist() == expected
    with pytest.raises(ValueError, match="out has shape"):
        pack.rms(x, w, out=x[:2])


def test_out_keeps_the_gradient_of_what_it_overwrites(pack):
    x, w = map(leaf, RMS.draw([(2,), ()]))
    expected, hidden = grad(pack.rms(x * 2, w).sum(), (x, w)), x * 2
    assert_allclose(grad(pack.rms(hidden, w, out=hidden).sum(), (x, w))[0], expected[0], 1e-14)


def test_a_changed_argument_is_noticed(pack):
    x, w = map(leaf, RMS.draw([(2,), ()]))
    result = pack.rms(hidden := x * 2, w)
    hidden += 1
    with pytest.raises(RuntimeError, match="rms"):
        result.sum().backward()


@pytest.mark.parametrize("label", [3, -4, 2**62, -(2**63)])
def test_an_index_out_of_range_is_an_error_unless_its_branch_is_not_taken(pack, device, label):
    logits, out = leaf(np.ones((2, 3)), device=device), of.zeros(2, device=device)
    with pytest.raises(IndexError, match="loss: an index is out of range for n = 3"):
        pack.loss(logits.detach(), [0, label], out=out)
    assert out.tolist() == [0, 0]
    losses = pack.loss(logits, [-3, label], ignore=label)
    assert_allclose(losses.tolist(), [math.log(3), 0])
    assert_allclose(grad(losses.sum(), logits)[0].tolist(), [[-2 / 3, 1 / 3, 1 / 3], [0, 0, 0]])


def test_no_index_is_within_an_empty_row(pack, device):
    logits = leaf(np.ones((2, 0)), device=device)
    with pytest.raises(IndexError):
        pack.loss(logits, 0)
    losses = pack.loss(logits, -100)
    assert losses.tolist() == [0, 0]
    assert grad(losses.sum(), logits)[0].shape == (2, 0)


@pytest.mark.unsanitized
def test_a_loss_holds_its_input_its_gradient_and_a_few_numbers_for_each_row(pack):
    logits = of.asarray(np.zeros((64, 8000), np.float16), requires_grad=True)
    pack.loss(logits[:1], 0).sum().backward()
    tracemalloc.start()
    try:
        grad(pack.loss(logits, np.arange(64)).sum(), logits)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 0.9 < peak / (64 * 8000 * 2) < 1.2


def test_dimensions_from_parameters_and_requirements(pack, device):
    x = leaf([1, 2, 0, 4], device=device)
    head, tail = pack.ends(x, 2, scale=2.0)
    assert (head.tolist(), tail.tolist()) == ([2, 4], [0, 2])
    assert grad(head.sum(), x)[0].tolist() == [2, 2, 0, 0]  # and not NaN from the unused root


def test_an_unused_result_drops_out_of_a_written_gradient(pack, device):
    x = leaf([0, 4], device=device)
    assert grad(pack.both(x).total, x)[0].tolist() == [1, 1]
    assert grad(pack.both(x).roots.sum(), x)[0].tolist() == [math.inf, 0.25]


@pytest.mark.peers
def test_the_faces_keep_to_requires(pack):
    import torch

    with pytest.raises(ValueError, match="requires step >= 1"):
        pack.torch.decayed(torch.ones(2), 0)
    assert pack.torch.decayed(torch.ones(2), 1).tolist() == [1.5, 1.5]
    with pytest.raises(ValueError, match="requires step >= 1"):
        pack.numpy.decayed(np.ones(2, np.float32), 0, 0.5)


def test_meta(pack):
    x, w = (of.zeros(shape, device="meta").requires_grad_() for shape in ((7, 1, 5), (2, 5)))
    result = pack.rms(x, w)
    assert (result.shape, result.device) == ((7, 2, 5), "meta")
    assert [each.shape for each in grad(result.sum(), (x, w))] == [(7, 1, 5), (2, 5)]
    logits = of.zeros((4, 3), device="meta").requires_grad_()
    losses = pack.loss(logits, of.zeros(4, "int64", "meta"))
    assert grad(losses.sum(), logits)[0].shape == (4, 3)


def test_integers_sum_in_int64(pack, device):
    assert pack.total(of.asarray(np.full(300, 100, np.int8), device=device)).item() == 30_000


def test_one_tensor_as_two_arguments(pack):
    x = leaf([1, 2, 3])
    fused = grad(pack.cross3(x, x).sum(), x)[0]
    assert_allclose(grad(pack.cross3(x, x).sum(), x, create_graph=True)[0].detach(), fused)


def test_a_composite_keeps_a_dead_branch_out(pack, device):
    x = leaf([[1, 2], [0, 1]], device=device)
    assert grad(pack.guarded(x).sum(), x)[0].tolist() == [[1, 0.5], [0, 0]]


def test_clip_astype_and_stop_gradient_in_an_elementwise_kernel(pack, device):
    x = of.asarray([1.5, 3.5, -1.5, math.nan], "float32", device=device, requires_grad=True)
    result = pack.decayed(x, 1)
    assert_array_equal(result.tolist(), [2.25, 6.5, -1.5, math.nan])
    for create_graph in (False, True):
        found = grad(result, x, of.ones_like(x), retain_graph=True, create_graph=create_graph)[0]
        assert found.tolist() == [0.5, 0, 0, 0]


@pytest.mark.parametrize(
    ("message", "call"),
    [
        (r"rms: core dimension n of .*->\(n\) is 2", lambda p: p.rms([1.0] * 3, [1.0] * 2)),
        ("is 1 in 'w', but 3 in 'x'", lambda p: p.rms([1.0] * 3, [1.0])),
        (r"'w' has shape \(\), but", lambda p: p.rms([1.0], 1.0)),
        ("is 2 in 'a', but 3 in the signature", lambda p: p.cross3([1.0] * 2, [1.0] * 3)),
        (r"\(2,\) and \(4,\), before", lambda p: p.rms(np.ones((2, 3)), np.ones((4, 3)))),
        ("axis 2 is out of bounds", lambda p: p.rms(np.ones((2, 3)), np.ones(3), axis=2)),
        ("repeated axis", lambda p: p.rms(np.ones((2, 3)), np.ones(4), axis=(0, -2))),
        ("at least one axis", lambda p: p.rms(np.ones((2, 3)), np.ones(1), axis=())),
        ("no argument has the axes", lambda p: p.rms(np.ones(3), np.ones(3), axis=(0, 1))),
        (r"lengths .3, 2. in 'w'", lambda p: p.rms([[1.0] * 3] * 2, np.ones((3, 2)), (0, 1))),
        ("ends: requires 0 < scale, but scale = -1.0", lambda p: p.ends([1.0], 1, -1)),
        ("the dimension m is -2", lambda p: p.ends([1.0], 3)),
        ("max needs at least one element, but n = 0", lambda p: p.largest(np.ones((2, 0)))),
        ("requires step >= 1.*, but step = 0, rate = 0.5", lambda p: p.decayed(np.float32(1), 0)),
    ],
)  # fmt: skip
def test_a_call_that_does_not_fit(pack, message, call):
    with pytest.raises(ValueError, match=message):
        call(pack)


INTEGERS = {
    "halving": ("(n)->(n)", "x", "x * 2 ** -arange(n) + 10 ** arange(n)"),
    "labelled": ("(n),()->()", "x, k: int", "x[k ** 2] * 2 ** -k"),
    "quartic": ("(n)->()", "x", "c = sum(x > 0)\nx[0] * (c * c**3 + n * n * n * n)"),
    "series": (
        "(n)->()",
        "x",
        """
        total, factorial, stride = 0, 1, 1
        for i in range(n):
            total += x[i] / factorial + x[stride] * 2 ** -i
            factorial *= i + 1
            stride = stride * 2 % n
        total
        """,
    ),
    "at_first_zero": ("(n)->()", "x", "i = 0\nwhile x[i] != 0:\n  i += 1\nx[i - 1]"),
    "until_zero": ("(n)->()", "x", "i = 0\nwhile x[i] != 0:\n  i += 1\nx[0] * (i + 1)"),
    "remaining": ("(n)->()", "x", "x[5 % (n - 2)]"),
    "divided": ("(n)->()", "x", "x[0] * (n // (n - 2)) + sum(ones(n - 3))"),
}


@pytest.fixture(scope="module")
def integers(build_entries):
    cases = (Case(name, *parts, "backward: none") for name, parts in INTEGERS.items())
    return build_entries("block_integers", [case.entry() for case in cases])


def test_integers_that_end_in_a_float_do_not_wrap(integers, device):
    x, steps = of.ones(70, device=device), np.arange(70.0)
    assert_allclose(integers.halving(x).numpy(), 2**-steps + 10**steps, 1e-15)
    assert integers.labelled(x, 2).item() == 0.25
    assert integers.series(x).item() == pytest.approx(math.e + 2, 1e-15)
    assert integers.quartic(of.ones(100_000, device=device)).item() == 2e20


def test_the_counter_of_a_stuck_loop_is_no_number(integers):
    assert integers.at_first_zero([3.0, 2, 0]).item() == 2
    assert integers.until_zero([3.0, 2, 0]).item() == 9
    long = np.append(np.ones(15_000), 0)
    assert math.isnan(integers.until_zero(long).item())
    with pytest.raises(IndexError, match="at_first_zero: an index is out of range"):
        integers.at_first_zero(long)


def test_arithmetic_on_dimensions_that_fails(integers, device):
    assert integers.divided(of.ones(4, device=device)).item() == 3
    with pytest.raises(ValueError, match="divided: the shape of ones can't be negative, but n = 1"):
        integers.divided(of.ones(1, device=device))
    with pytest.raises(ValueError, match="remaining: cannot work out its integers for n = 2"):
        integers.remaining(of.ones(2, device=device))
