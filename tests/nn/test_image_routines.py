"""The C loops on images, on both sides of each length and layout at which they change."""

import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge.autograd import grad
from opforge.nn import functional as F
from opforge_core._catalogue import builtin_op

CHANNELS = [1, 2, 3, 4, 7, 16, 21, 133]


def channels_last(x):
    return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)


def layouts(x):
    return x, channels_last(x), channels_last(np.repeat(x, 2, -1))[..., ::2]


def whole_numbers(*shape, dtype="float32"):
    """Their sums are exact, and they often tie."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


def windows(x, size, step, padding, filler):
    padded = np.pad(x, [(0, 0), (0, 0), *((n, n) for n in padding)], constant_values=filler)
    found = sliding_window_view(padded, size, (2, 3))[:, :, ::step, ::step]
    return found.reshape(*found.shape[:4], -1)


def assert_adjoint(function, x):
    """Of a function that is linear near x."""
    leaf = of.asarray(x, requires_grad=True)
    result = function(leaf)
    probe = np.random.default_rng(0).normal(size=x.shape).astype(x.dtype)
    expected = np.asarray(function(of.asarray(probe)), "float64")
    for seed in layouts(whole_numbers(*result.shape, dtype=x.dtype))[:2]:
        (found,) = grad(result, leaf, of.asarray(seed), retain_graph=True)
        scale = np.abs(expected).sum() * 8 * np.finfo(x.dtype).eps
        assert_allclose(
            (np.asarray(found, "float64") * probe).sum(), (expected * seed).sum(), 0, scale
        )


WINDOWS = [
    ((5, 4), (2, 2), 2, (0, 0)),
    ((4, 43), (2, 2), 2, (0, 0)),
    ((4, 22), (3, 3), 1, (1, 1)),
    ((5, 59), (3, 2), 3, (1, 1)),
    ((12, 14), (9, 9), 1, (1, 0)),
    ((3, 150), (2, 70), 9, (0, 3)),
    ((5, 5), (5, 5), 1, (0, 0)),
]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize(("plane", "size", "step", "padding"), WINDOWS, ids=str)
def test_peaks(plane, size, step, padding, dtype):
    for channels in CHANNELS[:-1]:
        x = whole_numbers(2, channels, *plane, dtype=dtype)
        if dtype != "int64":
            x.flat[::37] = np.nan
        places = np.broadcast_to(np.arange(x[0, 0].size).reshape(plane), x.shape)
        seen = windows(x, size, step, padding, -9)
        last_nan = seen.shape[-1] - 1 - np.isnan(seen)[..., ::-1].argmax(-1)
        winner = np.where(np.isnan(seen).any(-1), last_nan, seen.argmax(-1))[..., None]
        expected = np.take_along_axis(windows(places, size, step, padding, 0), winner, -1)[..., 0]
        seed = whole_numbers(*expected.shape, dtype=dtype)
        slopes = np.zeros((2, channels, x[0, 0].size))
        np.add.at(slopes, (*np.indices(expected.shape)[:2], expected), seed)
        for each in layouts(x):
            leaf = of.asarray(each, requires_grad=dtype != "int64")
            values, indices = of.max_pool(leaf, size, step, padding)
            assert_array_equal(indices, expected)
            assert_array_equal(values.detach(), seen.max(-1))
            if leaf.requires_grad:
                assert_array_equal(grad(values, leaf, of.asarray(seed))[0], slopes.reshape(x.shape))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("plane", "size", "step", "padding"), WINDOWS, ids=str)
def test_means(plane, size, step, padding, dtype):
    for channels in CHANNELS:
        x = whole_numbers(2, channels, *plane, dtype=dtype)
        for each in layouts(x):
            found = of.avg_pool(of.asarray(each), size, step, padding)
            assert_array_equal(found, windows(x, size, step, padding, 0).mean(-1))
        assert_adjoint(lambda y: of.avg_pool(y, size, step, padding), x)


@pytest.mark.parametrize("channels", [1, 3, 5])
def test_a_long_window_is_summed_pairwise(channels):
    for x in layouts(np.full((1, channels, 2, 200_000), 0.1, "float32"))[:2]:
        assert_allclose(F.adaptive_avg_pool2d(of.asarray(x), (1, 2)), x.flat[0], 1e-6)


RESIZERS = [
    lambda x: F.interpolate(x, (9, 4)),
    lambda x: F.interpolate(x, (3, 17), mode="bilinear"),
    lambda x: F.interpolate(x, (8, 9), mode="bicubic"),
    lambda x: F.interpolate(x, (2, 3), mode="bilinear", antialias=True),
    lambda x: F.grid_sample(
        x, np.sin(np.arange(2400, dtype="f")).reshape(2, 20, 30, 2) * of.asarray(1.3, "float32")
    ),
]


@pytest.mark.parametrize("function", RESIZERS)
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 8, 9])
def test_resampling_agrees_with_the_kernels(function, channels):
    x = whole_numbers(2, channels, 5, 7)
    expected = function(of.asarray(x + 0j)).real  # which no routine takes
    for each in layouts(x):
        assert_allclose(function(of.asarray(each)), expected, 1e-5, 1e-5)
    assert_adjoint(function, x)


@pytest.mark.parametrize(
    "function", [*RESIZERS[:-1], lambda x: F.max_pool2d(x, 2), lambda x: F.avg_pool2d(x, 2)]
)
def test_a_result_lies_as_the_image_does(function):
    x = whole_numbers(2, 3, 5, 7)
    assert np.asarray(function(of.asarray(x))).flags.c_contiguous
    assert np.moveaxis(np.asarray(function(of.asarray(channels_last(x)))), 1, -1).flags.c_contiguous


@pytest.mark.parametrize("channels", [3, 9])
@pytest.mark.parametrize(
    "function",
    [
        RESIZERS[-1],
        lambda x: F.max_pool1d(x[:, :, 0], 2),
        lambda x: F.max_pool2d(x.mT, 2),
        lambda x: F.max_pool2d(x[0], 2, return_indices=True)[1],
        lambda x: F.adaptive_max_pool2d(x[0], 2),
        lambda x: F.avg_pool3d(x[:, :, None], (1, 2, 2)),
        lambda x: F.adaptive_avg_pool2d(x[0], 2),
        lambda x: F.interpolate(x[:, :, 0], 9, mode="linear"),
    ],
)
def test_any_other_result_can_be_viewed_flat(function, channels):
    x = whole_numbers(2, channels, 5, 7)
    found, expected = (function(of.asarray(each)) for each in (channels_last(x), x))
    assert_allclose(found.view(-1), expected.view(-1), 1e-6, 1e-6)


def test_a_point_one_pixel_outside_has_the_slope_towards_the_image():
    """As at every whole position, the slope is the one on its right."""
    image = of.asarray([[[[3.0, 5.0, 7.0], [11.0, 13.0, 17.0]]]])
    grid = of.asarray([[[[-2.0, -1.0], [0.0, -3.0]]]], requires_grad=True)
    samples = F.grid_sample(image, grid, align_corners=True)
    assert samples.tolist() == [[[[0, 0]]]]
    assert grad(samples.sum(), grid)[0].tolist() == [[[[3, 0], [0, 2.5]]]]


@pytest.mark.parametrize(
    "function", [*RESIZERS, lambda x: F.max_pool2d(x, 3, 2), lambda x: F.avg_pool2d(x, 3, 2)]
)
def test_threads_change_no_bits(function):
    before = of.get_num_threads()
    for x in layouts(np.random.default_rng(0).normal(size=(2, 61, 41, 43)))[:2]:
        found = []
        for threads in 1, 3:
            of.set_num_threads(threads)
            try:
                result = function(leaf := of.asarray(x, requires_grad=True))
                found.append((result.detach(), *grad(result, leaf, result.detach())))
            finally:
                of.set_num_threads(before)
        for one, several in zip(*found, strict=True):
            assert_array_equal(one, several)


def test_indices_are_checked():
    x = of.ones((1, 1, 2))
    for wrong in -1, 2:
        with pytest.raises(IndexError):
            builtin_op("_resampled")(x, of.asarray([[0, wrong]]), 2)
        with pytest.raises(IndexError):
            builtin_op("_unpooled")(x, of.asarray([[[0, wrong]]]), (1, 1, 2), 2)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("width", [3, 15, 16, 31, 32, 47, 48, 70])
def test_convolution_of_few_channels(width, dtype):
    for (channels, groups), outputs in itertools.product([(3, 1), (3, 3), (16, 16)], [1, 4, 5]):
        x = whole_numbers(2, channels, 49, width, dtype=dtype)
        weight = whole_numbers(groups * outputs, channels // groups, 3, 3, dtype=dtype)
        seed = whole_numbers(2, groups * outputs, 49, width, dtype=dtype)
        seen = windows(x, (3, 3), 1, (1, 1), 0).reshape(2, groups, -1, 49, width, 9)
        filters, seeds = (
            weight.reshape(groups, outputs, -1, 9),
            seed.reshape(2, groups, -1, 49, width),
        )
        image = channels_last(x) if outputs == 4 else x
        leaves = [of.asarray(each, requires_grad=True) for each in (image, weight)]
        result = F.conv2d(*leaves, padding=1, groups=groups)
        of_x, of_weight = grad(result, leaves, of.asarray(seed))
        expected = np.einsum("ngchwt,goct->ngohw", seen, filters).reshape(seed.shape)
        assert_array_equal(result.detach(), expected)
        slopes = np.einsum("ngchwt,ngohw->goct", seen, seeds)
        assert_array_equal(of_weight, slopes.reshape(weight.shape))
        assert (np.asarray(of_x) * x).sum(dtype=float) == (expected * seed).sum(dtype=float)
