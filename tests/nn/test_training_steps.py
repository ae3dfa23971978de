"""Clipping gradients, and AdamW."""

import math

import numpy as np
import pytest

import opforge
from opforge import nn, optim
from opforge.nn.utils import clip_grad_norm_, clip_grad_value_


def with_gradient(values, dtype=None, lib=opforge):
    gradient = lib.asarray(values, dtype=dtype)
    parameter = lib.nn.Parameter(lib.zeros_like(gradient))
    parameter.grad = gradient
    return parameter


@pytest.mark.peers
@pytest.mark.parametrize("order", [2, 1, 0.5, 3.0, 0, -1, "inf", -math.inf])
@pytest.mark.parametrize("limit", [0, 0.01, 1e3])
def test_clipping_is_pytorchs(order, limit):
    import torch

    def script(lib):
        random = np.random.default_rng(0)
        arrays = random.normal(size=(2, 3)), np.array(0.5), random.normal(size=2) * (1 + 2j)
        tensors = [with_gradient(x, lib=lib) for x in arrays]
        unused = lib.nn.Parameter(lib.zeros(2))
        total = lib.nn.utils.clip_grad_norm_(iter([unused, *tensors]), limit, order)
        scaled = [x.grad.tolist() for x in tensors]
        lib.nn.utils.clip_grad_value_(tensors[0], 0.125)
        return total.item(), *scaled, tensors[0].grad.tolist()

    for ours, theirs in zip(script(opforge), script(torch), strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-13)


@pytest.mark.parametrize(
    ("dtype", "unit", "total"),
    [
        ("float16", 16000, 80000),
        ("bfloat16", 2.0**100, 5 * 2.0**100),
        ("float32", 1e30, 5e30),
        ("float32", 8e37, math.inf),
        ("complex64", 8e37, math.inf),
        ("float64", 4e307, math.inf),
    ],
)
def test_huge_gradients_keep_their_direction(dtype, unit, total):
    tensors = [with_gradient([size * unit], dtype) for size in (3, -4)]
    found = clip_grad_norm_(tensors, 2**-8, error_if_nonfinite=True)
    assert found.item() == pytest.approx(total) and not found.requires_grad
    scaled, eps = [x.grad.item() * 2**8 for x in tensors], float(opforge.finfo(dtype).eps)
    np.testing.assert_allclose(scaled, [0.6, -0.8], 3 * eps + 1e-10)


@pytest.mark.parametrize("value", [math.inf, math.nan])
def test_a_gradient_that_is_not_finite(value):
    x = with_gradient([value, 1.0])
    with pytest.raises(RuntimeError, match=r"clip_grad_norm_: .* non-finite"):
        clip_grad_norm_(x, 1, error_if_nonfinite=True)
    np.testing.assert_equal(x.grad.tolist(), [value, 1])
    np.testing.assert_equal(clip_grad_norm_(x, 1).item(), value)
    np.testing.assert_equal(x.grad.tolist(), [math.nan, 1 / value])


def test_odd_arguments():
    assert clip_grad_norm_([], 1).item() == clip_grad_norm_(with_gradient([]), 1, "inf").item() == 0
    z, half = with_gradient([3 - 0.5j]), with_gradient([6e4], "float16")
    clip_grad_value_(z, 1)
    clip_grad_value_(half, 1e6)
    assert z.grad.tolist() == [1 - 0.5j] and half.grad.tolist() == [6e4]
    for clip in (clip_grad_norm_, clip_grad_value_):
        with pytest.raises(ValueError, match="must not be negative"):
            clip(z, -1)


def test_adamw_stays_decoupled_after_loading_adams_state():
    x = nn.Parameter(opforge.ones(1))
    adamw = optim.AdamW([x])
    adamw.load_state_dict(optim.Adam([x], 0.5, weight_decay=0.5).state_dict())
    x.grad = opforge.zeros(1)
    adamw.step()
    assert x.item() == 0.75
    with pytest.raises(NotImplementedError, match="differentiable"):
        optim.AdamW([x], differentiable=True)


@pytest.mark.peers
def test_pytorch_resumes_from_the_state_of_adamw():
    import torch

    def train(x, optimiser):
        for _ in range(3):
            optimiser.zero_grad()
            ((x * x - 1) ** 2).sum().backward()
            optimiser.step()

    x = nn.Parameter(opforge.asarray([2.0, -0.5, 3]))
    train(x, ours := optim.AdamW([x], 0.1, weight_decay=0.3, fused=True))
    state = ours.state_dict()
    state["state"][0] = {
        name: torch.from_dlpack(value).clone() if name != "step" else value
        for name, value in state["state"][0].items()
    }
    y = torch.tensor(x.tolist(), dtype=torch.float64, requires_grad=True)
    theirs = torch.optim.AdamW([y])
    theirs.load_state_dict(state)
    train(x, ours)
    train(y, theirs)
    np.testing.assert_allclose(x.tolist(), y.tolist(), 1e-13)
