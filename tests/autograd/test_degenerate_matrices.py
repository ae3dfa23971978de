"""Where a formula of linear algebra doesn't hold, the gradient is right or else not finite."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opforge as of
from opforge import linalg
from opforge.autograd import hessian, jacobian

WEIGHTS = of.asarray(np.random.default_rng(0).normal(size=(3, 3)))


def rotated(values, seed):
    """Rounding leaves the equal ones among these eigenvalues a little apart."""
    basis = np.linalg.qr(np.random.default_rng(seed).normal(size=(3, 3))).Q
    return of.asarray(basis * values @ basis.T)


def assert_right_or_not_finite(found, expected):
    found = found.numpy()
    assert_allclose(np.where(np.isfinite(found), found, expected), expected, atol=1e-6)


def exp_by_eigh(x):
    w, v = linalg.eigh(x)
    return (v * of.exp(w)) @ v.mT


def square_by_eigh(x):
    w, v = linalg.eigh(x)
    return (v * w**2) @ v.mT


def square_by_eig(x):
    w, v = linalg.eig(x)
    return ((v * w**2) @ linalg.inv(v)).real


def gram_by_svd(x):
    u, s, _ = linalg.svd(x, False)
    return (u * s**2) @ u.mT


def test_an_exact_tie_is_not_taken_for_a_gradient_of_zero():
    found = jacobian(lambda x: exp_by_eigh(x)[0, 1], of.zeros((2, 2)))
    assert_right_or_not_finite(found, [[0, 0.5], [0.5, 0]])


@pytest.mark.parametrize("seed", [None, *range(6)])
@pytest.mark.parametrize("values", [[2.0, 2, 2], [1.0, 3, 3], [0.0, 0, 1], [1.0, 2, 3]])
@pytest.mark.parametrize(
    ("function", "direct"),
    [
        (square_by_eigh, lambda x: (x + x.mT) @ (x + x.mT) / 4),
        (square_by_eig, lambda x: x @ x),
        (gram_by_svd, lambda x: x @ x.mT),
    ],
)
def test_a_function_of_a_matrix_through_its_vectors(function, direct, values, seed):
    x = of.asarray(np.diag(values)) if seed is None else rotated(values, seed)
    found = jacobian(lambda a: (function(a) * WEIGHTS).sum(), x)
    assert_right_or_not_finite(found, jacobian(lambda a: (direct(a) * WEIGHTS).sum(), x))
    assert of.isfinite(found).all() or len(set(values)) < 3


@pytest.mark.parametrize("seed", range(4))
def test_the_leading_vector_of_a_low_rank_matrix_has_its_gradient(seed):
    def leading(x):
        vector = linalg.eigh(x).eigenvectors[:, -1]
        return vector @ WEIGHTS @ vector

    expected = jacobian(leading, rotated([0, 1e-9, 1], seed))
    assert_allclose(jacobian(leading, rotated([0.0, 0, 1], seed)), expected, atol=1e-7)


@pytest.mark.parametrize("shape", [(3, 3), (4, 3), (3, 4)])
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(
    "values",
    [
        lambda x: linalg.eigh(x[:3, :3]).eigenvalues,
        lambda x: linalg.eig(x[:3, :3]).eigenvalues.real,
        lambda x: linalg.eigvals(x[:3, :3]).real,
        lambda x: linalg.svd(x).S,
    ],
)
def test_equal_values_alone_have_their_gradient(values, dtype, shape):
    x = of.eye(*shape, dtype=dtype)
    assert_allclose(jacobian(lambda a: values(a).sum(), x), x, atol=1e-15)
    assert_allclose(jacobian(lambda a: (values(a) ** 2).sum(), 0 * x), 0)


@pytest.mark.parametrize("values", [linalg.eigvalsh, lambda x: linalg.eigh(x).eigenvalues])
def test_the_hessian_at_equal_eigenvalues(values):
    expected = hessian(lambda x: linalg.slogdet((x + x.mT) / 2).logabsdet, of.eye(2))
    assert_right_or_not_finite(hessian(lambda x: of.log(values(x)).sum(), of.eye(2)), expected)


def test_a_real_singular_value_of_zero_that_is_alone_has_its_vectors():
    x = of.asarray(np.diag([2.0, 1, 0]))
    found = jacobian(lambda a: (gram_by_svd(a) * WEIGHTS).sum(), x)
    assert_allclose(found, (WEIGHTS + WEIGHTS.mT) @ x, atol=1e-14)


@pytest.mark.parametrize("dtype", [of.float32, of.float64])
@pytest.mark.parametrize(
    "dependent", [[[1, 2, 1], [2, 4, 5]], [[0, 1, 1], [0, 2, 5]], [[0.1, 0.3, 1], [0.7, 2.1, 5]]]
)
def test_qr_of_dependent_columns_spoils_only_itself(dependent, dtype):
    x = of.asarray([dependent, [[1, 2e-9, 1], [2, 1e-9, 5]]], dtype)
    found = jacobian(lambda a: (linalg.qr(a).R ** 2).sum(), x)
    assert not of.isfinite(found[0]).all() or np.allclose(found[0], 2 * x[0], atol=1e-5)
    assert_allclose(jacobian(lambda a: linalg.qr(a).R[:, 0, 0].sum(), x)[1, :, 1:], 0, atol=1e-6)


def test_a_singular_item_leaves_the_rest_of_a_batch_alone():
    batch = of.asarray([np.diag([2.0, 4]), np.ones((2, 2)), np.full((2, 2), np.nan)])
    found = jacobian(lambda x: linalg.slogdet(x).logabsdet[0], batch)
    assert_allclose(found[0], np.diag([0.5, 0.25]))
    assert not of.isfinite(found[1]).any()
    found = jacobian(lambda x: linalg.det(x).sum(), batch)
    assert_allclose(found[:2], [np.diag([4, 2]), [[1, -1], [-1, 1]]], atol=1e-15)


def test_a_singular_item_leaves_the_others_their_digits_and_their_third_derivative():
    graded = of.asarray([[1, 1e-30, 0], [1e-30, 3e-60, 0], [0, 1e10, 1e20]])
    batch = of.stack([graded, of.ones((3, 3))])
    found = jacobian(lambda x: linalg.det(x)[0], batch)[0]
    assert_allclose(found, jacobian(linalg.det, graded), rtol=1e-14)

    def curvature(x):
        return hessian(lambda a: linalg.det(a)[0], x, create_graph=True)[0, 0, 0, 0, 1, 1]

    third = jacobian(curvature, of.stack([of.eye(3), of.zeros((3, 3))]))
    assert_allclose(third[0], np.diag([0, 0, 1]), atol=1e-15)


def test_a_defective_item_leaves_the_rest_of_a_batch_alone():
    batch = of.asarray([np.diag([1.0, 2, 3]), np.eye(3, k=1), np.eye(3) + np.eye(3, k=1)])
    found = jacobian(lambda x: linalg.eigvals(x).real.sum(), batch)
    assert_allclose(found[0], np.eye(3))
    assert_right_or_not_finite(found, [np.eye(3)] * 3)


def test_a_defective_matrix_is_told_from_a_badly_scaled_one():
    x = of.asarray([[[1.0, 1], [0, 1]], [[1, 1e20], [1e-20, 2]]])
    found = jacobian(lambda a: (linalg.eigvals(a) ** 2).real.sum(), x)
    assert_right_or_not_finite(found[0], 2 * x[0].mT)
    assert_allclose(found[1], 2 * x[1].mT, rtol=1e-12)


def test_cofactors_whose_partial_products_overflow():
    x = of.asarray(np.diag([1e30, 1e30, 1e-30, 0]), of.float32)
    assert_allclose(jacobian(linalg.det, x), np.diag([0, 0, 0, 1e30]), rtol=1e-6)


@pytest.mark.parametrize("order", [3, 4])
@pytest.mark.parametrize("nullity", [1, 2, 3, 4])
@pytest.mark.parametrize("side", [4, 7])
def test_higher_derivatives_of_a_singular_determinant(side, nullity, order):
    generator, rank = np.random.default_rng(nullity), side - nullity
    start = generator.integers(-2, 3, (side, rank)) @ generator.integers(-2, 3, (rank, side))
    step = generator.integers(-2, 3, (side, side))
    values = [round(np.linalg.det(start + t * step)) for t in range(-4, 5)]
    expected = np.polynomial.Polynomial.fit(range(-4, 5), values, side).deriv(order)(0)
    t = of.zeros(()).requires_grad_()
    found = linalg.det(of.asarray(start) + t * of.asarray(step))
    for _ in range(order):
        (found,) = of.autograd.grad(found, t, create_graph=True)
    assert_allclose(found.item(), expected, atol=1e-6)
