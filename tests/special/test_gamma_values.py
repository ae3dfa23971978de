"""Dense sweeps and hard points of the gamma family and the incomplete functions, against Arb."""

import itertools
import math

import flint
import numpy as np
import pytest
from flint import acb, arb

import opforge
from opforge import special
from opforge_testing.references.special import gamma, incomplete

COUNT = 100
DIGAMMA_ZEROS = 1.4616321449683623, -0.5040830082644554


class Draws:
    def __init__(self):
        self.random = np.random.default_rng(5)

    def even(self, low, high):
        return self.random.uniform(low, high, COUNT)

    def decades(self, low, high):
        return 10 ** self.even(low, high)

    def signed(self, low, high):
        return self.decades(low, high) * self.random.choice((-1, 1), COUNT)

    def among(self, *points):
        return self.random.choice(points, COUNT)


def call(name, *arrays):
    return getattr(special, name)(*map(opforge.asarray, arrays)).numpy()


def assert_within(bound, name, *arrays, envelope=lambda *point: 0):
    """Poles are left to the generated tests. A result beyond the range must be infinite."""
    arrays = [np.array(each) for each in np.broadcast_arrays(*arrays)]
    found, reference = call(name, *arrays), getattr(gamma, name, None) or getattr(incomplete, name)
    largest, judged = float(np.finfo(found.dtype).max), 0
    for value, *point in zip(found.tolist(), *(each.tolist() for each in arrays), strict=True):
        with flint.ctx.workprec(110):
            truth = reference(*(acb(x) if isinstance(x, complex) else arb(x) for x in point))
            if not truth.is_finite():
                continue
            judged += 1
            if abs(truth) > largest:
                assert value == (math.inf if truth > 0 else -math.inf), point
                continue
            size = min(max(float(abs(truth)), float(envelope(*point))), largest / 2)
            error = float(abs(truth - value) / float(np.spacing(found.real.dtype.type(size))))
        assert error <= bound, (point, value, error)
    assert judged > 0.7 * len(found)


def no_envelope(x):
    return 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "bound"), [("gamma", 2), ("rgamma", 2), ("gammaln", 4), ("digamma", 4)]
)
def test_the_real_line(name, bound, dtype):
    draw, info = Draws(), np.finfo(dtype)
    low, high = np.log10([float(info.smallest_subnormal), float(info.max) / 2])
    top = 172 if dtype is np.float64 else 36
    regions = [
        *(draw.even(-3, 3), draw.even(-12, 12), draw.even(-top - 14, top + 9)),
        *(draw.decades(low, high), -draw.decades(low, 6), draw.signed(low, low + 20)),
        draw.among(1, 2, *DIGAMMA_ZEROS) + draw.signed(-15, 0),
        np.rint(draw.even(-30, 0)) + draw.signed(np.log10(info.eps) + 1, 0),
    ]
    envelope = getattr(gamma, f"{name}_envelope", no_envelope)
    assert_within(bound, name, np.concatenate(regions).astype(dtype), envelope=envelope)


def test_factorials_are_exact():
    assert call("gamma", np.arange(1, 24)).tolist() == list(map(math.factorial, range(23)))


@pytest.mark.parametrize(
    ("name", "bound"), [("gamma", 12), ("rgamma", 12), ("loggamma", 32), ("digamma", 8)]
)
def test_the_complex_plane(name, bound):
    draw = Draws()
    regions = [
        draw.even(-3, 3) + 1j * draw.even(-1, 1),
        draw.even(-70, 70) + 1j * draw.even(-70, 70),
        draw.even(-20, 20) + 1j * draw.signed(-300, 0),
        draw.among(0, 1, 2, -3, *DIGAMMA_ZEROS) + draw.signed(-12, 0) + 1j * draw.signed(-12, 0),
    ]
    envelope = gamma.digamma_envelope if name == "digamma" else no_envelope
    assert_within(bound, name, np.concatenate(regions), envelope=envelope)


def test_zeta_and_polygamma():
    draw = Draws()
    assert_within(4, "zeta", 1 + draw.decades(-7, 3), draw.decades(-1, 2))
    assert_within(4, "zeta", 1 + draw.decades(-7, 0), draw.decades(-300, 300))
    assert_within(4, "zeta", 1.00003, 1e-18 * draw.even(1, 2))  # tiny terms with a large sum
    whole = np.rint(draw.even(2, 12))
    assert_within(4, "zeta", whole, draw.even(-30, 30), envelope=gamma.zeta_envelope)
    assert_within(4, "polygamma", np.rint(draw.even(0, 7)), draw.decades(-2, 3))
    assert_within(4, "polygamma", whole, -draw.decades(-2, 12), envelope=gamma.polygamma_envelope)
    assert_within(4, "polygamma", np.rint(draw.even(170, 300)), draw.even(60, 120))


@pytest.mark.parametrize("name", ["beta", "betaln"])
def test_beta(name):
    draw, envelope = Draws(), lambda a, b: name == "betaln"
    assert_within(2, name, draw.decades(-2, 2), draw.decades(-2, 2), envelope=envelope)
    assert_within(2, name, draw.decades(-3, 1), draw.decades(0, 20), envelope=envelope)
    assert_within(2, name, draw.decades(-320, 308), draw.decades(-320, 308), envelope=envelope)
    assert_within(4, name, draw.even(-20, 20), draw.even(-20, 20), envelope=envelope)
    assert_within(4, name, -draw.decades(-20, 12), draw.signed(-20, 12), envelope=envelope)


def test_betaln_keeps_its_digits_beside_its_zero():
    b = 1 + Draws().signed(-15, -1)
    np.testing.assert_allclose(call("betaln", 1.0, b), -np.log(b), 1e-15)


@pytest.mark.parametrize("name", ["gammainc", "gammaincc"])
def test_incomplete_gamma(name):
    draw = Draws()
    assert_within(12, name, draw.even(0, 3), draw.even(0, 3))
    assert_within(12, name, draw.decades(-20, 1), draw.decades(-20, 1.5))
    assert_within(12, name, draw.decades(-1, 3), draw.decades(0, 2.8))
    a = draw.decades(1, 3.5)
    assert_within(12, name, a, abs(a + np.sqrt(a) * draw.signed(-2, 1.4)))
    a = draw.among(30, 30.5, 47.3, 300)  # the uniform expansion, and both sides of its ends
    assert_within(12, name, a, a * draw.among(0.31, 1, 2.3) * (1 + draw.signed(-17, -0.5)))


def test_incomplete_beta():
    draw = Draws()
    assert_within(16, "betainc", draw.even(0, 30), draw.even(0, 30), draw.even(0, 1))
    assert_within(16, "betainc", draw.decades(-20, 1), draw.decades(-20, 1), draw.even(0, 1))
    a, b = draw.decades(-4, 1.5), draw.decades(1, 14)
    x = draw.decades(-2, 1.5) / (b + 30)
    assert_within(16, "betainc", a, b, x)
    assert_within(16, "betainc", b, a, 1 - x)
    a, b = draw.decades(1, 3.3), draw.decades(1, 8)
    mean = a / (a + b)
    x = abs(mean + np.sqrt(mean * (1 - mean) / (a + b)) * draw.signed(-2, 1.2)).clip(0, 1)
    assert_within(16, "betainc", a, b, x)


def tail_by_quadrature(log_density, x, width):
    rule = (arb.legendre_p_root(80, k, weight=True) for k in range(80))
    total = sum(weight * log_density(x + (1 + node) / 2 * width).exp() for node, weight in rule)
    return float(total * abs(width) / 2)


@pytest.mark.parametrize(
    ("a", "sigmas"), list(itertools.product([1e7, 1e12, 1e24], [-30, -3.01, -0.5, 1, 3.01, 5, 12]))
)
def test_vast_shapes(a, sigmas):
    x, b = a + sigmas * math.sqrt(a), 10 * a
    spread = math.sqrt(10 / 1331 / a)
    z = 1 / 11 + sigmas * spread
    side = math.copysign(min(12, 60 / abs(sigmas)), sigmas)
    with flint.ctx.workprec(200):
        p, q = arb(a), arb(b)
        log_gamma, log_beta = p.lgamma(), p.lgamma() + q.lgamma() - (p + q).lgamma()
        tail = tail_by_quadrature(
            lambda t: (p - 1) * t.log() - t - log_gamma, arb(x), arb(side * math.sqrt(a))
        )
        z = 1 - (1 - z)  # so that 1 - z is exact
        share = tail_by_quadrature(
            lambda t: (p - 1) * t.log() + (q - 1) * (1 - t).log() - log_beta,
            arb(z),
            arb(side * spread),
        )
    assert call("gammainc" if sigmas < 0 else "gammaincc", a, x) == pytest.approx(tail, 2e-15, 0)
    found = call("betainc", a, b, z) if sigmas < 0 else call("betainc", b, a, 1 - z)
    assert found == pytest.approx(share, 2e-15, 0)


def test_the_ends_of_the_range():
    assert call("gammainc", 1e308, 1e308) == pytest.approx(0.5, 1e-15)
    assert call("betainc", 1e308, 1e308, 0.5) == pytest.approx(0.5, 1e-15)
    assert call("betainc", 255.6, 6e307, 0.03) == 1
    assert call("gammaincc", 1e40, np.nextafter(1e40, np.inf)) == 0
    assert call("betaln", 1e308, 1e308) == pytest.approx(-math.log(4) * 1e308, 1e-15)
    assert call("zeta", 2001, -0.5) == 0
    assert call("polygamma", 381, -0.337) == np.inf


@pytest.mark.peers
@pytest.mark.parametrize(
    ("name", "count"),
    [
        *((name, 1) for name in ("gamma", "rgamma", "gammaln", "loggamma", "digamma")),
        *((name, 2) for name in ("zeta", "polygamma", "beta", "betaln", "gammainc", "gammaincc")),
        ("betainc", 3),
    ],
)
def test_special_values_are_scipys(name, count):
    import scipy.special

    values = [0.0, -0.0, 0.5, 1, 2.5, 3, -0.5, -1, -1.5, -2, -3, np.inf, -np.inf, np.nan]
    points = np.array(list(itertools.product(values, repeat=count)))
    if name in ("zeta", "polygamma"):  # SciPy's values for an infinite order follow no rule.
        points = points[points[:, 0] != np.inf]
    with np.errstate(all="ignore"):
        expected = getattr(scipy.special, name)(*points.T)
    found = call(name, *points.T)
    np.testing.assert_allclose(found, expected, 1e-13, 1e-15)
    zeros = (expected == 0) & (found == 0)
    np.testing.assert_array_equal(np.signbit(found[zeros]), np.signbit(expected[zeros]))
