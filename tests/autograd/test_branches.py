"""In an expression on whole tensors, the branch not taken adds nothing to any derivative."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge.autograd import checkpoint, detect_anomaly, grad
from opforge.autograd.functional import jvp

# For each, a branch that is sound on a row of positive numbers, and singular on one of zeros.
BY_ROWS = {
    "reduced": "mean(log(x), -1)",
    "singular_reduction": "sqrt(sum(x * x, -1)) * std(x, -1)",
    "scanned": "sum(cumulative_prod(1 / x, -1), -1)",
    "viewed": "flip(log(x).mT, 0)[0] * log(x)[:, 0]",
    "multiplied": "log(x) @ w",
    "scaled": "sum(log(x) * w, -1)",
    "joined": "sum(concat((log(x), sqrt(x) * w), -1), -1)",
    "ordered": "sort(log(x), -1)[:, -1] * max(sqrt(x), -1)",
    "called": "entropy(x)",
    "two_results": "sum(modf(1 / x).fraction * x, -1)",
}
SPEC = """
format: 1
pack: branches
x-whole: &whole {doc: Test., kind: composite, args: [x], dtypes: floats}
ops:
  entropy: {<<: *whole, kernel: "-sum(x * log(x), -1)"}
  log_mean: {<<: *whole, kernel: mean(log(x)) if min(x) > 0 else sum(x)}
  log_mean_by_call: {<<: *whole, kernel: "where(min(x) > 0, mean(log(x)), sum(x))"}
  root_by_call: {<<: *whole, kernel: "where(x > 0, sqrt(x), x)"}
  one_of_two: {<<: *whole, args: [x, y], kernel: "sum(log(y)) if min(y) > 0 else sum(x)"}
  prefix: {<<: *whole, kernel: "cumulative_sum(log(x)) if cumulative_prod(x) > 0 else 0"}
  nested:
    <<: *whole
    kernel: (sum(log(x), -1) if x[:, 0] > 0 else 0) if x[:, 1] > 0 else sum(x, -1)
  shared:
    <<: *whole
    results: [safe, raw]
    kernel: |
      total = sum(log(x), -1)
      total if min(x, -1) > 0 else 0, total
  detached: {doc: Test., args: [x], dtypes: floats, kernel: 2 * x, backward: none}
  beside_detached:
    <<: *whole
    kernel: |
      root = sqrt(x)
      (root if x > 0 else 0) + detached(root)
  volume: {<<: *whole, kernel: slogdet(x).logabsdet if det(x) != 0 else 0}
  picky:
    doc: Test.
    kind: external
    args: [x]
    dtypes: [float64]
    function: numpy.copy
    shape: x.shape
    backward: {x: "grad * sum(inv(zeros((2, 2))))"}
  picky_rows: {<<: *whole, kernel: picky(x) if x > 0 else 0}
  square_sum:
    doc: Test.
    kind: reduction
    args: [x]
    dtypes: [float64]
    element: x * x
    combine: left + right
    backward:
      x: grad * (2 * x * exp(sum(log(x)) - sum(log(x))) if min(x) > 0 else 2 * x)
""" + "".join(
    f"""
  {name}: {{<<: *whole, args: [x, w], kernel: "{branch} if min(x, -1) > 0 else sum(x * x, -1)"}}
  {name}_alone: {{<<: *whole, args: [x, w], kernel: "{branch}"}}"""
    for name, branch in BY_ROWS.items()
)


@pytest.fixture(scope="module")
def pack(build_pack):
    return build_pack(SPEC)


def derivatives(y, inputs, orders):
    """Each order is the gradient of the sum of squares of the one before."""
    found, total = [], y.sum()
    for _ in range(orders):
        grads = grad(total, inputs, create_graph=True, allow_unused=True)
        grads = [0 * x if g is None else g for g, x in zip(grads, inputs, strict=True)]
        found.append([np.asarray(g.detach()) for g in grads])
        total = sum((g * g).sum() for g in grads)
    return found


@pytest.mark.parametrize("dtype", ["float16", "float64"])
@pytest.mark.parametrize("name", ["log_mean", "log_mean_by_call"])
def test_a_whole_branch_not_taken_adds_nothing(pack, leaf, device, name, dtype):
    for point, expected in ([0, 2], [1, 1]), ([1, 2], [0.5, 0.25]):
        x = leaf(point, dtype, device)
        assert_array_equal(grad(getattr(pack, name)(x), x)[0], expected)


@pytest.mark.parametrize("name", BY_ROWS)
def test_each_row_has_the_derivatives_of_its_own_branch(pack, leaf, device, name):
    rows, weights = np.array([[0.7, 3, 1.3], [0, 0, 0], [2, 0.3, 5], [-1, 0, 2]]), [2, -1, 0.5]
    x, w = leaf(rows, device=device), leaf(weights, device=device)
    y = getattr(pack, name)(x, w)
    found = derivatives(y, (x, w), 3)
    alone = getattr(pack, f"{name}_alone")(x[::2], w)
    assert_allclose(y.detach()[::2], alone.detach(), rtol=1e-14)
    expected = derivatives(alone.sum() + (x[1::2] * x[1::2]).sum(), (x, w), 3)
    for order, wanted in zip(found, expected, strict=True):
        for each, right in zip(order, wanted, strict=True):
            assert_allclose(each, right, rtol=1e-11, equal_nan=False)


@pytest.mark.parametrize(
    ("name", "point", "expected"),
    [
        ("root_by_call", [0, -1, 4], [1, 1, 0.25]),
        ("prefix", [1, 2, 0, 4], [2, 0.5, 0, 0]),
        ("nested", [[0, 1], [1, 0], [2, 4]], [[0, 0], [1, 1], [0.5, 0.25]]),
        ("volume", [np.diag([2, 4]), np.ones((2, 2))], [np.diag([0.5, 0.25]), np.zeros((2, 2))]),
    ],
)
def test_gradient(pack, leaf, device, name, point, expected):
    x = leaf(point, device=device)
    assert_allclose(grad(getattr(pack, name)(x).sum(), x)[0], expected, rtol=1e-15)


def test_an_argument_that_only_the_other_branch_reads_gets_zeros(pack, leaf):
    x, y = leaf([1, 2]), leaf([0, 2])
    assert_array_equal(grad(pack.one_of_two(x, y), (x, y)), [[1, 1], [0, 0]])
    assert_array_equal(grad(pack.one_of_two(x.detach(), y), y)[0], [0, 0])


def test_each_result_has_its_own_branches(pack, leaf):
    x = leaf([[0, 1], [2, 4]])
    safe, raw = pack.shared(x)
    assert_array_equal(grad(safe.sum(), x, retain_graph=True)[0], [[0, 0], [0.5, 0.25]])
    assert_array_equal(grad(raw.sum(), x)[0], [[np.inf, 1], [0.5, 0.25]])


def test_a_computed_zero_in_the_branch_taken_is_a_number(pack, leaf):
    x = leaf([[np.inf, 1], [0, 1]])
    (found,) = grad(pack.called(x, x), x, of.zeros(2))
    assert_array_equal(found, [[np.nan, 0], [0, 0]])


def test_a_backward_formula_keeps_its_branches_apart(pack, leaf):
    x = leaf([0, 3])
    assert_array_equal(derivatives(pack.square_sum(x), (x,), 2), [[[0, 6]], [[0, 24]]])


def test_checkpoints_anomaly_mode_and_meta(pack, leaf):
    x, w = leaf([[1, 1], [0, 0]]), leaf([2, 3])
    with detect_anomaly():
        assert_array_equal(grad(checkpoint(pack.multiplied, x, w).sum(), x)[0], [[2, 3], [0, 0]])
    x = of.zeros((3, 2), device="meta").requires_grad_()
    assert grad(pack.reduced(x, x).sum(), x)[0].shape == (3, 2)


def test_forward_mode(pack, leaf):
    x = leaf([[1, 2], [0, 0]])
    _, tangent = jvp(lambda x: pack.reduced(x, x), x, of.ones((2, 2)))
    assert_array_equal(tangent, [0.75, 0])


def test_an_error_in_a_backward_formula_waits_for_the_backward_pass(pack, leaf):
    y = pack.picky_rows(leaf([-1, 2]))
    assert_array_equal(y.detach(), [0, 2])
    with pytest.raises(np.linalg.LinAlgError):
        y.sum().backward()


def test_a_use_that_sends_no_gradient_keeps_no_branch_alive(pack):
    x = of.asarray([0.0, 4.0], requires_grad=True)
    y = pack.beside_detached(x)
    assert y.tolist() == [0, 6]
    assert grad(y.sum(), x)[0].tolist() == [0, 0.25]
