"""Interpolation, and sampling on a grid."""

import itertools

import numpy as np
import pytest
from beside_torch import assert_like_torch, normal
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge import nn
from opforge.autograd import grad

F = nn.functional
PADDINGS = ["zeros", "border", "reflection"]
SIZES = [
    {"size": 1},
    {"size": 5},
    {"size": 12},
    {"scale_factor": 1.7},
    {"scale_factor": 1.1},
    {"scale_factor": 0.45},
    {"scale_factor": 1.7, "recompute_scale_factor": True},
]


@pytest.mark.peers
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2, 3, 7), {"mode": "linear"}),
        ((2, 3, 7), {"mode": "linear", "align_corners": True}),
        ((2, 2, 5, 11), {"mode": "bilinear"}),
        ((1, 2, 11, 5), {"mode": "bilinear", "align_corners": True}),
        ((1, 2, 3, 7, 5), {"mode": "trilinear"}),
        ((3, 11, 3, 4, 5), {"mode": "trilinear"}),
        ((1, 2, 6, 11), {"mode": "bicubic"}),
        ((1, 2, 6, 11), {"mode": "bicubic", "align_corners": True}),
        ((1, 2, 19, 11), {"mode": "bilinear", "antialias": True}),
        ((1, 2, 19, 11), {"mode": "bicubic", "antialias": True}),
        ((1, 2, 19, 11), {"mode": "bicubic", "antialias": True, "align_corners": True}),
        ((1, 2, 19, 11), {"mode": "lanczos", "antialias": True}),
        ((1, 2, 6, 11), {"mode": "nearest"}),
        ((1, 2, 3, 7, 5), {"mode": "nearest-exact"}),
        ((1, 2, 6, 11), {"mode": "area"}),
    ],
    ids=str,
)
def test_interpolate_against_torch(shape, options, device):
    import torch

    for size in SIZES:

        def resized(f, x, size=size):
            return f.interpolate(x, **size, **options)

        def by_its_matrix(f, x, resized=resized):
            """Where a factor leaves a length as it was, PyTorch's backward isn't the adjoint."""
            basis = torch.eye(x[0, 0].numel(), dtype=x.dtype).reshape(-1, 1, *shape[2:])
            return torch.tensordot(x.flatten(2), resized(f, basis)[:, 0], 1)

        assert_like_torch(resized, normal(*shape), device=device, theirs=by_its_matrix)


@pytest.mark.peers
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8"])
@pytest.mark.parametrize("others", [(), (1,), (130,), (1, 1)], ids=str)
def test_nearest_picks_the_elements_that_torch_does(mode, dtype, others):
    import torch

    for length in (2, 5, 14, 26, 30, 62):
        x = np.broadcast_to(np.arange(length, dtype=dtype), (1, 1, *others, length)).copy()
        sizes = [{"size": (*others, count)} for count in (3, 21, 22, 41, 44, 46, 47, 82, 123)]
        sizes += [{"scale_factor": (1,) * len(others) + (f,)} for f in (0.6, 1.1, 1.2, 2.1, 3)]
        for size in sizes:
            expected = torch.nn.functional.interpolate(torch.tensor(x), mode=mode, **size).numpy()
            found = np.asarray(F.interpolate(of.asarray(x), mode=mode, **size))
            assert_array_equal(found, expected, f"{length} {size}", strict=True)


@pytest.mark.peers
@pytest.mark.parametrize("options", [{"size": (3, 4)}, {"scale_factor": 2, "mode": "bilinear"}])
def test_upsample_against_torch(options):
    import torch

    ours, theirs, x = nn.Upsample(**options), torch.nn.Upsample(**options), normal(1, 2, 3, 3)
    assert repr(ours) == repr(theirs)
    assert_allclose(ours(of.asarray(x)), theirs(torch.tensor(x)), 1e-12)


@pytest.mark.peers
@pytest.mark.parametrize("shape", [(2, 3, 4, 5), (1, 18, 1, 3), (2, 2, 3, 4, 2)], ids=str)
@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_grid_sample_against_torch(shape, mode, device):
    rank = len(shape) - 2
    grid = 1.5 * normal(shape[0], *(3, 7, 2)[:rank], rank)
    for padding, aligns in itertools.product(PADDINGS, [False, True]):

        def sampled(f, x, grid, settings=(mode, padding, aligns)):
            return f.grid_sample(x, grid, *settings)

        assert_like_torch(sampled, normal(*shape), grid, orders=[1], device=device)
        on_boundaries = np.round(4 * grid) / 4
        assert_like_torch(sampled, normal(*shape), on_boundaries, orders=[0], device=device)


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("padding", PADDINGS)
def test_second_derivatives_of_grid_sample(rank, padding):
    points = normal(1, 2, *[3] * rank), normal(1, *[2] * rank, rank)
    moves = [np.cos(7 * each) for each in points]

    def slopes(step):
        pairs = zip(points, moves, strict=True)
        leaves = [of.asarray(x + step * move, requires_grad=True) for x, move in pairs]
        loss = (F.grid_sample(*leaves, padding_mode=padding) ** 2).sum()
        return leaves, grad(loss, leaves, create_graph=not step)

    leaves, first = slopes(0)
    second = grad(first, leaves, list(map(of.asarray, moves)))
    for found, above, below in zip(second, slopes(1e-6)[1], slopes(-1e-6)[1], strict=True):
        assert_allclose(found, (above - below) / 2e-6, 1e-6, 1e-7)


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_wild_coordinates(rank, mode, device):
    x = of.asarray(np.broadcast_to([1.0, 2, 3], (1, 1, *[3] * rank)).copy(), device=device)
    grid = np.zeros((1, *[1] * (rank - 1), 6, rank))
    grid[..., 0] = [np.nan, np.inf, -np.inf, 2.0**100, -(2.0**40), 0]
    grid = of.asarray(grid, device=device, requires_grad=True)
    lost = 0 if mode == "nearest" else np.nan
    for padding, expected in [
        ("zeros", [lost, 0, 0, 0, 0, 2]),
        ("border", [lost, 3, 1, 3, 1, 2]),
        ("reflection", [lost, lost, lost, 1, 2, 2]),  # 2**100 + 1 rounds to a whole period
    ]:
        result = F.grid_sample(x.requires_grad_(), grid, mode, padding, True)
        assert_array_equal(np.ravel(result.tolist()), expected)
        assert grad(result.sum(), x)[0].sum().item() == sum(each > 0 for each in expected)


@pytest.mark.peers
@pytest.mark.parametrize("size", [(2, 3, 4, 5), (1, 1, 1, 3), (2, 1, 2, 3, 4)], ids=str)
@pytest.mark.parametrize("aligns", [False, True])
@pytest.mark.filterwarnings("ignore:Since version")
def test_affine_grid_against_torch(size, aligns):
    theta = normal(size[0], len(size) - 2, len(size) - 1)
    assert_like_torch(lambda f, theta: f.affine_grid(theta, size, aligns), theta)


GRID = normal(2, 3, 3, 2).astype(np.float16)
RESAMPLERS = [
    lambda x: F.interpolate(x, (7, 3)),
    lambda x: F.interpolate(x, (4, 5), mode="bilinear"),
    lambda x: F.interpolate(x, (7, 3), mode="bicubic"),
    lambda x: F.interpolate(x, (3, 8), mode="bilinear"),
    lambda x: F.grid_sample(x, of.asarray(GRID[: len(x)], device=x.device)),
    lambda x: F.grid_sample(x, of.asarray(GRID[: len(x)], device=x.device), "nearest"),
]


@pytest.mark.parametrize("function", RESAMPLERS)
def test_other_dtypes_layouts_and_devices(function):
    real, imag = of.asarray(normal(2, 2, 3, 4, 5))
    result = function(real)
    assert np.asarray(result).flags.c_contiguous and not np.shares_memory(result, real)
    assert_allclose(function(real + 1j * imag), result + 1j * function(imag), 1e-12, 1e-14)
    assert_array_equal(function(of.asarray(np.asfortranarray(real))), result)
    half = real.astype("float16")
    expected = function(half.astype("float32")).astype("float16")
    assert_array_equal(np.asarray(function(half)), np.asarray(expected), strict=True)
    assert function(real[:0]).shape == (0, *result.shape[1:])
    assert function(of.empty(real.shape, device="meta")).shape == result.shape


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "exactly one of", lambda x: F.interpolate(x)),
        (ValueError, "exactly one of", lambda x: F.interpolate(x, 2, 2.0)),
        (ValueError, "has 2 spatial", lambda x: F.interpolate(x, (2,))),
        (TypeError, "made of ints", lambda x: F.interpolate(x, 2.0)),
        (ValueError, "at least 1", lambda x: F.interpolate(x, scale_factor=0.1)),
        (ValueError, "must be positive", lambda x: F.interpolate(x, scale_factor=np.nan)),
        (ValueError, "align_corners can't", lambda x: F.interpolate(x, 2, align_corners=False)),
        (ValueError, "not meaningful", lambda x: F.interpolate(x, 2, recompute_scale_factor=True)),
        (ValueError, "antialias is for", lambda x: F.interpolate(x, 2, antialias=True)),
        (NotImplementedError, "needs 3D", lambda x: F.interpolate(x, 2, mode="linear")),
        (TypeError, "floating", lambda x: F.interpolate(x.astype("uint8"), 2, mode="bilinear")),
        (NotImplementedError, "bicubic", lambda x: F.grid_sample(x, x, "bicubic")),
        (ValueError, "padding_mode", lambda x: F.grid_sample(x, x, padding_mode="wrap")),
        (ValueError, r"shape \(1, H, W, 2\)", lambda x: F.grid_sample(x, x)),
        (ValueError, "no empty spatial", lambda x: F.grid_sample(x[..., :0], x[..., :2])),
        (ValueError, r"theta of shape \(2, 2, 3\)", lambda x: F.affine_grid(x[0], (2, 1, 4, 4))),
    ],
)
def test_errors(error, message, call):
    with pytest.raises(error, match=message):
        call(of.ones((1, 2, 3, 4)))
