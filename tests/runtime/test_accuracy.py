"""The transcendental ops at many more points than mpmath has time for, against long double."""

import functools

import numpy as np
import pytest

import opforge as of
from opforge_testing.inputs.samples import Sampler

NAMES = "exp sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh".split()
WIDER = {"f": "d", "F": "D", "d": "g", "D": "G"}


@functools.cache
def points(dtype):
    drawn = (Sampler(seed).whole_range([dtype], [None], ())[0] for seed in range(60))
    return np.concatenate(list(drawn))


@pytest.mark.parametrize("code", WIDER)
@pytest.mark.parametrize("name", NAMES)
def test_within_two_ulp_or_four_of_the_magnitude(name, code):
    dtype, info = np.dtype(code), np.finfo(code)
    if np.finfo(WIDER[code]).nmant <= info.nmant:
        pytest.skip("long double is no wider than double on this platform")
    x = points(dtype)
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(x.astype(WIDER[code]))
        ulp = np.exp2(np.floor(np.log2(np.maximum(abs(exact), info.tiny)))) * info.eps
        errors = (abs(getattr(of, name)(x).numpy() - exact) / ulp)[abs(exact) < info.max]
    assert errors.size > 10_000 and errors.max() <= (4 if dtype.kind == "c" else 2)
