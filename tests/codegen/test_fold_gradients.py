"""`backward: auto` of reductions and scans, against the same function written step by step."""

from functools import reduce
from itertools import accumulate
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opforge as of

SPEC = Path(__file__).parents[1] / "parity" / "folds.yaml"


@pytest.fixture(scope="module")
def pack(build_pack):
    return build_pack(SPEC.read_text(encoding="utf-8"), no_c=True)


def columns(*tensors):
    return zip(*(of.unstack(each, axis=1) for each in of.broadcast_arrays(*tensors)), strict=True)


def stepwise(step):
    def scan(a, b):
        (_, first), *rest = columns(a, b + 0 * a)
        return of.stack(list(accumulate(rest, lambda h, ab: step(h, *ab), initial=first)), 1)

    return scan


def weighted_mean(x, weight):
    share = weight.real / (1 + 0.75 * of.arange(x.shape[1], device=x.device))
    total = of.sum(of.broadcast_to(share, x.shape), 1)
    return of.sum(share * x, 1) / total + of.log(total)


def matrix_products(x, y):
    steps = [of.stack([a, b, 0.5 + 0 * a, a * b], 1).reshape((-1, 2, 2)) for a, b in columns(x, y)]
    return of.stack([m[:, 0, 1] + m[:, 0, 0] + m[:, 1, 1] for m in accumulate(steps, of.matmul)], 1)


CASES = {
    "recurrence": (lambda f, a, b: f(a, b, 1), stepwise(lambda h, a, b: a * h + b), True),
    "mirrored": (lambda f, a, b: f(a, b, 1), stepwise(lambda h, a, b: a * of.conj(h) + b), True),
    "weighted_mean": (lambda f, a, b: sum(f(a, b.real, 1)), weighted_mean, True),
    "matrix_products": (lambda f, a, b: sum(f(a, b, 1)), matrix_products, False),
    "product": (
        lambda f, a, b: f(a + b, 1),
        lambda a, b: reduce(of.multiply, of.unstack(a + b, axis=1)),
        True,
    ),
    "root_mean_square": (
        lambda f, a, b: f(a * b, 1),
        lambda a, b: of.sqrt(of.mean(of.square(a * b), 1)),
        False,
    ),
    "largest": (lambda f, a, b: f(a * b), lambda a, b: of.max(a * b), False),
    "largest_root": (lambda f, a, b: f(a * b, 0), lambda a, b: of.max(of.sqrt(a * b), 0), False),
    "running_log_sum": (
        lambda f, a, b: f(a * b, 1),
        lambda a, b: of.log(of.cumulative_sum(of.exp(a * b), 1)),
        False,
    ),
}


def derivatives(function, arrays, device, orders=3):
    """Each order's loss is not linear in the one before, so that no term vanishes."""
    tensors = [of.asarray(array, device=device, requires_grad=True) for array in arrays]
    found, values = [], [function(*tensors)]
    for order in range(orders):
        loss = sum(of.sum(of.real(of.sin(value * 0.1 + 0.3))) for value in values)
        values = of.autograd.grad(loss, tensors, create_graph=order < orders - 1)
        found += [value.detach().numpy() for value in values]
    return found


@pytest.mark.parametrize("length", [1, 5])
@pytest.mark.parametrize("name", CASES)
def test_three_orders(pack, name, length):
    call, reference, is_complex = CASES[name]
    random = np.random.default_rng(0)
    real = [random.uniform(0.3, 0.9, shape) for shape in ((2, length), (length,))]
    variants = [(real, "numpy"), ([each * np.exp(1j * each) for each in real], "cpu")]
    for arrays, device in variants[: 1 + is_complex]:
        for orders in (1, 3):  # the last order has a formula of its own
            found = derivatives(lambda *x: call(getattr(pack, name), *x), arrays, device, orders)
            for ours, true in zip(
                found, derivatives(reference, arrays, device, orders), strict=True
            ):
                assert_allclose(ours, true, rtol=1e-9)


def gradient(function, values, order=1):
    result = function(x := of.asarray(values, requires_grad=True))
    for _ in range(order):
        (result,) = of.autograd.grad(of.sum(result), [x], create_graph=True)
    return result.tolist()


def test_ties_share_the_gradient(pack):
    assert gradient(pack.largest, [2.0, 1.0, 2.0, 2.0]) == [0.25, 0, 0.25, 0.5]


def test_a_zero_in_a_product(pack):
    assert gradient(pack.product, [2.0, 0.0, 3.0]) == [0, 6, 0]


def test_a_discarded_element_adds_no_nan(pack):
    for order, slope in ((1, 0.25), (2, -1 / 32), (3, 3 / 256)):
        assert gradient(pack.largest_root, [0.0, 4.0, 0.0, 1.0], order) == [0, slope, 0, 0]


def test_an_infinity_stays_in_its_segment(pack):
    found = gradient(lambda x: pack.segment_roots(x, [False, True], 0), [4.0, 0.0])
    assert found == [0.25, np.inf]


def test_an_unused_result_drops_out(pack):
    found = gradient(lambda w: pack.weighted_mean(of.asarray([np.inf]), w).logarithm, [2.0], 2)
    assert found == [-0.25]


def test_no_elements(pack):
    assert gradient(lambda x: pack.product(x, 1), np.ones((2, 0))) == [[], []]
    assert gradient(lambda x: pack.recurrence(x, x, include_initial=True), np.ones(0)) == []


def test_a_plain_sum_saves_what_a_written_formula_would(run):
    _, text, _ = run("explain", "root_mean_square", str(SPEC))
    assert "for x: x, result" in text
