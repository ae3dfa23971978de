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
          back: {<<: *op, args: [x], kernel: 'astype(x, "int64")', backward: none}
          scaled: {<<: *op, args: [x, n: int], kernel: x * n, backward: none}
          shifted: {<<: *op, args: [x, n: int], result: int64, kernel: 'n + astype(x, "int64")'}
          odd:
            <<: *op
            args: [x, n: int]
            kernel: x * ((n + astype(x, "int64")) % 2)
            backward: none
          times: {<<: *op, args: [x, n: int], backward: none, kernel: 'n * astype(x, "int64")'}
          hashed:
            <<: *op
            args: [x]
            kernel: astype(x, "int64") * 4611686018427387905 % 4
            backward: none
          counted:
            <<: *op
            args: [x, n: int]
            result: int64
            kernel: |
              total = n
              for i in range(3):
                  total = total + astype(x, "int64") + i
              return total + n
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
def test_an_integer_zero_has_no_sign(pack, device, dtype):
    found = pack.back(of.asarray([-0.0, -0.5, -1.5] * 11, dtype, device=device)).numpy()
    assert np.signbit(found).tolist() == [False, False, True] * 11


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_integer_is_rounded_once(pack, device, dtype):
    # By way of float64, one just past a tie of float32 would land on it.
    ties = [2**k + 2 ** (k - 24) + d for k in range(24, 63) for d in (-1, 0, 1)]
    drawn = np.random.default_rng(0).integers(0, 2**63, 2000) >> np.arange(2000) % 63
    n = np.concatenate([ties, drawn, [2**63 - 1]])
    n = np.concatenate([n, -n, [-(2**63)]])
    found = pack.scaled(of.ones(len(n), dtype, device), of.asarray(n, device=device))
    assert_array_equal(found.numpy(), n.astype(dtype), strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_int_argument_beside_a_converted_float_stays_an_integer(pack, device, dtype):
    x, n = of.asarray([5.5], dtype, device=device), of.asarray([2**60 + 2], device=device)
    assert pack.shifted(x, n).tolist() == [2**60 + 7]
    assert pack.counted(x, n).tolist() == [2**61 + 22]
    assert pack.odd(x, n).tolist() == [5.5]
    assert pack.times(x, 4 * n).tolist() == [20.0 * 2**60]
    assert pack.hashed(x).tolist() == [1]  # with no int argument in it, the product wraps
