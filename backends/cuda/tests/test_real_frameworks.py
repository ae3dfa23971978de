"""PyTorch and CuPy on a GPU. These are collected only where there is one, and need both."""

import cupy
import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

import opforge as of
import opforge_ops
from opforge_cuda import CUDAError


@pytest.fixture
def inputs():
    generator = torch.Generator().manual_seed(0)
    x, weight = (torch.randn(shape, generator=generator) for shape in [(64, 96), (96,)])
    return x.cuda().requires_grad_(), weight.cuda().requires_grad_(), torch.arange(64).cuda()


@pytest.fixture
def ours(lent):
    fused, ops = lent.torch, opforge_ops.torch

    def loss(x, weight, labels):
        logits = fused.rms_norm(ops.multiply(x, 1.5), weight, 0.25)
        return ops.sum(fused.cross_entropy(logits, labels))

    return loss


def theirs(x, weight, labels):
    logits = functional.rms_norm(x * 1.5, weight.shape, weight, 0.25)
    return functional.cross_entropy(logits, labels, reduction="sum")


def both_ways(function, inputs):
    loss = function(*inputs)
    return loss.detach(), *torch.autograd.grad(loss, inputs[:2])


def check(found, inputs):
    assert_close(found, both_ways(theirs, inputs), rtol=1e-4, atol=1e-5)


def test_values_and_gradients(ours, inputs):
    check(both_ways(ours, inputs), inputs)


def test_second_derivatives(lent, inputs):
    small = [
        each.detach()[..., :4].double().requires_grad_() for each in (inputs[0][:2], inputs[1])
    ]
    assert torch.autograd.gradgradcheck(lent.torch.rms_norm, small)


def test_a_side_stream(ours, inputs):
    both_ways(ours, inputs)
    (side := torch.cuda.Stream()).wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        busy = torch.ones(8192, 8192, device="cuda")
        late = inputs[0] * (busy @ busy)[0, 0] / 8192  # another stream would read it too soon
        found = both_ways(ours, (late, *inputs[1:]))
    side.synchronize()
    check(found, inputs)


def test_graph_capture(ours, inputs):
    (side := torch.cuda.Stream()).wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        both_ways(ours, inputs)
    side.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        found = both_ways(ours, inputs)
    inputs[0].detach().mul_(2)
    graph.replay()
    check(found, inputs)


def test_a_wait_is_refused_in_a_graph(inputs):
    labels, take = inputs[2], opforge_ops.torch.take
    take(labels, labels, axis=0)
    with pytest.raises(CUDAError, match="must wait"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        take(labels, labels, axis=0)


def test_autocast(lent, inputs):
    x, weight, _ = inputs
    with torch.autocast("cuda", torch.bfloat16):
        half = x @ torch.eye(96, device="cuda")
        found = lent.torch.rms_norm(half, weight, 0.25)
    assert_close(found, functional.rms_norm(half.float(), (96,), weight, 0.25))


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_compile(ours, inputs, mode):
    compiled = torch.compile(ours, fullgraph=True, mode=mode)
    for _ in range(4):  # the later ones replay
        inputs[0].detach().add_(0.5)
        check(both_ways(compiled, inputs), inputs)


def test_the_gradients_of_a_bad_index_are_nan(ours, inputs):
    assert all(each.isnan().all() for each in both_ways(ours, (*inputs[:2], inputs[2] + 64)))


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_a_compiled_graph_follows_its_numbers(inputs, mode):
    x, multiply = inputs[0].detach(), opforge_ops.torch.multiply
    compiled = torch.compile(lambda x, a, b: multiply(multiply(x, a), b), mode=mode)
    for scale in (2.0, 2.0, 2.0, 3.0, 3.0, 3.0, 5.0, 2.0):
        assert_close(compiled(x, scale, torch.tensor(scale)), x * scale * scale)


def test_tensors_are_shared_both_ways():
    x = of.zeros(4, of.float32, "cuda")
    theirs = torch.from_dlpack(x), cupy.from_dlpack(x), cupy.asarray(x)
    for each in theirs:
        each += 1
    for each in (*map(of.from_dlpack, theirs), *map(of.asarray, theirs)):
        each += 1
    assert [each.tolist() for each in (x, *theirs)] == [[9] * 4] * 4


def test_cupy_views_and_out():
    x, ops = cupy.zeros((2, 3)), opforge_ops.cupy
    ops.add(ops.flip(x)[0], 1, out=ops.permute_dims(x, (1, 0))[:, 0])
    assert x.tolist() == [[1] * 3, [0] * 3]


def test_out(inputs):
    x = inputs[0].detach()[0]
    expected = x[:-1] * 2
    opforge_ops.torch.multiply(x[:-1], 2, out=x[1:])
    assert_close(x[1:], expected)
    assert_close(opforge_ops.torch.multiply(expected, 0.5, out=x[1:]), expected / 2)


def test_cupy_in_a_graph_on_a_side_stream(lent):
    values = np.random.default_rng(0).normal(size=(5, 40)).astype(np.float32)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.asarray(values)
        eager = lent.cupy.rms_norm(x, x[0, ::-1]).get()
        stream.begin_capture()
        y = lent.cupy.rms_norm(x, x[0, ::-1])
        graph = stream.end_capture()
        x *= 2
        graph.launch(stream)
        stream.synchronize()
        replayed = y.get()
    for found, given in (eager, values), (replayed, values * 2):
        np.testing.assert_allclose(found, lent.rms_norm(given, given[0, ::-1]).tolist(), 1e-5)
