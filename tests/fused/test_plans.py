"""Calls of an op with a signature share a plan only where nothing tells them apart."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opforge as of
from opforge.autograd import grad

pytestmark = pytest.mark.fused

SCALED = """
  scaled:
    doc: T
    signature: (n),(n)->(n)
    args: [x, weight]
    params: {factor: float = 1.0}
    dtypes: [float16, float32]
    kernel: x * weight * factor
    backward: auto
"""


@pytest.fixture(scope="module")
def scaled(build_entries):
    return build_entries("block_plans", [SCALED]).scaled


def test_equal_settings_may_differ_in_their_sign(scaled):
    x = of.ones(2, of.float32)
    for factor in (0.0, -0.0, 0.0):
        assert_array_equal(of.signbit(scaled(x, x, factor)), np.signbit(factor))


def test_gradients_follow_each_calls_own_arguments(scaled):
    for x_dtype, needs in [
        ("float32", (True, False)),
        ("float16", (True, False)),
        ("float32", (False, True)),
        ("float16", (True, True)),
    ] * 2:
        x = of.full((3, 2), 2, x_dtype).requires_grad_(needs[0])
        weight = of.full(2, 5, of.float32).requires_grad_(needs[1])
        wanted = [(t, slope) for t, slope in ((x, 5), (weight, 6)) if t.requires_grad]
        found = grad(scaled(x, weight).sum(), [t for t, _ in wanted])
        for gradient, (tensor, slope) in zip(found, wanted, strict=True):
            assert (gradient.dtype, gradient.shape) == (tensor.dtype, tensor.shape)
            assert_array_equal(gradient, slope)


def test_backward_outlives_the_cache(scaled):
    x = of.ones(2, of.float32).requires_grad_()
    total = sum(scaled(x, x, factor) for factor in range(600)).sum()
    assert_array_equal(grad(total, x)[0], 599 * 600)
