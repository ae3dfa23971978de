"""cdist and pdist on each side of the sizes at which they change method."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opforge as of


def distances_and_slopes(x1, x2, p):
    """The slopes are each distance's along the first point."""
    gaps = x1.astype(np.longdouble)[..., None, :] - x2[..., None, :, :]
    sizes = np.abs(gaps)
    if p == 2:
        lengths = np.hypot.reduce(gaps, -1)
        return lengths, gaps / np.where(lengths == 0, 1, lengths)[..., None]
    if p == 1:
        return sizes.sum(-1), np.sign(gaps)
    is_peak = sizes == sizes.max(-1, keepdims=True)
    return sizes.max(-1), np.sign(gaps) * is_peak / is_peak.sum(-1, keepdims=True)


def points(shape, dtype):
    """On a grid, so that gaps are exact and some tie. The first is repeated."""
    x = np.random.default_rng(shape).integers(-40, 40, shape).astype(dtype) / 8
    x[..., 1, :] = x[..., 0, :]
    return x


def check(found, leaves, lengths, gradients_for):
    eps = np.finfo(found.dtype).eps
    assert_allclose(found.detach(), lengths, 4 * eps)
    weights = np.random.default_rng(0).normal(size=found.shape).astype(found.dtype)
    gradients = of.autograd.grad(found, leaves, of.asarray(weights))
    for gradient, expected in zip(gradients, gradients_for(weights), strict=True):
        assert_allclose(gradient, expected, 0, 200 * eps * np.abs(expected).max())


SIZES = [(3, 8, 3), (4, 7, 3), (4, 8, 1), (5, 70, 3), (9, 33, 64), (9, 33, 65), (150, 200, 40)]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize(("n", "m", "d"), SIZES)
def test_cdist(n, m, d, p, dtype):
    batch = (2,) if n < 100 else ()
    for power in (0, -0.7, 0.7) if p == 2 else (0,):  # where squares leave the range
        scale = 2.0 ** int(power * np.finfo(dtype).maxexp)
        x1, x2 = points((*batch, n, d), dtype) * scale, points((m, d), dtype) * scale
        x2[-1] = x1.reshape(-1, d)[0]
        lengths, slopes = distances_and_slopes(x1, x2, p)

        def gradients_for(weights, slopes=slopes):
            pulls = weights[..., None] * slopes
            return pulls.sum(-2), -pulls.reshape(-1, m, d).sum(0)

        leaves = [of.asarray(x, requires_grad=True) for x in (x1, x2)]
        check(of.cdist(*leaves, p), leaves, lengths, gradients_for)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(2, 3), (2, 9, 3), (170, 33), (2, 129, 95), (257, 40)])
def test_pdist(shape, dtype):
    x = points(shape, dtype)[..., ::-1, :]
    x[..., 0, 0] += 1
    lengths, slopes = distances_and_slopes(x, x, 2)
    above = (..., *np.triu_indices(shape[-2], 1))

    def gradients_for(weights):
        square = np.zeros_like(lengths)
        square[above] = weights
        return [((square + square.mT)[..., None] * slopes).sum(-2)]

    leaf = of.asarray(x, requires_grad=True)
    check(of.pdist(leaf), [leaf], lengths[above], gradients_for)
