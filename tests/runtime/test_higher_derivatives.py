"""Derivatives at points where a closed form divides by zero or cancels."""

import itertools
import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import opforge


def gradient(y, x):
    return opforge.autograd.grad(y.sum(), [x], create_graph=True)[0]


@mpmath.workdps(50)
def sinc_derivative(x, order):
    """The Taylor series, differentiated term by term."""
    terms = (
        (-1) ** (n // 2) * mpmath.pi**n / (n + 1) * x ** (n - order) / math.factorial(n - order)
        for n in range(order + order % 2, 60, 2)
    )
    return float(sum(terms))


def test_derivatives_of_sinc_at_and_near_zero(device):
    points = [0.0, 1e-200, 1e-9, -1e-3, 0.25, 0.499, 0.5, 1.0]
    x = opforge.asarray(points, device=device, requires_grad=True)
    y = opforge.sinc(x)
    for order in range(1, 5):
        y = gradient(y, x)
        expected = [sinc_derivative(mpmath.mpf(point), order) for point in points]
        assert_allclose(y.detach().numpy(), expected, rtol=1e-12)


@pytest.mark.parametrize("values", [[5, 0, 7, 2], [0, 3, 0, 2], [0, 0, 0, 2]])
@pytest.mark.parametrize("name", ["prod", "cumulative_prod"])
def test_products_have_exact_derivatives_at_zeros(name, values, device):
    x = opforge.asarray(values, dtype=opforge.float64, device=device, requires_grad=True)
    lengths = [4] if name == "prod" else [1, 2, 3, 4]

    def derivative(*taken):
        if len(set(taken)) < len(taken):
            return 0
        rests = ([values[i] for i in range(n) if i not in taken] for n in lengths if n > max(taken))
        return sum(map(math.prod, rests))

    first = gradient(getattr(opforge, name)(x), x)
    assert first.detach().numpy().tolist() == [derivative(k) for k in range(4)]
    for i, j in itertools.product(range(4), repeat=2):
        second = gradient(first[i], x)
        third = gradient(second[j], x)
        assert second.detach().numpy().tolist() == [derivative(i, k) for k in range(4)]
        assert third.detach().numpy().tolist() == [derivative(i, j, k) for k in range(4)]


@pytest.mark.parametrize("name", ["tanh", "sigmoid"])
def test_saturated_functions_have_zero_derivatives(name, device):
    x = opforge.asarray([-np.inf, -900, 900, np.inf], device=device, requires_grad=True)
    y = getattr(opforge, name)(x)
    for _ in range(3):
        y = gradient(y, x)
        assert y.detach().numpy().tolist() == [0, 0, 0, 0]
