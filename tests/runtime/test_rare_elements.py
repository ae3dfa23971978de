"""An element that needs a slow path gets the same bits wherever it lies, and disturbs no other."""

import numpy as np
import pytest

import opforge as of

LENGTH = 512 + 64 + 5  # a block, some vectors and a tail


def mixed(dtype, rare, share):
    random = np.random.default_rng(0)
    x = random.uniform(0.1, 3, LENGTH)
    return np.where(random.random(LENGTH) < share, x * rare, x).astype(dtype)


def check(op, *operands):
    tensors = [of.asarray(x.copy()) for x in operands]
    alone = np.concatenate([op(*(x[i : i + 1] for x in tensors)).numpy() for i in range(LENGTH)])
    np.testing.assert_array_equal(op(*tensors).numpy(), alone)
    np.testing.assert_array_equal(op(*tensors, out=tensors[0]).numpy(), alone)
    return alone


@pytest.mark.parametrize("share", [0.02, 1])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
class TestRareElements:
    @pytest.mark.parametrize("name", ["sin", "cos", "tan"])
    def test_huge_angles(self, name, dtype, share):
        x = mixed(dtype, -1e30, share)
        expected = getattr(np, name)(x.astype(np.longdouble))
        result = check(getattr(of, name), x)
        np.testing.assert_allclose(result, expected, rtol=2 * np.finfo(dtype).eps)

    def test_huge_phases(self, dtype, share):
        z = 0.5 + 1j * mixed(dtype, 1e30, share)
        expected = np.exp(z.astype(np.clongdouble))
        np.testing.assert_allclose(check(of.exp, z), expected, rtol=4 * np.finfo(dtype).eps)

    def test_powers_out_of_range(self, dtype, share):
        x, y = mixed(dtype, 1, 0), mixed(dtype, -1e30, share)
        with np.errstate(all="ignore"):
            expected = x**y
        np.testing.assert_allclose(check(of.pow, x, y), expected, rtol=4 * np.finfo(dtype).eps)
