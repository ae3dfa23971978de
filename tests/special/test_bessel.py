"""The Bessel functions at their seams and turning points, and their higher derivatives."""

import itertools

import flint
import mpmath
import numpy as np
import pytest

import opforge
from opforge import special
from opforge_testing.references.special import bessel, bessel_orders

FIXED = "j0 j1 y0 y1 i0 i1 i0e i1e k0 k1 k0e k1e".split()
BOUNDS = {"jv": 32, "yv": 32, "iv": 32, "ive": 32, "kv": 16, "kve": 16}


def call(name, *arrays):
    return getattr(special, name)(*map(opforge.asarray, arrays)).numpy()


def assert_within(bound, module, name, *arrays):
    """In ulps of the result or its envelope."""
    found, envelope = call(name, *arrays), getattr(module, f"{name}_envelope", lambda *_: 0)
    largest = float(np.finfo(found.dtype).max)
    for actual, point in zip(found, zip(*(a.tolist() for a in arrays), strict=True), strict=True):
        with mpmath.workprec(70):
            true = getattr(module, name)(*map(mpmath.mpf, point))
            if abs(true) > largest:
                assert actual == np.inf * mpmath.sign(true), point
            elif not (error := abs(true - float(actual))) <= bound * np.spacing(abs(actual)) / 2:
                size = max(abs(true), envelope(*map(mpmath.mpf, point)))
                assert error <= bound * float(np.spacing(found.dtype.type(float(size)))), point


def derivative(name, point, orders):
    """Through autograd, as often in each argument as `orders` says."""
    arguments = [opforge.asarray(float(each)).requires_grad_() for each in point]
    y = getattr(special, name)(*arguments)
    for argument, order in zip(arguments, orders, strict=True):
        for _ in range(order):
            (y,) = opforge.autograd.grad(y, [argument], create_graph=True)
    return y.item()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FIXED)
def test_orders_0_and_1_are_within_4_ulp(name, dtype):
    random, info = np.random.default_rng(0), np.finfo(dtype)
    seams = np.outer([1, 2, 4, 6, 8], 1 + info.eps * np.arange(-2, 3)).ravel()
    # Each window of the digits of 1 / pi, and where i and k leave the range.
    octaves = np.ldexp(
        random.uniform(1, 2, 90), np.linspace(info.minexp - 20, info.maxexp - 2, 90, dtype=int)
    )
    ends = np.log(float(info.max)) + random.uniform(0, 36, 30)
    x = np.concatenate([seams, random.uniform(0, 12, 300), octaves, ends]).astype(dtype)
    assert_within(4, bessel, name, x)


def regions(count):
    def uniform(low, high):
        return random.uniform(low, high, count)

    random = np.random.default_rng(1)
    moderate, large, sign = uniform(1, 120), 10 ** uniform(2.8, 14), random.choice([-1, 1], count)
    halves = np.rint(uniform(-24, 24)) / 2
    return {
        "ordinary": (uniform(-12, 12), uniform(0, 30)),
        "small x": (uniform(-4, 4), 10 ** uniform(-3, 0.5)),
        "tiny x": (sign * 10 ** uniform(-3, 1), 10 ** -uniform(3, 323)),
        "huge x": (sign * 10 ** uniform(-2, 6), 10**10 ** uniform(0.5, 2.48)),
        "large order": (sign * uniform(20, 200), 10 ** uniform(-1, 3)),
        "near halves": (halves + sign * 10 ** uniform(-15, -3), 10 ** uniform(-3, 1.6)),
        "halves": (halves, 10 ** uniform(-3, 1.6)),
        "negative x": (np.rint(uniform(-70, 70)), -uniform(0, 80)),
        "turning": (sign * moderate, abs(moderate + uniform(-6, 6) * np.cbrt(moderate))),
        "huge turning": (sign * large, large + uniform(-15, 15) * np.cbrt(large)),
        "i and k in range": (large, 0.6627434193491816 * large + uniform(-200, 200)),
        "ive and kve in range": (large, large**2 * 10 ** uniform(-3, 1)),
        "Debye's seam": (sign * 40 * np.sin(angle := uniform(0, 1.57)), 40.001 * np.cos(angle)),
        "widest integrand": (-np.rint(uniform(50, 54)) - 10 ** uniform(-15, 0), uniform(20, 55)),
    }


@pytest.mark.parametrize("name", BOUNDS)
def test_real_orders_are_within_their_bound(name):
    for region, (v, x) in regions(40).items():
        if region != "negative x" or name in ("jv", "iv", "ive"):
            assert_within(BOUNDS[name], bessel_orders, name, v, x)


@pytest.mark.parametrize("name", BOUNDS)
def test_the_expansions_of_the_references_continue_arbs_series(name):
    """At an order just large enough for them."""
    options = {"scaled": True} if "e" in name else {}
    for v, x in itertools.product((510.25, -510.25), (340, 510.25, 530)):
        with flint.ctx.workprec(4000):
            true = getattr(flint.arb(x), f"bessel_{name[0]}")(v, **options)
        with flint.ctx.workprec(90):
            found = getattr(bessel_orders, name)(flint.arb(v), flint.arb(x))
            assert abs(found / true - 1) < 1e-20


@pytest.mark.parametrize("v", [1e18, 1e60, 1e300])
def test_the_turning_point_of_a_huge_order(v):
    first_term = 2 ** (1 / 3) / (3 ** (2 / 3) * 1.3541179394264005 * np.cbrt(v))  # DLMF 10.19.8
    assert call("jv", v, v) == pytest.approx(first_term, rel=1e-14, abs=0)
    assert call("yv", v, v) == pytest.approx(-np.sqrt(3) * first_term, rel=1e-14, abs=0)


@pytest.mark.parametrize("name", BOUNDS)
def test_only_a_lost_phase_is_nan(name):
    sizes = [5e-324, 1e-300, 1e-30, 0.5, 7.3, 50.5, 1e4, 1e17, 1e30, 1e150, 1e251, 1.79e308]
    v, x = (each.ravel() for each in np.meshgrid([0, *sizes, *np.negative(sizes)], sizes))
    with np.errstate(over="ignore"):
        is_lost = (x > abs(v)) & (abs(v) * (v / x) * np.sign(v) > 1e27) & (name in ("jv", "yv"))
    tensors = [opforge.asarray(each).requires_grad_() for each in (v, x)]
    y = getattr(special, name)(*tensors)
    for found in (y.detach(), *opforge.autograd.grad(y, tensors, opforge.ones_like(y))):
        np.testing.assert_array_equal(np.isnan(found.numpy()), is_lost)


@pytest.mark.parametrize("name", BOUNDS)
@pytest.mark.parametrize("orders", [(1, 0), (2, 0), (3, 0), (1, 1), (2, 2), (0, 2), (0, 5)])
def test_derivatives_in_both_arguments(name, orders):
    points = [(0, 0.7), (1, 1e-3), (-2, 2.5), (3, 9), (2 + 1e-9, 0.3), (-1.5, 4), (0.3, 1e-20)]
    points += [(0.4, 13), (-7.7, 3), (60.5, 58), (-60.5, 75), (2.2, 1e6 if "e" in name else 300)]
    kind = list(BOUNDS).index(name)
    for point in points:
        with mpmath.workprec(60):
            true = float(bessel_orders.derivative(*map(mpmath.mpf, point), *orders, kind))
        assert derivative(name, point, orders) == pytest.approx(true, rel=1e-12, abs=0), point


@pytest.mark.parametrize("x", [1e-5, 0.5, 6, 40])
def test_order_derivatives_at_0(x):
    """DLMF 10.15.4 and 10.38.4."""
    y0, j0, k0 = (call(name, float(x)) for name in ("y0", "j0", "k0"))
    found = [derivative(name, (0, x), (1, 0)) for name in ("jv", "yv", "iv", "kv")]
    np.testing.assert_allclose(found, [np.pi / 2 * y0, -np.pi / 2 * j0, -k0, 0], rtol=2e-14)


@pytest.mark.parametrize(
    ("name", "xs"),
    [("iv", [1.1, 8, 19, 33]), ("ive", [1.1, 19, 33]), ("yv", [1e-200, 1e-16, 1e-4, 0.9])],
)
@pytest.mark.parametrize("n", [0, 1])
def test_odd_order_derivatives_keep_their_digits_near_the_order_0(name, xs, n):
    kind = list(BOUNDS).index(name)
    for point in itertools.product([1e-12, -1e-9, 4e-4, -0.0099, 0.011, 0.048], xs):
        with mpmath.workprec(60):
            true = float(bessel_orders.derivative(*map(mpmath.mpf, point), 1, n, kind))
        assert derivative(name, point, (1, n)) == pytest.approx(true, rel=1e-13, abs=0), point


def test_the_mixed_derivative_of_yv_at_the_order_0():
    assert derivative("yv", (0, 1e-8), (1, 1)) == pytest.approx(np.pi / 4e8, rel=1e-14, abs=0)


@pytest.mark.parametrize("name", ["i0e", "i1e", "k0e", "k1e"])
def test_scaled_functions_level_off(name):
    assert [derivative(name, [np.inf], [n]) for n in range(3)] == [0, 0, 0]


@pytest.mark.parametrize("name", FIXED)
def test_higher_derivatives_of_orders_0_and_1(name):
    kind = list(BOUNDS).index(f"{name[0]}v{name[2:]}")
    points = [1e-9, 0.9, 3, 17, 1e9 if "e" in name else 200]
    points += [-2.2] if name[0] in "ji" else []
    for x, n in itertools.product(points, range(1, 5)):
        with mpmath.workprec(60):
            true = float(bessel_orders.derivative(int(name[1]), mpmath.mpf(x), 0, n, kind))
        assert derivative(name, [x], [n]) == pytest.approx(true, rel=1e-12, abs=0), (x, n)


@pytest.mark.parametrize(
    ("name", "order", "expected"),
    [
        ("j0", (), [1, 0, -1 / 2, 0, 3 / 8, 0]),
        ("j1", (), [0, 1 / 2, 0, -3 / 8, 0, 5 / 16]),
        ("i0", (), [1, 0, 1 / 2, 0, 3 / 8, 0]),
        ("i1", (), [0, 1 / 2, 0, 3 / 8, 0, 5 / 16]),
        ("i1e", (), [0, 1 / 2]),
        ("jv", (-2,), [0, 0, 1 / 4, 0, -1 / 4]),
        ("iv", (3,), [0, 0, 0, 1 / 8]),
        ("jv", (1.5,), [0, 0, np.inf, -np.inf]),
        ("kv", (0.5,), [np.inf, -np.inf, np.inf]),
    ],
)
def test_derivatives_at_0(name, order, expected):
    found = [derivative(name, (*order, 0), (0,) * len(order) + (n,)) for n in range(len(expected))]
    assert found == expected


def test_a_negative_x_has_a_gradient_in_x_alone():
    assert derivative("jv", (3, -2), (0, 1)) == pytest.approx(0.15941915440403465, rel=1e-14)
    assert np.isnan(derivative("jv", (3, -2), (1, 0)))


@pytest.mark.peers
@pytest.mark.parametrize("name", [*FIXED, *BOUNDS])
def test_special_values_are_scipys(name):
    import scipy.special

    x = np.array([-np.inf, -2, -0.0, 0, 1, np.inf, np.nan])
    v = np.array([0, 1, 2, 0.3, 0.5, -0.3, -0.5, -0.7, -1, -1.3, -1.5, -2, -2.5, np.inf, -np.inf])
    arrays = (x,) if name in FIXED else (v[:, None], x)
    found, expected = call(name, *arrays), getattr(scipy.special, name)(*arrays)
    np.testing.assert_allclose(found, expected, rtol=1e-13)
    np.testing.assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))
