"""Higher derivatives of the ops in ops/special/error.yaml and other.yaml, far into their tails."""

import itertools

import mpmath
import numpy as np
import pytest

import opforge
from opforge import special
from opforge_testing.references.special import error, other


def reference(name):
    return getattr(error, name, None) or getattr(other, name)


def derivatives(function, points, count, dtype=None):
    """Of a function that is holomorphic or real, along the real axis."""
    x = opforge.asarray(np.array(points, dtype), requires_grad=True)
    y = function(x)
    for _ in range(count):
        (slope,) = opforge.autograd.grad(opforge.real(y).sum(), [x], create_graph=True)
        y = opforge.conj(slope)
        yield y.detach().numpy()


def true_derivative(function, point, order):
    with mpmath.workprec(150):
        step = mpmath.ldexp(abs(point) or 1, -110)
        return complex(mpmath.diff(function, mpmath.mpmathify(point), order, h=step))


REAL_POINTS = {
    "erfcx": [-20, -1.3, 0, 0.4, 0.9, 1.9, 2.9, 3.1, 7, 9, 50, 1e4, 1e20],
    "dawsn": [-1e20, -30, -8.5, -6, 0, 1e-9, 0.3, 1.1, 2.5, 3.1, 4.4, 7.5, 1e4],
    "erfinv": [-0.999999999999, -0.9, 0, 1e-9, 0.3, 0.85],
    "erfcinv": [1e-40, 0.01, 0.7, 1, 1.9, 1.999999999999],
    "ndtr": [-37, -5, 0, 1e-9, 0.4, 9],
    "ndtri": [1e-40, 0.01, 0.2, 0.5, 0.7, 0.999999999999],
    "log_ndtr": [-1e20, -1e8, -1e7, -1e4, -40, -8, -3.1, -1.1, -0.9, 0, 2.5, 30],
    "exp1": [1e-30, 0.5, 3, 600],
    "expi": [-600, -1, 1e-30, 0.3725074107813666, 7, 715],
    "ellipk": [-1e30, -40, -2.5, -1, -0.3, -1e-9, 0, 1e-9, 0.21, 0.4, 0.6, 1 - 1e-12],
    "ellipe": [-1e30, -40, -2.5, -1, -0.3, -1e-9, 0, 1e-9, 0.21, 0.4, 0.6, 1 - 1e-12],
    "expit": [-700, -3, 0, 1e-9, 50],
    "log_expit": [-50, -3, 0, 1e-9, 700],
    "logit": [1e-40, 0.1, 0.5, 0.5 + 1e-9, 1 - 1e-12],
    "entr": [1e-40, np.exp(-1), 0.45, 1, 1e30],
    "lambertw": [-0.36, -0.1, 0, 1e-9, 0.8, 0.9, 40, 1e30],
}


@pytest.mark.parametrize("name", REAL_POINTS)
def test_five_orders_of_a_real_function(name):
    points = REAL_POINTS[name]
    for order, found in enumerate(derivatives(getattr(special, name), points, 5, "f8"), 1):
        expected = [true_derivative(reference(name), float(x), order).real for x in points]
        floor = np.where(np.abs(expected) < 1e-50, 1e-50, 0) * np.isin(points, (0, 0.5, 1))
        errors = (abs(found - expected) - floor) / np.maximum(np.abs(expected), 1e-300)
        assert errors.max() < 2e-15 * 4**order, (order, points[errors.argmax()])


@pytest.mark.parametrize("name", ["erfcx", "dawsn", "log_ndtr", "ellipk"])
def test_three_orders_in_float32(name):
    points = np.array([x for x in REAL_POINTS[name] if 0.01 < abs(x) < 1e5], "f4")
    points = points[(points < 1) if name == "ellipk" else (points > -9) | (name != "erfcx")]
    for order, found in enumerate(derivatives(getattr(special, name), points, 3), 1):
        expected = [true_derivative(reference(name), x, order).real for x in points.tolist()]
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, expected, 1e-6 * 4**order, 1e-37)


@pytest.mark.parametrize("name", ["erfcx", "wofz", "dawsn", "exp1", "lambertw"])
def test_four_orders_of_a_complex_function(name):
    sizes, angles = (1e-6, 0.6, 1.7, 3.2, 6, 7.9, 20), (0.01, 0.7, 1.56, 2.2, 3.1, -0.3, -1.6)
    points = [size * np.exp(1j * angle) for size in sizes for angle in angles]
    points += [] if name == "exp1" else [1e5 + 9e4j]
    for order, found in enumerate(derivatives(getattr(special, name), points, 4), 1):
        expected = [true_derivative(reference(name), complex(z), order) for z in points]
        np.testing.assert_allclose(found, expected, 3e-15 * 4**order)


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("erfcx", [0.2, 0.5, 1.5, 4, 12]),
        ("dawsn", [0.2, 0.5, 3, 6, 9, 12]),
        ("ellipk", [-30, -9, -1, 0, 0.3, 0.47, 0.5, 0.9]),
    ],
)
def test_the_twelfth_derivative(name, points):
    *_, found = derivatives(getattr(special, name), points, 12, "f8")
    expected = [true_derivative(reference(name), float(x), 12).real for x in points]
    np.testing.assert_allclose(found, expected, 1e-13)


VOIGT_POINTS = [
    (0.7, 1.2, 0.4),
    (-3, 0.5, 2),
    (6.3, 1, 1e-12),
    (9, 1, 1e-5),
    (9, 1, 1e-30),
    (-20, 1, 1e-20),
    (20, 1, 0),
    (3, 1e-9, 0.5),
    (3, 0, 0.5),
    (1e6, 2, 3),
    (2e-60, 1e-60, 3e-60),
]


@pytest.mark.parametrize("order", [1, 2, 3])
def test_voigt_profile_in_every_mix_of_arguments(order):
    arguments = [
        opforge.asarray(np.array(column, "f8"), requires_grad=True)
        for column in zip(*VOIGT_POINTS, strict=True)
    ]
    for path in itertools.combinations_with_replacement(range(3), order):
        found = special.voigt_profile(*arguments)
        for index in path:
            (found,) = opforge.autograd.grad(found.sum(), [arguments[index]], create_graph=True)
        orders = [path.count(index) for index in range(3)]
        with mpmath.workprec(300):
            expected = [
                float(
                    mpmath.diff(
                        _voigt_even_in_sigma, point, orders, h=mpmath.ldexp(abs(point[0]), -90)
                    )
                )
                for point in VOIGT_POINTS
            ]
        np.testing.assert_allclose(
            found.detach().numpy(), expected, 1e-12 * 30 ** (order - 1), err_msg=str(path)
        )


def _voigt_even_in_sigma(x, sigma, gamma):
    return error.voigt_profile(mpmath.mpf(x), abs(mpmath.mpf(sigma)), mpmath.mpf(gamma))


def test_derivatives_at_the_ends_of_the_range():
    for name, x, slope in [
        ("erfcx", np.inf, 0),
        ("erfcx", -np.inf, -np.inf),
        ("dawsn", np.inf, 0),
        ("wofz", np.inf, 0),
        ("ndtr", np.inf, 0),
        ("log_ndtr", np.inf, 0),
        ("log_ndtr", -np.inf, np.inf),
        ("ndtri", 0.0, np.inf),
        ("ndtri", 1.0, np.inf),
        ("erfcinv", 0.0, -np.inf),
        ("exp1", np.inf, 0),
        ("expi", np.inf, np.inf),
        ("expi", -np.inf, 0),
        ("ellipk", 1.0, np.inf),
        ("ellipe", 1.0, -np.inf),
        ("ellipe", -np.inf, 0),
        ("logit", 0.0, np.inf),
        ("entr", 0.0, np.inf),
    ]:
        assert next(derivatives(getattr(special, name), [x], 1)) == slope, (name, x)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("name", "points", "signs"),
    [
        ("erfcinv", [0, 1e-40], (1, -1)),
        ("ndtri", [0, 1e-40], (-1, 1)),
        ("ndtri", [1], (1, 1)),
        ("logit", [0, 1e-40], (-1, 1)),
        ("logit", [1], (1, 1)),
        ("exp1", [0, 1e-40], (1, -1)),
        ("expi", [0, 1e-40], (-1, 1)),
        ("expi", [750, 1e30, np.inf], (1, 1)),
    ],
)
def test_higher_derivatives_overflow_with_their_signs(name, points, signs, dtype):
    points = [x**5 if dtype == "f8" else x for x in points]
    _, *higher = derivatives(getattr(special, name), points, 3, dtype)
    for found, sign in zip(higher, signs, strict=True):
        np.testing.assert_array_equal(found, sign * np.inf)


@pytest.mark.parametrize(("dtype", "x"), [("f4", 93.0), ("f8", 716.0), ("f4", 1 + 2**-20)])
def test_expi_beside_overflow_and_its_inflection(dtype, x):
    for order, found in enumerate(derivatives(special.expi, [x], 3, dtype), 1):
        expected = true_derivative(mpmath.ei, x, order).real
        np.testing.assert_allclose(found, expected, 8 * np.finfo(dtype).eps)


def test_logit_has_no_slope_outside_its_domain():
    assert np.isnan(next(derivatives(special.logit, [-0.5, 2.0], 1))).all()


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("k", [0, -1])
def test_lambertw_beside_its_branch_point(k, dtype):
    eps = np.finfo(dtype).eps
    turns = np.exp([0.5j, 2j, 3.1j]) if "c" in dtype else [1]
    points = (np.outer(np.geomspace(eps, 0.02, 12), turns).ravel() - np.exp(-1)).astype(dtype)
    for order, found in enumerate(derivatives(lambda z: special.lambertw(z, k), points, 3), 1):
        expected = [
            true_derivative(lambda z: other.lambertw(z, k), z, order) for z in points.tolist()
        ]
        np.testing.assert_allclose(found, expected, 8 * order * eps)
