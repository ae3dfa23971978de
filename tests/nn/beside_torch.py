"""A function's values and its first and second gradients, under opforge and under PyTorch."""

import numpy as np
from numpy.testing import assert_allclose

import opforge


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def derivatives(library, convert, function, arrays, order):
    leaves = [convert(array).requires_grad_() for array in arrays]
    found = [result := function(library.nn.functional, *leaves)]
    # The square gives even a linear function a second derivative.
    loss = (result**2 * convert(normal(*result.shape).astype(arrays[0].dtype))).sum()
    for higher in reversed(range(order)):
        slopes = library.autograd.grad(loss, leaves, create_graph=higher > 0, allow_unused=True)
        slopes = [
            0 * x if slope is None else slope for x, slope in zip(leaves, slopes, strict=True)
        ]
        found += slopes
        loss = sum((slope * convert(normal(*slope.shape))).sum() for slope in slopes)
    return [np.array(each.detach().tolist()).reshape(each.shape) for each in found]


def assert_like_torch(function, *arrays, orders=(1, 2), device="cpu", theirs=None):
    """`function` takes `nn.functional`, then the tensors. The first order alone is fused."""
    import torch

    def on_device(array):
        return opforge.asarray(array, device=device)

    for order in orders:
        expected = derivatives(torch, torch.tensor, theirs or function, arrays, order)
        found = derivatives(opforge, on_device, function, arrays, order)
        for each, other in zip(found, expected, strict=True):
            assert_allclose(each, other, 1e-8, 1e-10, strict=True)
