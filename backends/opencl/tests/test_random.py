"""A seed gives the bits that it gives on `cpu`. The CUDA plug-in's tests link to this file."""

import numpy as np
import pytest

import opforge as of
from opforge.autograd import grad


def assert_same_bits(draw, device):
    found = []
    for each in ("cpu", device):
        of.manual_seed(2**64 - 3)
        tensors = draw(each)
        assert {tensor.device for tensor in tensors} == {each}
        found.append([np.asarray(tensor.data.to_device("cpu")).tobytes() for tensor in tensors])
    assert found[0] == found[1]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64"])
def test_floats(device, dtype):
    def draw(on):
        return [function(3, 1001, dtype=dtype, device=on) for function in (of.rand, of.randn)]

    assert_same_bits(draw, device)


def test_integers(device):
    def draw(on):
        ranges = [(-3, 1000), (-(2**63), 2**62 + 1)]
        return [of.randperm(99, device=on), *(of.randint(*r, (999,), device=on) for r in ranges)]

    assert_same_bits(draw, device)


@pytest.mark.parametrize("shape", [(5, 7), (9000, 2)])
def test_dropout_and_its_gradient(device, shape):
    def draw(on):
        x = of.randn(shape, dtype=of.float32, device=on, requires_grad=True)
        y = of.nn.Dropout(0.3)(x.T)
        return [y, *grad(y, x, x.T.data), of.dropout(x, key=of.asarray([1, 2], device=on))]

    assert_same_bits(draw, device)
