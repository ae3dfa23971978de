"""Higher and mixed derivatives of the gamma family and the incomplete functions."""

import itertools
import math

import mpmath
import numpy as np
import pytest

import opforge
from opforge import special
from opforge_testing.references.special import gamma, incomplete


def derivative(name, point, orders):
    """Along the real axis, to the given order in each argument."""
    tensors = [
        opforge.asarray(np.array(x) * 1.0, requires_grad=order > 0)
        for x, order in zip(point, orders, strict=True)
    ]
    y = getattr(special, name)(*tensors)
    for tensor, order in zip(tensors, orders, strict=True):
        for _ in range(order):
            y = opforge.conj(opforge.autograd.grad(opforge.real(y), [tensor], create_graph=True)[0])
    return y.item()


def true_derivative(name, point, orders):
    reference = getattr(gamma, name, None) or getattr(incomplete, name)
    with mpmath.workprec(450):
        steps = [mpmath.ldexp(abs(x) or 1, -60) for x in point]
        axes = [
            [(x + (n / 2 - k) * h, (-1) ** k * math.comb(n, k) / h**n) for k in range(n + 1)]
            for x, n, h in zip(point, orders, steps, strict=True)
        ]
        corners = (zip(*corner, strict=True) for corner in itertools.product(*axes))
        return complex(sum(reference(*at) * math.prod(weights) for at, weights in corners))


def assert_derivatives(name, point, *all_orders, tolerance=1e-13):
    for orders in all_orders:
        expected = pytest.approx(true_derivative(name, point, orders), rel=tolerance, abs=0)
        assert derivative(name, point, orders) == expected, orders


@pytest.mark.parametrize("x", [0, -1, -6, -3 + 1e-9, 0.4, 30, -2 + 0j, -4.2 + 3j])
def test_rgamma_is_entire(x):
    assert_derivatives("rgamma", [x], *([order] for order in range(1, 6)))


@pytest.mark.parametrize("x", [1e-20, -7.3, 0.7, 1e9, 2 + 1j, -5.5 + 0.1j, -300 + 9j])
def test_digamma(x):
    assert_derivatives("digamma", [x], *([order] for order in range(1, 5)))


@pytest.mark.parametrize("point", [(2, 1), (1.001, 0.3), (30, 2), (3.5, 1e9)])
def test_zeta(point):
    assert_derivatives("zeta", point, (2, 0), (1, 1), (2, 1), (1, 2), (0, 3))


@pytest.mark.parametrize("name", ["beta", "betaln"])
@pytest.mark.parametrize("point", [(1e10, 0.5), (2, 3), (0.01, 4), (-2.3, 0.6), (1e8, -0.5)])
def test_beta(name, point):
    assert_derivatives(name, point, (1, 0), (0, 1), (2, 0), (1, 1), (3, 0), tolerance=1e-12)


def test_beta_where_its_terms_cancel():
    assert_derivatives("beta", (1.5, -3.5), (1, 0), (0, 1), (1, 1))
    assert_derivatives("beta", (-0.125, 0.125), (1, 0), (0, 2))
    assert_derivatives("beta", (1 + 1e-9, -5 + 2e-9), (2, 0), (1, 1))
    assert_derivatives("betaln", (1, -2.5), (3, 0), tolerance=1e-12)
    assert_derivatives("betaln", (-1067.874, 1e-12), (1, 0))


@pytest.mark.parametrize("name", ["beta", "betaln"])
@pytest.mark.parametrize(
    "point",
    [(1 + 1e-9, -5 + 2e-9), (-3 + 1e-5, 1 + 1e-11), (0.49999999, -5.5000001), (-0.3, -2.7000001)],
)
def test_beta_beside_the_poles_of_its_terms(name, point):
    assert_derivatives(name, point, (1, 0), (0, 1))


@pytest.mark.parametrize(
    "point", [(1e-8, 2), (0.3, -1e-12), (3e-5, 1), (1e9, 1e-6), (1e-8, 1e-7), (-1e-5, 2e-5)]
)
def test_beta_at_a_tiny_argument(point):
    assert_derivatives("beta", point, (1, 0), (0, 1), (1, 1), (2, 0), (0, 2), tolerance=2e-12)


@pytest.mark.parametrize(
    "point",
    [(1, 0.5), (2, 2), (3, 0.01), (1e-9, 2), (1e-9, 1e-9), (0.8, 0.76), (5, 400), (600, 590)],
)
def test_incomplete_gamma(point):
    orders = (1, 0), (2, 0), (1, 1), (2, 1), (1, 2), (0, 4)
    assert_derivatives("gammaincc" if point[1] > point[0] else "gammainc", point, *orders)


@pytest.mark.parametrize(
    "point",
    [
        *((2, 3, 0.1), (3, 2, 0.45), (4, 2, 0.9), (1e-6, 1e-8, 0.3), (0.5, 1e7, 3e-7)),
        *((1e6, 1e-3, 1 - 1e-7), (500, 900, 0.35), (30, 5, 1e-3)),
    ],
)
def test_incomplete_beta(point):
    shapes = (1, 0, 0), (0, 1, 0), (2, 0, 0), (1, 1, 0), (0, 2, 0)
    mixed = (1, 0, 1), (0, 1, 1), (1, 1, 1), (0, 0, 3)
    assert_derivatives("betainc", point, *shapes, *mixed, tolerance=1e-12)


def test_a_tiny_shape_cancels_nothing():
    assert_derivatives("betainc", (1e-17, 1.4, 0.7), (1, 0, 1), (2, 0, 1))
    assert_derivatives("betainc", (1.4, 1e-17, 0.7), (0, 1, 1), (0, 2, 1))
    assert derivative("gammainc", (1e-300, 500), (1, 1)) == pytest.approx(
        math.exp(-500) / 500, 1e-14, 0
    )


def test_vast_shapes_tend_to_the_normal_distribution():
    a, sigma = 2.0**100, 2.0**50
    density = math.exp(-0.5) / math.sqrt(2 * math.pi)
    point = a, a + sigma
    assert derivative("gammainc", point, (1, 0)) * sigma == pytest.approx(-density, 1e-13)
    for orders, sign in ((2, 0), -1), ((1, 1), 1), ((0, 2), -1):
        assert derivative("gammainc", point, orders) * a == pytest.approx(sign * density, 1e-13)
    slope = derivative("betainc", (a, a, 0.5), (1, 0, 0))
    assert slope * sigma == pytest.approx(-0.5 / math.sqrt(math.pi), 1e-13)


def test_whole_shapes_are_smooth_at_the_ends():
    assert [derivative("gammainc", (2, 0), (0, n)) for n in range(1, 5)] == [0, 1, -2, 3]
    # betainc(2, 2, x) = 3 x^2 - 2 x^3
    for x, expected in (0, [0, 6, -12, 0]), (1, [0, -6, -12, 0]):
        found = [derivative("betainc", (2, 2, x), (0, 0, n)) for n in range(1, 5)]
        assert found == pytest.approx(expected, abs=1e-14)
    assert derivative("betainc", (2, 2, 0), (1, 1, 0)) == 0
    # betainc(2, b, x) = b (b + 1) x^2 / 2 + ...
    for order, expected in (1, 7), (2, 2):
        assert derivative("betainc", (2, 3, 0), (0, order, 2)) == pytest.approx(expected, 1e-14)
        assert derivative("betainc", (3, 2, 1), (order, 0, 2)) == pytest.approx(-expected, 1e-14)


@pytest.mark.parametrize(
    ("name", "point", "orders"),
    [
        ("zeta", (2, 1), (3, 0)),
        ("polygamma", (2, 1), (1, 0)),
        ("gammainc", (2, 1), (3, 0)),
        ("betainc", (2, 1, 0.5), (2, 1, 0)),
    ],
)
def test_a_derivative_that_is_not_given_is_an_error(name, point, orders):
    with pytest.raises(NotImplementedError):
        derivative(name, point, orders)
