"""Between int64 and floats, a kernel converts as a cast of a tensor does."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opforge as of


@pytest.fixture(scope="module")
def pack(build_pack):
    return build_pack("""
        format: 1
        pack: conversions
        x-op: &op {doc: Test., dtypes: [float32, float64]}
        ops:
          whole: {<<: *op, args: [x], result: int64, kernel: 'astype(x, "int64")'}
          scaled: {<<: *op, args: [x, n: int], kernel: x * n, backward: none}
    """)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_float_is_truncated(pack, device, dtype):
    random = np.random.default_rng(0)
    edges = [0.5, 0.99, 1.5, 2**31, 2**31 + 0.5, 2**32 - 0.5, 2**52 - 0.5, 2**63 - 2**39]
    sizes = np.append(edges, 2 ** random.uniform(-2, 62.9, 3000))
    x = np.concatenate([sizes, -sizes, [-(2**63)]]).astype(dtype)
    assert_array_equal(pack.whole(of.asarray(x, device=device)).numpy(), x.astype(np.int64))
    beyond = of.asarray([np.nan, np.inf, -np.inf, 1e30] * 16, dtype, device=device)
    assert_array_equal(pack.whole(beyond).numpy(), 0)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_integer_is_rounded_once(pack, device, dtype):
    # By way of float64, one just past a tie of float32 would land on it.
    ties = [2**k + 2 ** (k - 24) + d for k in range(24, 63) for d in (-1, 0, 1)]
    drawn = np.random.default_rng(0).integers(0, 2**63, 2000) >> np.arange(2000) % 63
    n = np.concatenate([ties, drawn, [2**63 - 1]])
    n = np.concatenate([n, -n, [-(2**63)]])
    found = pack.scaled(of.ones(len(n), dtype, device), of.asarray(n, device=device))
    assert_array_equal(found.numpy(), n.astype(dtype), strict=True)
