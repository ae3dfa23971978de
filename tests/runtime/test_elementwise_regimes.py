"""Ops that change formula with their inputs keep their bounds on each side of every change."""

import mpmath
import numpy as np
import pytest

import opforge as of

WIDER = {"f": "d", "F": "D", "d": "g", "D": "G"}
EXPONENTS = [*range(-3, 6), 0.5, -0.5, 1.5, 2.25]
COUNT = 20_000

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture
def random():
    return np.random.default_rng(7)


def wider(x):
    code = WIDER[x.dtype.char]
    if np.finfo(code).nmant <= np.finfo(x.dtype).nmant:
        pytest.skip("long double is no wider than double on this platform")
    return x.astype(code)


def spread(random, code, share=1.0):
    """Over a share of the exponents. Half the complex numbers have parts of like size."""
    info = np.finfo(code)
    powers = random.uniform(info.minexp - info.nmant, info.maxexp - 1, (2, COUNT)) * share
    powers[1, ::2] = powers[0, ::2]
    parts = random.uniform(1, 2, powers.shape) * random.choice([-1, 1], powers.shape) * 2**powers
    return (parts[0] + 1j * parts[1] if code.isupper() else parts[0]).astype(code)


def worst_error(actual, exact):
    """In ulps of the magnitude. What overflows must be infinite."""
    actual = actual.numpy()
    info, is_finite = np.finfo(actual.dtype), np.isfinite(exact.astype(actual.dtype))
    assert np.isinf(actual[np.isfinite(exact) & (abs(exact) / 2 > info.max)]).all()
    ulp = np.exp2(np.floor(np.log2(np.maximum(abs(exact), info.tiny)))) * info.eps
    return (abs(actual - exact) / ulp)[is_finite].max()


def worst_error_of(op, reference, *arrays, bits=400):
    actual = op(*arrays).numpy()
    info, errors = np.finfo(actual.dtype), []
    with mpmath.workprec(bits):
        for found, *point in zip(actual.tolist(), *(a.tolist() for a in arrays), strict=True):
            exact = reference(*map(mpmath.mpmathify, point))
            ulp = 2.0 ** int(mpmath.floor(mpmath.log(max(abs(exact), float(info.tiny)), 2)))
            errors.append(float(abs(found - exact) / ulp / float(info.eps)))
    return np.max(errors)


def assert_same_bits(actual, expected):
    actual, expected = (np.asarray(x).view(np.asarray(x).real.dtype) for x in (actual, expected))
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("code", WIDER)
def test_the_usual_powers_keep_the_bound(random, code):
    for n in [*EXPONENTS, 15, -15, 16, 8, -7]:
        x = spread(random, code, min(1, 1.2 / max(abs(n), 1)))
        exact = wider(x) ** n if n == int(n) else np.sqrt(np.sqrt(wider(x))) ** int(4 * n)
        assert worst_error(of.pow(x, n), exact) <= (4 if code.isupper() else 1), n


@pytest.mark.parametrize("code", "fd")
@pytest.mark.parametrize("n", [3, 4, -2])
def test_a_power_keeps_the_bound_where_its_correction_underflows(random, code, n):
    x = (2 ** ((np.finfo(code).minexp + random.uniform(-4, 8, COUNT)) / n)).astype(code)
    assert worst_error(of.pow(x, n), wider(x) ** n) <= 1


@pytest.mark.parametrize("code", "fd")
def test_the_usual_powers_have_the_special_values_of_c(code):
    info = np.finfo(code)
    sizes = np.array([0, 1, np.inf, np.nan, info.max, info.smallest_subnormal], code)
    x = np.concatenate([sizes, -sizes])
    for n in EXPONENTS:
        expected, actual = np.float_power(x, n).astype(code), of.pow(x, n).numpy()
        is_special = ~np.isfinite(expected) | (expected == 0) | (abs(x) == 1)
        assert_same_bits(actual[is_special], expected[is_special])


@pytest.mark.parametrize("code", [*WIDER, "i", "b"])
def test_a_power_is_the_same_for_a_scalar_exponent_and_among_others(random, code):
    special = np.array([0, -0.0, 1, -1, np.inf, -np.inf, np.nan])
    if code in WIDER:
        x = np.concatenate([special, spread(random, code, 0.3)[:700]]).astype(code)
    else:
        x = random.integers(-100, 100, 707).astype(code)
    exponents = np.array([n for n in EXPONENTS if code in WIDER or n == int(n)], code)
    mixed = of.pow(np.repeat(x, exponents.size), np.tile(exponents, x.size)).numpy()
    for n, expected in zip(exponents, mixed.reshape(x.size, -1).T.copy(), strict=True):
        assert_same_bits(of.pow(x, n.item()).numpy(), expected)
        updated = of.asarray(x.copy())
        updated **= of.asarray(np.full(x.size, n))
        assert_same_bits(updated.numpy(), expected)


def test_a_whole_power_keeps_a_slight_part():
    z = np.array([1e30 + 1e-30j, 1e-30 + 1e30j, 2 + 1e-30j, 1 + 1j], "F")
    expected = [complex(np.inf, np.inf), complex(np.inf, -np.inf), 16 + 32e-30j, -4]
    assert_same_bits(of.pow(z, 4).numpy(), np.array(expected, "F"))


def test_a_large_power_on_the_unit_circle(random):
    z = np.exp(1j * random.uniform(-4, 4, COUNT)).astype("F")
    for n in (1e5, 1e6, 1.25e6, 1e5 + 1e-5j):
        w = np.complex64(n)
        assert worst_error(of.pow(z, np.asarray(w)), wider(z) ** complex(w)) <= 4


@pytest.mark.parametrize(("code", "largest"), [("F", 36), ("D", 300)])
def test_a_huge_power_has_the_right_direction(random, code, largest):
    sizes = 10 ** np.concatenate([random.uniform(4, 30, 300), random.uniform(4, largest, 40)])
    z, w = (np.exp(1j * random.uniform(-4, 4, sizes.size)) for _ in "zw")
    z, w = (z * random.uniform(0.2, 5, z.size)).astype(code), (w * sizes).astype(code)
    with mpmath.workprec(1200):
        pairs = zip(z.tolist(), w.tolist(), strict=True)
        logs = [exponent * mpmath.log(base) for base, exponent in pairs]
        signs = [
            complex(mpmath.sign(mpmath.cos(y.imag)), mpmath.sign(mpmath.sin(y.imag))) for y in logs
        ]
    overflows = np.array([y.real > 1000 for y in logs])
    parts = of.pow(z, w).numpy()[overflows].view(code.lower())
    assert parts.size > 200
    np.testing.assert_array_equal(parts, np.inf * np.array(signs)[overflows].view("d"))
    # With a base of 1 + iy the result stays finite.
    z, w = (1 + 1j * sizes**-0.5).astype(code), sizes.astype(code)
    assert worst_error_of(of.pow, lambda z, w: mpmath.exp(w * mpmath.log(z)), z, w, bits=2400) <= 4


@pytest.mark.parametrize("code", "FD")
def test_quotients_over_the_whole_range(random, code):
    x, y = spread(random, code), spread(random, code)
    assert worst_error(of.divide(x, y), wider(x) / wider(y)) <= 4
    assert worst_error(of.reciprocal(y), 1 / wider(y)) <= 4


@pytest.mark.parametrize("code", "FD")
def test_quotients_where_the_scaling_changes(random, code):
    info, limit = np.finfo(code), {"F": 50, "D": 480}[code]
    powers = random.choice([info.minexp, -limit, limit, info.maxexp - 2], (2, COUNT))
    sizes = 2 ** (powers + random.uniform(-2, 1.9, powers.shape))
    x, y = (sizes * np.exp(1j * random.uniform(-4, 4, powers.shape))).astype(code)
    assert worst_error(of.divide(x, y), wider(x) / wider(y)) <= 4
    assert worst_error(of.reciprocal(y), 1 / wider(y)) <= 4


@pytest.mark.parametrize("code", "fd")
def test_a_remainder_is_exact_for_any_quotient(random, code):
    x, y = spread(random, code), spread(random, code)
    x[:4], y[2:6] = [np.inf, np.nan, 1e30, np.inf], [0, 0, np.inf, np.nan]
    assert_same_bits(of.remainder(x, y).numpy(), np.remainder(x, y))
    assert_same_bits(of.fmod(x, y).numpy(), np.fmod(x, y))
    # A zero that is left of a huge quotient has the dividend's sign.
    x = np.array([-1, 1], code) * np.finfo(code).max
    assert_same_bits(of.fmod(x, 0.25).numpy(), 0 * x)


@pytest.mark.parametrize("code", "FD")
def test_exp2_of_a_phase_of_every_size(random, code):
    powers = np.arange(np.finfo(code).maxexp - 1)
    z = (1.5 + 1j * np.ldexp(random.uniform(-2, 2, powers.size), powers)).astype(code)
    assert worst_error_of(of.exp2, lambda z: mpmath.exp(z * mpmath.ln2), z, bits=1200) <= 4


def log_of_sum(a, b):
    top = max(a.real, b.real)
    return top + mpmath.log(mpmath.exp(a - top) + mpmath.exp(b - top))


@pytest.mark.parametrize("code", "fd")
@pytest.mark.parametrize("total", [0.95, 1 - 1e-6, 1 - 1e-14, 1])
def test_logaddexp_of_probabilities_that_sum_to_about_one(random, code, total):
    p = np.concatenate([random.uniform(0, 1, 600), np.exp(random.uniform(-80, 0, 200))])
    a, b = ((np.log(total) + each).astype(code) for each in (np.log(p), np.log1p(-p)))
    assert worst_error_of(of.logaddexp, log_of_sum, a, b) <= 2


@pytest.mark.parametrize("code", "FD")
@pytest.mark.parametrize("size", [0.01, 1, 3, 1e9])
def test_complex_logaddexp_with_and_without_extra_digits(random, code, size):
    a, b = (random.normal(0, size, (2, 500)) + 1j * random.normal(0, size, (2, 500))).astype(code)
    b.real[::2] = a.real[::2]
    assert worst_error_of(of.logaddexp, log_of_sum, a, b) <= 4
