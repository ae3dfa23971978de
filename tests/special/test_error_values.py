"""Dense sweeps of the ops in ops/special/error.yaml and other.yaml, against Arb."""

import flint
import numpy as np
import pytest
from flint import acb, arb

import opforge
from opforge import special
from opforge_testing.oracles.truth import ulps
from opforge_testing.references import scalars
from opforge_testing.references.special import error, other

COUNT = 150
EXPI_ZERO = 0.3725074107813666


class Draws:
    def __init__(self, dtype):
        self.random = np.random.default_rng(18)
        info = np.finfo(dtype)
        self.eps, self.ends = float(info.eps), (float(info.smallest_subnormal), float(info.max))

    def even(self, low, high):
        return self.random.uniform(low, high, COUNT)

    def sizes(self, low=0, high=np.inf):
        return np.exp(self.even(*np.log(np.clip((low, high), *self.ends)))).clip(*self.ends)

    def signed(self, low=0, high=np.inf):
        return self.sizes(low, high) * self.random.choice((-1, 1), COUNT)

    def line(self, low, high):
        return [self.even(low, high), self.even(-4, 4), self.signed()]

    def probabilities(self):
        ends = self.sizes(0, 1), self.sizes(1e-3, 0.1), 1 - self.sizes(self.eps, 1)
        return [self.even(0, 1), 0.5 + self.signed(self.eps, 0.4), *ends]

    def parameters(self):
        return [*self.probabilities(), -self.sizes(), -self.sizes(0.01, 100)]

    def plane(self):
        diagonal = self.sizes(10)[:20]
        return [
            self.even(-1.5, 1.5) + 1j * self.even(-1.5, 1.5),
            self.even(-7, 7) + 1j * self.even(-7, 7),
            self.even(-60, 60) + 1j * self.signed(1e-30, 60),
            self.signed(1e-30, 1) + 1j * self.even(-8, 8),
            (self.signed() + 1j * self.signed())[:20],
            diagonal * (1 - 1j),
        ]


def errors(function, reference, *arrays, envelope=0, part=None):
    """In ulps of the result's size, or of one part."""
    found = function(*map(opforge.asarray, arrays)).numpy()
    points = zip(*(array.tolist() for array in arrays), strict=True)
    balls = {float: arb, complex: acb, int: int}
    with flint.ctx.workprec(80):
        truths = [acb(reference(*(balls[type(x)](x) for x in point))) for point in points]
        expected = np.array(list(map(complex, truths)))
        gaps = np.array([complex(t - acb(y)) for t, y in zip(truths, found.tolist(), strict=True)])
    with np.errstate(all="ignore"):
        rounded = expected.astype(np.result_type(found, 1j))
        for half in np.real, np.imag:
            half(gaps)[np.isinf(half(found)) & (half(found) == half(rounded))] = 0
        gaps, expected = (part(gaps), part(expected)) if part else (gaps, expected)
        return abs(gaps) / ulps(np.maximum(abs(expected), envelope), found.real.dtype)


def reference_of(name):
    return getattr(error, name, None) or getattr(other, name)


REAL = {
    "erfcx": (4, lambda d: d.line(-27, 30)),
    "dawsn": (3, lambda d: d.line(0, 9)),
    "wofz": (4, lambda d: d.line(0, 28)),
    "erfinv": (3, Draws.probabilities),
    "erfcinv": (3, lambda d: [2 * p for p in d.probabilities()]),
    "ndtri": (3, Draws.probabilities),
    "ndtr": (2, lambda d: d.line(-39, 9)),
    "log_ndtr": (4, lambda d: [*d.line(-60, 39), -d.sizes(10, 1e9)]),
    "expit": (2, lambda d: d.line(-750, 40)),
    "log_expit": (2, lambda d: d.line(-40, 750)),
    "logit": (3, Draws.probabilities),
    "entr": (2, lambda d: [*d.probabilities(), d.sizes()]),
    "exp1": (4, lambda d: [d.even(0, 2), d.sizes(1, 745), d.sizes(0, 1)]),
    "expi": (
        4,
        lambda d: [
            *(d.even(*ends) for ends in ((-4, 4), (4, 40), (80, 95), (700, 717))),
            d.signed(0, 745),
            EXPI_ZERO + d.signed(d.eps / 9, 0.3),
        ],
    ),
    "ellipk": (3, Draws.parameters),
    "ellipe": (3, Draws.parameters),
    "lambertw": (4, lambda d: [*d.line(-0.4, 120), -np.exp(-1) + d.signed(d.eps / 9, 0.3)]),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", REAL)
def test_real_function(name, dtype):
    bound, draw = REAL[name]
    x = np.concatenate(draw(Draws(dtype))).astype(dtype)
    for part in (np.real, np.imag) if name == "wofz" else (None,):
        assert errors(getattr(special, name), reference_of(name), x, part=part).max() <= bound


def gaussian_size(z):
    with np.errstate(over="ignore", invalid="ignore"):
        return np.nan_to_num(np.exp((abs(z.imag) - abs(z.real)) * (abs(z.imag) + abs(z.real))))


@pytest.mark.parametrize(
    ("name", "bound", "envelope"),
    [
        ("wofz", 8, lambda z: np.where(z.imag < 0, gaussian_size(z), 0)),
        ("erfcx", 8, lambda z: np.where(z.real < 0, gaussian_size(1j * z), 0)),
        ("dawsn", 8, lambda z: np.where(abs(z) > 1, gaussian_size(z), 0)),
        ("exp1", 32, lambda z: 0),
    ],
)
def test_complex_function(name, bound, envelope):
    z = np.concatenate(Draws("float64").plane())
    found = errors(getattr(special, name), reference_of(name), z, envelope=envelope(z))
    assert found.max() <= bound


def test_each_part_of_wofz_above_the_real_axis():
    draws = Draws("float64")
    x = np.concatenate([draws.even(-8, 8), draws.even(-45, 45), draws.signed(1e-30, 1)])
    z = x + 1j * np.concatenate([draws.sizes(1e-20, 1), draws.sizes(0, 1), draws.even(0, 2)])
    assert errors(special.wofz, error.wofz, z, part=np.real).max() <= 8
    assert errors(special.wofz, error.wofz, z, part=np.imag).max() <= 64


@pytest.mark.parametrize("k", [0, -1, 1, 2, -300, 10**7, 2**62])
def test_lambertw_on_each_branch(k):
    draws = Draws("float64")
    beside = draws.sizes(1e-16, 1) * np.exp(1j * draws.even(-4, 4)) - np.exp(-1)
    z = np.concatenate([*draws.plane(), beside, draws.even(-0.4, 0), -draws.sizes(0, 1)])
    assert errors(special.lambertw, other.lambertw, z, np.full(z.shape, k)).max() <= 4


@pytest.mark.parametrize("k", [0, -1])
def test_lambertw_keeps_a_slight_imaginary_part(k):
    draws = Draws("float64")
    z = draws.even(-0.36, 0) + 1j * draws.sizes(1e-200, 1e-3)
    found = errors(special.lambertw, other.lambertw, z, np.full(z.shape, k), part=np.imag)
    assert found.max() <= 32


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_voigt_profile(dtype):
    d, zeros = Draws(dtype), np.zeros(COUNT)
    regions = [
        (d.even(-10, 10), d.even(0, 2), d.even(0, 2)),
        (d.even(-45, 45), d.even(0.7, 2), d.sizes(0, 1)),
        (d.even(-45, 45), d.even(0.7, 2), zeros),
        (d.even(-3, 3), d.sizes(1e-9, 1), d.sizes(1e-9, 2)),
        (d.signed(), zeros, d.sizes()),
        (d.signed(), d.sizes(), d.sizes()),
    ]
    arguments = np.concatenate(regions, axis=1).astype(dtype)
    found = errors(special.voigt_profile, error.voigt_profile, *arguments)
    assert found.max() <= (12 if dtype == "float64" else 0.501)


def test_voigt_profile_where_only_the_density_is_in_range():
    arguments = np.array([(5e-299, 1e-300, 0), (1e-9, 1e-12, 5e-324), (3e-308, 1e-308, 1e-320)]).T
    assert errors(special.voigt_profile, error.voigt_profile, *arguments).max() <= 12


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_rel_entr(dtype):
    d = Draws(dtype)
    x = np.concatenate([d.sizes(), d.sizes(1e-30, 1e30)])
    y = np.concatenate([d.sizes(), x[COUNT:] * (1 + d.signed(d.eps, 0.9))])
    assert errors(special.rel_entr, other.rel_entr, x.astype(dtype), y.astype(dtype)).max() <= 4


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["erf", "erfc", "gelu"])
def test_error_functions_far_along_the_diagonals(name, dtype):
    """There the size stays in range, and every digit of the phase counts."""
    d = Draws(dtype)
    x = np.concatenate([d.signed(10)[:30], d.signed(10, d.eps**-0.5)[:60]]).astype(dtype)
    z = (x + 1j * (x + d.even(-9, 9)[:90] / x)).astype(np.result_type(dtype, 1j))

    def reference(point):
        with flint.ctx.workprec(200 + 2 * np.finfo(dtype).maxexp):
            return getattr(scalars, name)(point)

    assert errors(getattr(opforge, name), reference, z).max() <= 4


@pytest.mark.parametrize("name", ["erfcx", "dawsn", "exp1", "lambertw"])
def test_a_zero_imaginary_part_picks_its_side_of_the_real_axis(name):
    x = np.array([-3, -0.2, 0.5, 1.5, 60])
    for side in 1.0, -1.0:
        on, beside = (x.astype(complex) for _ in range(2))
        on.imag, beside.imag = 0 * side, 1e-30 * side
        found, expected = (getattr(special, name)(opforge.asarray(z)).numpy() for z in (on, beside))
        np.testing.assert_allclose(found, expected, 1e-14)
