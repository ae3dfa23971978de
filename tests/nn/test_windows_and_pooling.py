"""Padding, patches and pooling, against PyTorch."""

import inspect
import itertools
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opforge as of
from opforge import nn
from opforge.nn import functional

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


def orders(library, function, values):
    """The results, and the first two gradients of a weighted sum of their squares."""
    x = library.asarray(values.copy(), requires_grad=True)
    results = function(library, x)
    results = results if isinstance(results, tuple) else (results,)
    y = results[0]
    weights = library.asarray(np.cos(np.arange(np.prod(y.shape))).reshape(y.shape))
    (plain,) = library.autograd.grad(y, x, weights, retain_graph=True)
    (first,) = library.autograd.grad(y * y, x, weights, create_graph=True)
    (second,) = library.autograd.grad(first, x, library.asarray(np.sin(np.nan_to_num(values))))
    return [each.detach().numpy() for each in (*results, plain, first, second)]


def agrees(torch, function, values, count=None):
    """False if both refuse. `count` leaves out the later gradients."""
    try:
        function(torch, torch.asarray(values))
    except RuntimeError:
        with pytest.raises(ValueError):
            function(of, of.asarray(values))
        return False
    found, expected = (orders(each, function, values)[:count] for each in (of, torch))
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, 1e-12, 1e-12, strict=True)
    return True


def call(name, *arguments, **keywords):
    return lambda library, x: getattr(library.nn.functional, name)(x, *arguments, **keywords)


def tied(draw, rank, longest=8):
    """With or without a batch. Many elements are equal."""
    shape = [2] * draw.choice([1, 2]) + [draw.randint(3, longest) for _ in range(rank)]
    return np.random.default_rng(draw.getrandbits(32)).integers(-2, 3, shape) / 2


def some(draw, rank, low, high):
    return tuple(draw.randint(low, high) for _ in range(rank))


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_max_pool(torch, rank):
    draw, taken = random.Random(rank), 0
    for _ in range(60):
        window = some(draw, rank, 1, 4), some(draw, rank, 1, 3), some(draw, rank, 0, 1)
        pool = call(f"max_pool{rank}d", *window, some(draw, rank, 1, 2), draw.random() < 0.5, True)
        x = tied(draw, rank)
        taken += agrees(torch, pool, x)
        agrees(torch, pool, np.select([x == 1, x < 0.5], [np.nan, -np.inf], x), count=3)
        agrees(torch, pool, np.full_like(x, -np.inf), count=3)
    assert taken > 15


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_avg_pool(torch, rank):
    draw, taken = random.Random(rank), 0
    for _ in range(60):
        window = some(draw, rank, 1, 3), some(draw, rank, 1, 4), some(draw, rank, 0, 1)
        options = [draw.random() < 0.5, draw.random() < 0.5, draw.choice([None, None, 7, -2])]
        pool = call(f"avg_pool{rank}d", *window, *options[: 2 if rank == 1 else 3])
        taken += agrees(torch, pool, tied(draw, rank))
    assert taken > 15


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_adaptive_pools(torch, rank):
    draw = random.Random(rank)
    for number in range(30):
        size = [draw.choice([1, 2, 3, 5, 13, None if rank > 1 else 4]) for _ in range(rank)]
        size, x = size if number else 1, tied(draw, rank, 11)
        largest = call(f"adaptive_max_pool{rank}d", size, True)
        assert agrees(torch, call(f"adaptive_avg_pool{rank}d", size), x)
        assert agrees(torch, largest, x)
        assert agrees(torch, largest, np.select([x == 1, x < 0.5], [np.nan, -np.inf], x), count=3)


@pytest.mark.parametrize("size", [(8, 8), (5, 13), (40, 2), (41, 70), (2, 66)])
def test_large_windows(torch, size):
    x = np.round(np.sin(np.arange(2 * 41 * 70.0)), 1).reshape(2, 41, 70)
    for pool in (
        call("max_pool2d", size, 1, 1, return_indices=True),
        call("avg_pool2d", size, 3, 1),
        call("max_pool2d", size, return_indices=True),
        call("adaptive_max_pool2d", size[::-1], True),
        call("adaptive_avg_pool2d", (2, size[0])),
    ):
        assert agrees(torch, pool, x)


def test_many_short_rows_and_other_layouts(torch):
    x = np.round(np.sin(np.arange(3 * 50 * 6 * 7.0)), 1).reshape(3, 6, 7, 50)
    for pool in call("max_pool2d", 3, 2, 1, return_indices=True), call("avg_pool2d", 2):
        assert agrees(torch, lambda library, x, pool=pool: pool(library, x.permute(0, 3, 1, 2)), x)


def test_integers_keep_their_values():
    lowest = np.iinfo(np.int64).min
    found = of.max_pool(np.array([lowest, lowest, 2**62 + 1, 2**62]), 2, 1, 1)
    assert found.values.tolist() == [lowest, lowest, 2**62 + 1, 2**62 + 1, 2**62]
    assert found.indices.tolist() == [0, 0, 2, 2, 3]


def test_max_pool_saves_only_its_indices():
    x, saved = of.ones((2, 3, 8, 8)).requires_grad_(), []
    with of.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        functional.max_pool2d(x, 3, 2, 1)
    assert [(each.size, each.dtype) for each in saved] == [(2 * 3 * 4 * 4, of.int64)]


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_pad(torch, mode):
    x, value = np.sin(np.arange(40.0)).reshape(1, 2, 4, 5), 1.5 if mode == "constant" else None
    widths = itertools.product([-2, 0, 3, 6], [-1, 0, 2], [-1, 1, 4], [0, 3])
    assert sum(agrees(torch, call("pad", each, mode, value), x) for each in widths) > 25


def test_unfold_and_fold(torch):
    draw, taken = random.Random(0), 0
    for _ in range(40):
        window = [some(draw, 2, *ends) for ends in [(1, 3), (1, 3), (0, 2), (1, 3)]]
        x = tied(draw, 2)
        if agrees(torch, call("unfold", *window), x):
            columns = functional.unfold(of.asarray(x), *window).numpy() + 1
            taken += agrees(torch, call("fold", x.shape[-2:], *window), columns)
    assert taken > 20


@pytest.mark.parametrize("arguments", [(0, 2, 1), (-1, 3, 2), (1, 4, 5)])
def test_the_method_unfold(torch, arguments):
    assert agrees(torch, lambda _, x: x.unfold(*arguments), np.sin(np.arange(24.0)).reshape(3, 8))
    assert of.asarray(2).unfold(0, 1, 1).tolist() == torch.asarray(2).unfold(0, 1, 1).tolist()


LAYERS = [
    ("MaxPool", (3, 2, 1, 1, True, True)),
    ("MaxPool", (2,)),
    ("AvgPool", (3, 2, 1, True, False)),
    ("AvgPool", (2,)),
    ("AdaptiveMaxPool", (3, True)),
    ("AdaptiveAvgPool", (3,)),
    ("ConstantPad", (1, 0.5)),
    *((f"{name}Pad", (2,)) for name in ("Zero", "Reflection", "Replication", "Circular")),
]


@pytest.mark.parametrize(
    ("name", "arguments", "shape"),
    [
        *((f"{n}{rank}d", given, (2, *[4] * rank)) for n, given in LAYERS for rank in (1, 2, 3)),
        ("AvgPool2d", (2, None, 0, False, True, 3), (2, 4, 4)),
        ("Unfold", (2, 2, 1, (1, 2)), (2, 4, 4)),
        ("Fold", ((3, 4), 2, 1, (0, 1), (1, 2)), (8, 6)),
    ],
)
def test_layers(torch, name, arguments, shape):
    ours, theirs = (getattr(each, name) for each in (nn, torch.nn))
    assert repr(ours(*arguments)) == repr(theirs(*arguments))
    parameters = (inspect.signature(each).parameters.values() for each in (ours, theirs))
    first, second = ([(p.name, p.default) for p in each] for each in parameters)
    assert first == second
    x = np.sin(np.arange(np.prod(shape))).reshape(shape)
    assert agrees(torch, lambda library, x: getattr(library.nn, name)(*arguments)(x), x)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (call("max_pool1d", 2), "max_pool1d: the input needs 3 axes, or 2"),
        (call("max_pool2d", (2, 2, 2)), "kernel_size must have one value or 2"),
        (call("max_pool2d", 2, (1, 1, 1)), "max_pool: stride must have one value"),
        (call("max_pool2d", 0), "kernel_size must be at least 1"),
        (call("max_pool2d", 5), "spans 5 elements, but a padded axis has 4"),
        (call("max_pool2d", 2, 1, 1, 5), "nothing but padding"),
        (call("avg_pool2d", 3, 1, 2), "at most half"),
        (call("avg_pool2d", 2, divisor_override=0), "divisor_override"),
        (call("adaptive_avg_pool2d", -1), "output_size must be at least 1"),
        (call("pad", (1, 1, 1)), "pairs of widths"),
        (call("pad", (-3, -2)), "crop more than"),
        (call("pad", (1, 1), "edge"), "must be one of"),
        (call("pad", (1, 1), "reflect", 1.0), "a value is for"),
        (lambda _, x: functional.fold(x[0], 4, 2), "has 9 patches"),
        (lambda _, x: functional.fold(x[0], 4, 3), "a multiple of the kernel's 9"),
        (lambda _, x: functional.avg_pool2d(x[..., :0], 2, 1, 1), "empty along an axis"),
    ],
)
def test_mistakes(function, words):
    with pytest.raises(ValueError, match=words):
        function(of, of.ones((1, 2, 4, 4)))


def test_the_pytorch_face_shares_only_windows_that_do_not_overlap(torch):
    from opforge_ops.torch import sliding_window_view

    x = torch.zeros(7)
    sliding_window_view(x, 2)[0] = 5
    sliding_window_view(x, 2, step=4, dilation=2)[1] = 1
    assert x.tolist() == [0, 0, 0, 0, 1, 0, 1]
