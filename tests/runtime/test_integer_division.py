"""Integers are divided as floats where that is exact, so the edges of that range are tried."""

import numpy as np
import pytest

import opforge as of


def wrapped(numbers, dtype):
    return np.array([number % 2**64 for number in numbers], np.uint64).astype(dtype)


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"])
def test_against_python(dtype):
    powers = [0, 1, 2, 5, 6, 7, 8, 15, 16, 25, 31, 32, 49, 50, 51, 52, 53, 63]
    edges = [sign * 2**power + step for power in powers for sign in (1, -1) for step in (-1, 0, 1)]
    a, b = (grid.ravel() for grid in np.meshgrid(*[np.unique(wrapped(edges, dtype))] * 2))
    pairs = list(zip(a.tolist(), b.tolist(), strict=True))
    expected = {
        of.floor_divide: [x // y if y else 0 for x, y in pairs],
        of.remainder: [x % y if y else 0 for x, y in pairs],
        of.pow: [pow(x, abs(y), 2**64) if y >= 0 or abs(x) == 1 else 0 for x, y in pairs],
    }
    for op, numbers in expected.items():
        np.testing.assert_array_equal(op(a, b).numpy(), wrapped(numbers, dtype))
