"""The ops that are arithmetic on indices give NumPy's values, to the bit."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opforge as of


def assert_same(found, expected):
    assert_array_equal(found.numpy(), expected, strict=True)


@pytest.mark.parametrize("endpoint", [True, False])
@pytest.mark.parametrize("num", [0, 1, 2, 37])
@pytest.mark.parametrize("ends", [(0.1, 0.7), (3, -1e9), (0, 5e-324), (1e-300, 1e300)])
def test_linspace(ends, num, endpoint, device):
    found = of.linspace(*ends, num, endpoint=endpoint, device=device)
    assert found.device == device
    assert_same(found, np.linspace(*ends, num, endpoint))


@pytest.mark.parametrize(
    ("arguments", "dtype"),
    [
        ((2**60 + 1, 2**60 + 9, 3), "int64"),
        ((-(2**63), 2**63 - 1, 2**63 + 5), "int64"),
        ((2**64 - 1, 2**64 - 4, -1), "uint64"),
        ((-128, 128, 51), "int8"),
    ],
)
def test_integer_ranges_are_exact(arguments, dtype, device):
    found = of.arange(*arguments, dtype=dtype, device=device)
    assert_same(found, np.array(range(*arguments), dtype))


def test_a_float_range_is_rounded_once(device):
    found = of.arange(0.1, 900, 0.3, dtype="float32", device=device)
    assert_same(found, (np.arange(found.size) * 0.3 + 0.1).astype(np.float32))


@pytest.mark.parametrize("arguments", [(2**63, 2**63 + 2), (-(2**63) - 1, -(2**63) + 1)])
def test_a_range_that_does_not_fit_is_refused(arguments):
    with pytest.raises(OverflowError):
        of.arange(*arguments)


@pytest.mark.parametrize("k", [-(10**30), -2, -1, 0, 2, 3, 10**30])
def test_eye(k):
    assert_same(of.eye(2, 3, k, "int8"), np.eye(2, 3, max(-9, min(k, 9)), np.int8))


@pytest.mark.parametrize("n", [1, 6, 7])
def test_frequencies(n):
    assert_same(of.fft.fftfreq(n, 0.3), np.fft.ifftshift(np.arange(n) - n // 2) / (n * 0.3))
    assert_same(of.fft.rfftfreq(n, 0.3), np.arange(n // 2 + 1) / (n * 0.3))


X = np.arange(60).reshape(3, 4, 5) + 2**60


@pytest.mark.parametrize(
    ("shift", "axis"), [(7, None), (-9, 1), (4, 1), ((1, 1, 2), (0, 2, -3)), (2, (1, 2))]
)
def test_roll(shift, axis):
    assert_same(of.roll(X, shift, axis), np.roll(X, shift, axis))


@pytest.mark.parametrize("repeats", [0, 1, 2, 17])
@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_repeat(repeats, axis):
    x = of.asarray(X)
    found = of.repeat(x, repeats, axis)
    assert_same(found, np.repeat(X, repeats, axis))
    assert not np.shares_memory(found.numpy(), x.numpy())


@pytest.mark.parametrize("shape", [(0, 2**40), (2**40, 0)])
def test_an_empty_eye_may_have_a_long_side(shape, device):
    assert of.eye(*shape, device=device).shape == shape


def test_an_eye_that_is_too_large_allocates_nothing():
    with pytest.raises(ValueError, match=r"eye: .* too large"):
        of.eye(2**40)


@pytest.mark.parametrize(("axis", "shape"), [(None, (0,)), (0, (0, 3))])
def test_nothing_may_be_repeated_any_number_of_times(axis, shape, device):
    assert of.repeat(of.zeros((0, 3), device=device), 2**62, axis).shape == shape


@pytest.mark.parametrize("times", [2, 3, 8, 9])
@pytest.mark.parametrize("shape", [(17,), (700,), (3, 40), (40, 3)])
def test_short_runs_of_repeats_from_any_layout(shape, times):
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    for view in (x, x[::-1], x.T, x[..., 1:]):
        assert_same(of.repeat(view, times), np.repeat(view, times))
        assert_same(of.asarray(view)[..., None] + np.arange(times), view[..., None] + range(times))
