"""Inputs at which a function's terms cancel, or its phase is huge, against mpmath."""

import mpmath
import numpy as np
import pytest

import opforge as of
from opforge_testing.references import scalars

COUNT = 60


def nudged(values, random):
    """As they are, and moved by every amount from the last bit to the first."""
    return np.concatenate([values, values * (1 + np.exp2(random.uniform(-53, 0, values.shape)))])


def plane(random, low=-2, high=2):
    return np.exp(random.uniform(low, high, COUNT) + 2j * np.pi * random.random(COUNT))


def complements(random):
    p = np.concatenate([random.random(COUNT), np.exp(-random.uniform(0, 80, COUNT))])
    return np.tile(np.log(p), 2), nudged(np.log1p(-p), random)


def complex_complements(random):
    p = plane(random, -6, 6)
    return np.tile(np.log(p), 2), nudged(np.log(1 - p), random)


def opposites(random):
    z = plane(random, -2, 6)
    return np.tile(z, 2), nudged(z + 1j * np.pi, random)


def poles(random):
    return [nudged(1j * np.pi * (2 * random.integers(0, 99, COUNT) + 1), random) + 1e-9]


def powers(random):
    sizes = np.exp(random.uniform(0, 80, COUNT))
    bases = [plane(random), plane(random, 0, 0), 1 + plane(random) / sizes, abs(plane(random))]
    exponents = [4 * plane(random), np.sqrt(np.sqrt(sizes)), sizes, 1j * sizes]
    return np.concatenate(bases), np.concatenate(exponents)


def zeros_of(function, scale):
    """The zeros are where |erfc| is 1 or 2, near the diagonal."""

    def draw(random):
        offset = 1 if function is mpmath.erf else 2
        found = []
        for n in (1, 2, 3, 7, 40, 900):
            z = np.sqrt(2j * np.pi * n)
            for _ in range(9):
                z = np.sqrt(2j * np.pi * n - np.log(offset * np.sqrt(np.pi) * z))
            found.append(complex(scale * mpmath.findroot(function, (z, z + 1e-4), verify=False)))
        assert all(abs(function(mpmath.mpc(z / scale))) < 1e-9 for z in found)
        diagonal = np.exp(random.uniform(0, 80, COUNT)) * (1 + 1j)
        return [np.concatenate([nudged(np.tile(found, 5), random), diagonal, plane(random)])]

    return draw


def two_less_erfc(z):
    return 2 - mpmath.erfc(z)


CASES = {
    "log p and log(1 - p)": ("logaddexp", complements),
    "complex log p and log(1 - p)": ("logaddexp", complex_complements),
    "opposite terms": ("logaddexp", opposites),
    "poles of softplus": ("softplus", poles),
    "large powers": ("pow", powers),
    "large imaginary powers": ("exp2", lambda random: [1j * abs(plane(random, 0, 80)) + 0.3]),
    "zeros of erf": ("erf", zeros_of(mpmath.erf, 1)),
    "zeros of erfc": ("erfc", zeros_of(two_less_erfc, -1)),
    "zeros of gelu": ("gelu", zeros_of(two_less_erfc, 2**0.5)),
}


@pytest.mark.parametrize("real", [np.float32, np.float64])
@pytest.mark.parametrize("case", CASES)
def test_the_bound_holds(case, real, device):
    (name, draw), info = CASES[case], np.finfo(real)
    columns = draw(np.random.default_rng(0))
    is_complex = np.iscomplexobj(columns[0])
    columns = [
        column.astype(np.result_type(real, 1j) if is_complex else real) for column in columns
    ]
    found = getattr(of, name)(*(of.asarray(column, device=device) for column in columns))
    reference, checked = getattr(scalars, {"pow": "power"}.get(name, name)), 0
    with mpmath.workprec(400):
        for actual, *row in zip(found.tolist(), *(c.tolist() for c in columns), strict=True):
            exact = reference(*map(mpmath.mpmathify, row))
            if abs(exact) < float(info.max):
                ulp = float(np.spacing(real(abs(exact))))
                assert abs(actual - exact) <= (4 if is_complex else 2) * ulp, row
                checked += 1
    assert checked > 0.75 * len(columns[0])
