"""A part may leave the dtype's range, or cancel, while the whole is an ordinary number."""

import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge import autograd, linalg

DTYPES = [np.float32, np.float64]


def value_and_gradient(function, values, upstream=1, device="cpu"):
    x = of.asarray(values, device=device, requires_grad=True)
    y = function(x)
    (gradient,) = autograd.grad(
        y, x, of.ones_like(y) * of.asarray(upstream, y.dtype, device=device)
    )
    return y.data.numpy(), gradient.numpy()


def assert_rounded(found, exact, ulps):
    """`exact` holds fractions or mpmath numbers, of any size."""
    limits = np.finfo(found.dtype)
    floats = [float(mpmath.mpmathify(each)) for each in np.ravel(np.array(exact, object))]
    with np.errstate(over="ignore"):
        expected = np.array(floats).astype(found.dtype).reshape(found.shape)
    assert_allclose(found, expected, ulps * limits.eps, 4 * limits.smallest_subnormal)


def wild_factors(dtype, seed):
    """Their running product leaves the range and comes back. Some rows hold zeros."""
    generator, limits = np.random.default_rng(seed), np.finfo(dtype)
    powers = generator.integers(-limits.maxexp + 2, limits.maxexp - 2, 6)
    values = np.ldexp(generator.uniform(0.7, 1.4, 12), [*powers, *-generator.permutation(powers)])
    values[generator.integers(0, 12, seed % 3)] = 0
    return values.astype(dtype)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("dtype", DTYPES)
def test_products_and_their_gradients_leave_the_range_only_as_a_whole(dtype, seed, device):
    values = wild_factors(dtype, seed)
    exact, places = [Fraction(float(each)) for each in values], range(len(values))

    def without(left_out, stop):
        return math.prod(exact[:left_out] + exact[left_out + 1 : stop])

    value, gradient = value_and_gradient(of.prod, values, device=device)
    assert_rounded(value, math.prod(exact), 8)
    assert_rounded(gradient, [without(i, None) for i in places], 8)
    value, gradient = value_and_gradient(of.cumulative_prod, values, device=device)
    assert_rounded(value, [math.prod(exact[: i + 1]) for i in places], 8)
    assert_rounded(gradient, [sum(without(i, j + 1) for j in places[i:]) for i in places], 16)


def test_a_zero_outweighs_factors_that_overflow(device):
    x = np.arange(64, dtype=np.float32)
    value, gradient = value_and_gradient(of.cumulative_prod, x, device=device)
    assert_array_equal(value, 0)
    assert gradient.tolist() == [np.inf] + [0] * 63


def test_a_long_product_of_phases_keeps_its_gradient():
    values = np.exp(1j * np.random.default_rng(0).uniform(0, 7, 5000)).astype(np.complex64)
    value, gradient = value_and_gradient(of.prod, values)
    assert_allclose(gradient, np.conj(value / values), rtol=1e-4)


@pytest.mark.parametrize("reach", [-0.98, -0.7, -0.3, 0, 0.3, 0.49, 0.7, 1])
@pytest.mark.parametrize("pattern", ["signed", "offset", "outlier"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_spreads_are_accurate_at_every_size(dtype, pattern, reach, device):
    limits, noise = np.finfo(dtype), np.random.default_rng(1).uniform(-1, 1, 50)
    shape = {
        "signed": noise,
        "offset": 0.9 + 4 * float(limits.eps) * noise,
        "outlier": np.array([-0.99] + [0.99] * 49),
    }[pattern]
    values = np.ldexp(shape, int(reach * limits.maxexp)).astype(dtype)
    with mpmath.workprec(200):
        exact = np.array([mpmath.mpf(float(each)) for each in values])
        deviations = exact - exact.mean()
        variance = (deviations**2).mean()
        spread, norm = mpmath.sqrt(variance), mpmath.norm(list(exact))
        expected = {
            of.var: (variance, deviations / 25),
            of.std: (spread, deviations / spread / 50),
            linalg.vector_norm: (norm, exact / norm),
        }
    for function, (wanted, slopes) in expected.items():
        value, gradient = value_and_gradient(function, values, device=device)
        assert_rounded(value, wanted, 8)
        slack = 16 * limits.eps * float(max(abs(slopes))) + 4 * limits.smallest_subnormal
        assert_allclose(gradient, slopes.astype(float), rtol=0, atol=slack)
    mean = of.mean(of.asarray(values, device=device)).item()
    assert abs(mean - exact.mean()) <= 4 * limits.eps * abs(values).max()


@pytest.mark.parametrize("dtype", [*DTYPES, np.complex64])
@pytest.mark.parametrize("level", [0.1, 123456.7, 3e38, 1e-44])
def test_equal_elements_have_no_spread(level, dtype, device):
    values = np.full((3, 1001), level * (1 + 0.3j if dtype is np.complex64 else 1), dtype)
    for function in (of.var, of.std):
        value, gradient = value_and_gradient(lambda x, f=function: f(x, 1), values, device=device)
        assert_array_equal(value, 0)
        assert_array_equal(gradient, 0)


@pytest.mark.parametrize("count", [3, 7, 1001, 3_000_001])
@pytest.mark.parametrize("level", [np.finfo(np.float32).max, 123456.7, 0.1])
def test_any_number_of_equal_elements_have_no_spread(level, count):
    x = of.broadcast_to(of.asarray(level, of.float32), (count,))
    assert_allclose(x.mean(), level, rtol=1e-6)
    assert x.var().item() == x.std().item() == 0


def test_a_spread_with_an_infinity_or_nan_is_nan(device):
    x = of.asarray([[np.inf, 1], [np.nan, 1], [1, np.nan], [np.inf, np.inf]], device=device)
    assert of.isnan(x.var(1)).all() and of.isnan(x.std(1)).all()


@pytest.mark.parametrize("function", [of.mean, of.max, of.min])
def test_float16_shares_a_gradient_among_more_elements_than_it_can_count(function):
    _, gradient = value_and_gradient(function, np.ones(2**17, np.float16), 1024)
    assert_array_equal(gradient, 2.0**-7)


def test_the_root_of_a_small_order_may_overflow_alone():
    x = of.full(256, 1e-30, of.float32)
    assert_allclose(linalg.vector_norm(x, ord=0.05), 256.0**20 * 1e-30, rtol=1e-5)


@pytest.mark.parametrize("lead", [0.5, 0.7, 5, 20, 60])
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_leading_logit_keeps_the_digits_of_its_gradient(dtype, lead, device):
    values, upstream = np.array([0, lead, -1, -0.25], dtype), np.array([0, 3, 0, 0])
    with mpmath.workprec(300):
        weights = np.array([mpmath.exp(float(each)) for each in values])
        shares = weights / weights.sum()
        of_logs = upstream - 3 * shares
        of_shares = shares[1] * of_logs
    assert_rounded(value_and_gradient(of.log_softmax, values, upstream, device)[1], of_logs, 16)
    assert_rounded(value_and_gradient(of.softmax, values, upstream, device)[1], of_shares, 16)


@pytest.mark.parametrize("row", [[-np.inf, -np.inf], [np.inf, 0], [np.inf, np.inf]])
@pytest.mark.parametrize("function", [of.softmax, of.log_softmax, of.logsumexp])
def test_an_unused_row_of_infinities_adds_nothing_at_either_order(function, row, device):
    def first(x):
        return function(x, 1).reshape(-1)[0]

    x = of.asarray([[0.0, 1.0], row], device=device)
    for derivative in (autograd.jacobian, autograd.hessian):
        found, alone = derivative(first, x).numpy(), derivative(first, x[:1]).numpy()
        expected = np.zeros(found.shape)
        expected[tuple(map(slice, alone.shape))] = alone
        assert_array_equal(found, expected)


@pytest.mark.parametrize("function", [of.softmax, of.log_softmax])
def test_a_used_row_of_infinities_shows_in_the_gradient(function):
    assert np.isnan(value_and_gradient(function, [-np.inf, -np.inf], [1, 0])[1]).all()


@pytest.mark.parametrize("function", [of.softmax, of.log_softmax, of.mean])
def test_backward_needs_neither_the_argument_nor_the_result(function):
    x = of.asarray([1.0, 2.0, 4.0], requires_grad=True)
    h = x * 1
    y = function(h)
    h += 1
    y *= 1
    assert_array_equal(autograd.grad(y.sum(), x)[0], value_and_gradient(function, x.tolist())[1])


def test_qr_of_columns_whose_norms_overflow():
    values = np.array([[-1.0, 0.9], [1.5, 1.2], [1.4, 1.6]])
    assert_allclose(linalg.qr(of.asarray(values * 1e308)).Q, np.linalg.qr(values).Q, rtol=1e-14)


def test_an_elimination_near_the_end_of_the_range():
    x = of.asarray([[[1e308, 1e308], [-1e308, 1e308]], [[1e-300, 0], [0, 1e-300]]])
    logarithms = [math.log(2) + 2 * math.log(1e308), 2 * math.log(1e-300)]
    assert_allclose(linalg.slogdet(x).logabsdet, logarithms, rtol=1e-15)
    for inverse in (linalg.inv, linalg.pinv):
        assert_allclose(inverse(x) @ x, [np.eye(2)] * 2, atol=1e-14)


@pytest.mark.parametrize("function", [of.var, of.std, linalg.vector_norm])
@pytest.mark.parametrize("axis", [0, 1])
def test_an_extreme_row_leaves_its_neighbours_as_they_are(function, axis):
    values = np.random.default_rng(0).normal(size=(700, 5)).astype(np.float32)
    values[[3, 130, 699]] *= np.float32([[1e18], [1e-30], [0]])
    values[300] += 1e6
    laid_out = np.ascontiguousarray(values if axis else values.T)
    value, gradient = value_and_gradient(lambda x: function(x, axis), laid_out)
    gradient = gradient if axis else gradient.T
    for row in (2, 3, 4, 130, 300, 511, 512, 640, 699):
        alone = value_and_gradient(function, values[row])
        assert_array_equal(value[row], alone[0])
        assert_array_equal(gradient[row], alone[1])
