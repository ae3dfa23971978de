"""Batch, group and RMS norm."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from beside_torch import assert_like_torch, normal
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge import nn
from opforge.autograd import grad
from opforge_core._catalogue import BUILTIN_PACK, builtin_names
from opforge_testing import forms_of
from opforge_testing.description import described
from opforge_testing.oracles.holding import constant_results

F = nn.functional
SHAPES = [(5, 4), (3, 70), (2, 4, 3), (3, 20, 2, 5), (2, 4, 12, 11), (4, 18, 1, 1), (2, 4, 3, 1, 2)]


@pytest.mark.peers
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_functions_against_torch(shape, device):
    x, (w, b, mean, root) = normal(*shape), normal(4, shape[1])

    def evaluating(f, x, w, b):
        statistics = [w.detach() * 0 + v.detach() for v in (b, 1 + w * w)]
        return f.batch_norm(x, *statistics, w, b, eps=0.1)

    for function, *arrays in [
        (lambda f, x, w, b: f.batch_norm(x, None, None, w, b, True), x, w, b),
        (lambda f, x: f.batch_norm(x, None, None, training=True, eps=0.5), x),
        (evaluating, x, w, b),
        (lambda f, x, w, b: f.group_norm(x, 2, w, b), x, mean, root),
        (lambda f, x: f.group_norm(x, 1, eps=0.5), x),
        (lambda f, x, w: f.rms_norm(x, shape[1:], w), x, normal(*shape[1:])),
        (lambda f, x: f.rms_norm(x, shape[-1:], eps=0.5), x),
    ]:
        assert_like_torch(function, *arrays, device=device)


@pytest.mark.peers
@pytest.mark.parametrize(
    ("name", "arguments", "options", "shape"),
    [
        ("BatchNorm1d", (4,), {}, (5, 4)),
        ("BatchNorm1d", (4,), {"momentum": None, "bias": False}, (2, 4, 3)),
        ("BatchNorm2d", (4,), {"momentum": 0.5, "affine": False, "eps": 0.1}, (1, 4, 3, 2)),
        ("BatchNorm3d", (2,), {"track_running_stats": False}, (2, 2, 3, 1, 2)),
        ("GroupNorm", (2, 4), {}, (2, 4, 3)),
        ("GroupNorm", (4, 4), {"affine": False}, (2, 4, 3)),
        ("RMSNorm", ((4, 3),), {}, (2, 4, 3)),
        ("RMSNorm", (3,), {"elementwise_affine": False, "eps": 0.1}, (2, 3)),
    ],
)
def test_layers_against_torch(name, arguments, options, shape):
    import torch

    ours = getattr(nn, name)(*arguments, **options)
    theirs = getattr(torch.nn, name)(*arguments, **options, dtype=torch.float64)
    assert repr(ours) == repr(theirs)
    for step, is_training in enumerate([True, True, False, True, False, None]):
        for layer in (ours, theirs):
            layer.reset_parameters() if is_training is None else layer.train(is_training)
        x = (normal(*shape) + step) * (1 + step)
        assert_allclose(ours(of.asarray(x)).detach(), theirs(torch.tensor(x)).detach(), 1e-9, 1e-12)
        state = theirs.state_dict()
        assert list(ours.state_dict()) == list(state)
        for key, value in ours.state_dict().items():
            assert_allclose(np.asarray(value), state[key].numpy(), 1e-12, strict=True)


def by_channels(x):
    return F.batch_norm(x, None, None, training=True, eps=1e-70)


NORMS = {
    "batch": (by_channels, (0, 2), True),
    "group": (lambda x: F.group_norm(x, 1, eps=1e-70), (1, 2), True),
    "rms": (lambda x: F.rms_norm(x, x.shape[-1:], eps=1e-70), 2, False),
}


@pytest.mark.parametrize(("centre", "size"), [(1e6, 1), (0, 1e-25), (0, 5e37), (-3e38, 1e33)])
@pytest.mark.parametrize("length", [5, 300])
@pytest.mark.parametrize("name", NORMS)
def test_far_from_the_usual_scale(name, length, centre, size, device):
    function, axes, is_centred = NORMS[name]
    narrow = (centre + size * normal(2, 20, length)).astype(np.float32)
    upstream, wide = normal(2, 20, length)[::-1].astype(np.float32), narrow.astype(float)

    def mean(values):
        return values.mean(axes, keepdims=True)

    wide -= mean(wide) * is_centred
    spread = np.sqrt(mean(wide**2))
    unit, x = wide / spread, of.asarray(narrow, device=device, requires_grad=True)
    assert_allclose((result := function(x)).tolist(), unit, 0, 2e-6)
    slope = upstream - mean(upstream) * is_centred - unit * mean(upstream * unit)
    (found,) = grad(result, x, of.asarray(upstream, device=device))
    assert_allclose(found.tolist() * spread, slope, 0, 5e-6)


@pytest.mark.parametrize("value", [0, 0.1, 3e38])
def test_a_constant_channel_gives_the_bias(value):
    layer = nn.BatchNorm2d(2, momentum=1.0, dtype="float32")
    assert not np.any(layer(of.full((3, 2, 5, 7), value, "float32")).tolist())
    assert_array_equal(layer.running_mean, np.float32([value] * 2))
    assert layer.running_var.tolist() == [0, 0]


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(("affine", "length"), [(True, 5), (False, 5), (True, 130)])
def test_half_precision_input_with_float32_statistics(half, affine, length):
    x = of.asarray((400 * normal(3, 4, length) + 100).astype(half), requires_grad=True)
    batch, wide = (nn.BatchNorm1d(4, affine=affine, dtype="float32") for _ in range(2))
    others = nn.GroupNorm(2, 4, dtype="float32"), nn.RMSNorm(length, dtype="float32")
    for is_training in (True, False):
        for layer, twin in [(batch, wide), *zip(others, others, strict=True)]:
            result = layer.train(is_training)(x)
            expected = twin.train(is_training)(x.astype("float32")).astype(half)
            assert result.dtype == grad(result.sum(), x)[0].dtype == half
            assert result.tolist() == expected.tolist()
    assert_array_equal(batch.running_var, wide.running_var, strict=True)


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("length", [5, 130])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, w, b: F.batch_norm(x, None, None, w, b, True),
        lambda x, w, b: F.batch_norm(x, b.detach(), abs(w.detach()), w, b),
        lambda x, w, b: F.group_norm(x, 2, w, b),
    ],
)
def test_half_precision_is_rounded_once(function, length, half, device):
    arrays = [each.astype(half) for each in (9 * normal(3, 4, length), *normal(2, 4))]
    found = []
    for dtype in (half, np.float32):
        leaves = [of.asarray(each, dtype, device=device).requires_grad_() for each in arrays]
        result = function(*leaves)
        found.append([result, *grad(result, leaves, leaves[0].detach()[::-1])])
    for narrow, wide in zip(*found, strict=True):
        assert (narrow.dtype, narrow.tolist()) == (half, wide.astype(half).tolist())


def test_only_the_statistics_of_a_batch_are_spared_a_true_gradient():
    forms = (form for n in builtin_names() for form in forms_of(described(f"{BUILTIN_PACK}.{n}")))
    spared = {form.name: places for form in forms if (places := constant_results(form))}
    assert spared == {"_channel_norm": [1, 2]}


@pytest.mark.parametrize("is_training", [True, False])
def test_batch_norm_keeps_only_its_input_and_may_be_overwritten(is_training):
    layer = nn.BatchNorm2d(64).train(is_training)
    x = of.asarray(normal(4, 64, 16, 16), requires_grad=True)
    expected = grad((layer(x) + 1).relu().sum(), x)[0]
    tracemalloc.start()
    result = layer(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.1 * 8 * x.size and result.strides == x.strides
    result += 1
    layer.train()(x)  # which moves the statistics
    assert_array_equal(grad(result.relu_().sum(), x)[0], expected)


def test_a_bad_running_variance_leaves_the_mean_as_it_was():
    x, mean = of.asarray(normal(3, 4)), of.zeros(4)
    for bad in (of.ones(4, "int64"), of.broadcast_to(mean[:1], (4,)), of.ones(4, device="numpy")):
        with pytest.raises((TypeError, ValueError), match="'running_var'"):
            F.batch_norm(x, mean, bad, training=True)
    assert mean.tolist() == [0] * 4


def test_channels_last_stays_so():
    x = of.asarray(normal(2, 3, 5, 20).transpose(0, 3, 1, 2))
    result = by_channels(x)
    assert result.strides == x.strides
    assert_array_equal(result, by_channels(of.asarray(np.ascontiguousarray(x))))


def test_empty_and_meta_inputs():
    layer, x = nn.BatchNorm2d(4), of.zeros((0, 4, 3, 3))
    for each in (layer, nn.GroupNorm(2, 4), nn.RMSNorm(3)):
        assert (result := each(x)).shape == x.shape
        assert not np.any(grad(result.sum(), each.weight)[0].tolist())
    assert layer.running_var.tolist() == [1] * 4
    meta = of.empty((2, 4, 3, 3), device="meta")
    assert nn.BatchNorm2d(4, device="meta")(meta).shape == meta.shape


def test_a_state_may_lack_the_count_of_batches_only_if_it_is_old():
    layer = nn.Sequential(nn.BatchNorm1d(2))
    layer(of.asarray(normal(3, 2)))
    state = layer.state_dict()
    del state["0.num_batches_tracked"]
    layer.load_state_dict(dict(state))
    assert layer[0].num_batches_tracked.item() == 1
    with pytest.raises(RuntimeError, match=r"Missing.*num_batches_tracked"):
        layer.load_state_dict(state)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "more than 1 value per channel", lambda x: nn.BatchNorm1d(4)(x[:1, :, 0])),
        (ValueError, r"expected 4D input \(got 3D input\)", lambda x: nn.BatchNorm2d(4)(x)),
        (ValueError, r"'weight' has shape \(1,\)", lambda x: nn.BatchNorm1d(1)(x)),
        (ValueError, "needed unless training", lambda x: F.batch_norm(x, None, None)),
        (ValueError, "or neither", lambda x: F.batch_norm(x, of.ones(4), None, training=True)),
        (ValueError, "eps must be positive", lambda x: nn.BatchNorm1d(4, eps=0)(x)),
        (RuntimeError, "'running_mean'", lambda x: F.batch_norm(x, *nn.LayerNorm(4).parameters())),
        (TypeError, "must be floating", lambda x: F.group_norm(x.astype("int32"), 2)),
        (ValueError, "4 channels don't make 3", lambda x: F.group_norm(x, 3)),
        (ValueError, "must be divisible", lambda x: nn.GroupNorm(3, 4)),
        (ValueError, "does not end in", lambda x: F.rms_norm(x, (4,))),
    ],
)
def test_errors(error, message, call):
    with pytest.raises(error, match=message):
        call(of.ones((2, 4, 3)))
