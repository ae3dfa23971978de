"""SciPy's special values, for the ops in ops/special/error.yaml and other.yaml."""

import itertools

import numpy as np
import pytest

import opforge
from opforge import special

pytestmark = pytest.mark.peers

ENDS = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan]
VALUES = [*ENDS, 0.5, 2.0, -2.0, 3.0, 800.0, -800.0]


def both(name, *arrays):
    import scipy.special

    with np.errstate(all="ignore"):
        expected = getattr(scipy.special, name)(*arrays)
    found = getattr(special, name)(*map(opforge.asarray, arrays)).numpy()
    assert found.dtype == expected.dtype
    return found, expected


def assert_alike(found, expected, signed_zeros=True):
    for part in np.real, np.imag:
        np.testing.assert_allclose(part(found), part(expected), 1e-12)
        zeros = (part(expected) == 0) & signed_zeros
        np.testing.assert_array_equal(
            np.signbit(part(found))[zeros], np.signbit(part(expected))[zeros]
        )


@pytest.mark.parametrize(
    "name",
    [
        *("erfcx", "erfcinv", "ndtr", "ndtri", "log_ndtr", "wofz", "dawsn", "lambertw", "exp1"),
        *("erfinv", "expi", "ellipk", "ellipe", "expit", "logit", "log_expit", "entr"),
    ],
)
def test_real_argument(name):
    assert_alike(*both(name, np.array(VALUES)))


@pytest.mark.parametrize("name", ["xlogy", "xlog1py", "rel_entr"])
def test_two_arguments(name):
    assert_alike(*both(name, *np.array(list(itertools.product(VALUES, repeat=2))).T))


def test_voigt_profile():
    points = np.array(list(itertools.product([*ENDS, 2.5], repeat=3)))
    widths = points[:, 1:]
    x, sigma, gamma = points[~((widths < 0).any(axis=1) & np.isinf(widths).any(axis=1))].T
    assert_alike(*both("voigt_profile", x, sigma, gamma), signed_zeros=False)


def grid(values):
    return np.array([complex(a, b) for a in values for b in values])


@pytest.mark.parametrize("name", ["erfcx", "wofz", "dawsn", "exp1"])
def test_complex_argument(name):
    found, expected = both(name, grid([0.0, -0.0, 1.0, -1.0]))
    assert_alike(found, expected, signed_zeros=name != "exp1")
    # Where SciPy gives NaN at an infinity, a limit may still exist.
    found, expected = both(name, grid(ENDS))
    assert_alike(found[~np.isnan(expected)], expected[~np.isnan(expected)], signed_zeros=False)
    assert np.isnan(found[np.isnan(grid(ENDS))]).all()


@pytest.mark.parametrize("k", [0, 1, -1, 2])
def test_lambertw_on_its_cuts(k):
    z = np.append(grid([0.0, -0.0, 1.0, -1.0, -0.2]), [np.inf, -np.inf])
    assert_alike(*both("lambertw", z, np.full(z.shape, k)), signed_zeros=False)
