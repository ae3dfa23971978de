"""Layers, losses and optimisers at the ends of a dtype's range, and with another's settings."""

import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge import nn, optim
from opforge.autograd import jacobian
from opforge.nn import functional


@pytest.mark.parametrize("level", [123456.7, 0.1, 3e38, 1e-44])
def test_layer_norm_of_equal_elements(level, device):
    x = of.full(100, level, of.float32, device)
    assert_array_equal(functional.layer_norm(x, [100]), 0)
    found = jacobian(lambda a: functional.layer_norm(a, [100])[0], x)
    assert_allclose(found, (np.eye(100)[0] - 0.01) / math.sqrt(1e-5), rtol=1e-6)


@pytest.mark.parametrize("eps", [0, 1e-5])
@pytest.mark.parametrize("size", [1e-35, 1e-25, 1, 1e25, 1e38])
def test_layer_norm_at_every_size(size, eps, device):
    x = of.asarray(np.array([-3, 3, 1, 2]) * size, of.float32, device=device)
    centred = x.numpy().astype(float) - x.numpy().astype(float).mean()
    spread = math.sqrt(np.mean(centred**2) + eps)
    expected = centred / spread
    assert_allclose(functional.layer_norm(x, [4], eps=eps), expected, rtol=2e-6)
    slopes = (np.eye(4) - (1 + np.outer(expected, expected)) / 4) / spread
    found = jacobian(lambda a: functional.layer_norm(a, [4], eps=eps), x)
    assert_allclose(found, slopes, atol=2e-6 / spread)


def test_a_residual_connection_may_write_into_the_input_of_layer_norm():
    def in_place(x):
        h = x * 1
        h += functional.layer_norm(h, [3])
        return h

    x = of.asarray([1.0, 2, 4])
    assert_allclose(jacobian(in_place, x), jacobian(lambda a: a + functional.layer_norm(a, [3]), x))


def test_float16_layer_norm_rounds_once():
    x, weight = of.asarray([0, 0, 0, 0, 5], of.float16), of.full(5, 40000, of.float16)
    found = functional.layer_norm(x, [5], weight, -weight / 2)
    assert found.dtype == of.float16
    assert_allclose(found, [-40000] * 4 + [60000], rtol=1e-3)


@pytest.mark.parametrize(
    ("dtype", "size"), [("float16", 300), ("float32", 1e20), ("float64", 1e200)]
)
def test_the_tanh_form_of_gelu_far_out(dtype, size):
    x = of.asarray([size, -size], dtype)
    assert_array_equal(jacobian(lambda a: functional.gelu(a, "tanh").sum(), x), [1, 0])
    assert_array_equal(of.autograd.hessian(lambda a: functional.gelu(a, "tanh").sum(), x), 0)


@pytest.mark.parametrize(
    ("dtype", "error"), [("float16", 300), ("float32", 1e20), ("float64", 1e155)]
)
def test_a_mean_squared_error_whose_square_overflows(dtype, error):
    x, target = of.asarray([error] + [0] * 99, dtype), of.zeros(100, dtype)
    loss, rtol = nn.mse_loss(x, target), 4 * np.finfo(dtype).eps
    assert loss.dtype == dtype
    assert_allclose(loss, error / 100 * error, rtol)
    assert_allclose(jacobian(lambda a: nn.mse_loss(a, target), x)[0], error / 50, rtol)


@pytest.mark.parametrize("target", [[0, 0], [[1.0, 0], [1, 0]]])
@pytest.mark.parametrize("weight", [None, [0.5, 2]])
def test_cross_entropy_of_a_sure_answer_and_of_a_hopeless_one(target, weight, device):
    target = of.asarray(target, device=device)
    weight = weight and of.asarray(weight, device=device)
    factor = 0.5 if weight is not None and target.ndim == 2 else 1

    def loss(x):
        return nn.cross_entropy(x, target, weight) / factor

    found = jacobian(loss, of.asarray([[50.0, 0]] * 2, device=device))
    assert_allclose(found, np.array([[-0.5, 0.5]] * 2) * math.exp(-50), rtol=1e-14)
    assert_allclose(loss(of.asarray([[0, 1.5e308]] * 2, device=device)), 1.5e308, rtol=1e-15)


def exact_adam(gradients, eps, amsgrad):
    p, mean, square, peak = map(mpmath.mpf, (1, 0, 0, 0))
    for step, gradient in enumerate(map(mpmath.mpf, gradients), 1):
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        peak = max(peak, square) if amsgrad else square
        p -= 0.1 * mean / (1 - 0.9**step) / (mpmath.sqrt(peak / (1 - 0.999**step)) + eps)
    return float(p)


@pytest.mark.parametrize("amsgrad", [False, True])
@pytest.mark.parametrize(
    ("dtype", "gradients", "eps"),
    [
        ("float32", [2e19, 1], 1e-8),
        ("float32", [1, 3e38, -3e38, 1, 1e30], 1e-8),
        ("float32", [1e-30, 0, -3e-30, 1e-19, 1], 0),
        ("complex64", [1e30, 1, -1e25], 1e-8),
        ("float64", [1e200, 1, -1e308], 1e-8),
    ],
)
@pytest.mark.parametrize("size", [40, 5000])
def test_adam_with_squares_out_of_range(size, dtype, gradients, eps, amsgrad, device):
    unit = 1 + 1j if dtype == "complex64" else 1
    p = nn.Parameter(of.full(size, unit, dtype, device))
    adam = optim.Adam([p], 0.1, eps=eps, amsgrad=amsgrad)
    for gradient in gradients:
        p.grad = of.full(size, gradient * unit, dtype, device)
        adam.step()
        adam.load_state_dict(adam.state_dict())
    assert_allclose(p.data, exact_adam(gradients, eps, amsgrad) * unit, rtol=2e-6)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_adam_moves_an_element_alike_in_a_large_tensor_and_a_small_one(dtype):
    large, small = (nn.Parameter(of.ones(size, dtype)) for size in (5000, 50))
    adam = optim.Adam([large, small], 0.1)
    for gradient in np.random.default_rng(0).normal(size=(4, 5000)):
        large.grad, small.grad = of.asarray(gradient, dtype), of.asarray(gradient[:50], dtype)
        adam.step()
    assert_array_equal(large.data[:50], small.data)


def test_adam_steps_once_beside_a_square_that_is_out_of_range():
    p = nn.Parameter(of.ones(1100, of.float32))
    adam, gradient = optim.Adam([p], 0.125), np.ones(1100, np.float32)
    gradient[[0, 511, 512, 1099]] = 1e30
    for _ in range(3):
        p.grad = of.asarray(gradient)
        adam.step()
    assert_allclose(p.data, 0.625, rtol=1e-6)


def test_adams_mean_square_is_itself_again_once_it_is_in_range():
    p = nn.Parameter(of.ones(1, of.float32))
    adam = optim.Adam([p], betas=(0.9, 0.5))
    for gradient in [1e20] + [0] * 9:
        p.grad = of.full(1, gradient, of.float32)
        adam.step()
    assert_allclose(adam.state[p]["exp_avg_sq"], 1e40 / 1024, rtol=1e-5)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda p: optim.SGD([p], 0.125, 0.5, weight_decay=1), 40000 - 80000 / 8),
        (lambda p: optim.Adam([p], 64, weight_decay=1), 40000 - 64),
    ],
)
def test_a_float16_gradient_with_its_decay_may_exceed_float16(make, expected):
    p = nn.Parameter(of.full(1, 40000, of.float16))
    p.grad = of.full(1, 40000, of.float16)
    make(p).step()
    assert_allclose(p.data, expected, atol=16)


def state_with(optimiser, **settings):
    state = optimiser.state_dict()
    state["param_groups"][0] |= settings
    return state


def test_the_state_of_adamw_decays_as_adamw_does():
    p = nn.Parameter(of.ones(1))
    adam = optim.Adam([p])
    of_torch = {"foreach": None, "capturable": False, "differentiable": False, "fused": None}
    adam.load_state_dict(
        state_with(adam, lr=0.1, weight_decay=0.5, decoupled_weight_decay=True, **of_torch)
    )
    p.grad = of.zeros(1)
    adam.step()
    assert_allclose(p.data, 0.95)


def test_a_state_from_before_decoupled_decay_loads_with_its_own_keys():
    p = nn.Parameter(of.ones(1))
    adam = optim.Adam([p])
    state = state_with(adam, lr=0.1, weight_decay=0.5, name="body", initial_lr=0.2)
    del state["param_groups"][0]["decoupled_weight_decay"]
    adam.load_state_dict(state)
    p.grad = of.zeros(1)
    adam.step()
    assert_allclose(p.data, 0.9)
    assert adam.param_groups[0]["name"] == "body"


@pytest.mark.parametrize(
    ("kind", "setting"),
    [(optim.Adam, "momentum_decay"), (optim.Adam, "nesterov"), (optim.SGD, "centered")],
)
def test_a_setting_that_would_be_ignored_is_refused(kind, setting):
    optimiser = kind([nn.Parameter(of.ones(1))], 0.5)
    with pytest.raises(ValueError, match=f"would ignore its .*{setting}"):
        optimiser.load_state_dict(state_with(optimiser, lr=0.1, **{setting: 1}))
    assert optimiser.param_groups[0]["lr"] == 0.5


def test_moments_under_other_names_are_refused():
    adam = optim.Adam([nn.Parameter(of.ones(1))])
    moments = {"step": 3, "exp_avg": of.ones(1), "exp_inf": of.ones(1)}
    with pytest.raises(ValueError, match=r"lacks .*exp_avg_sq"):
        adam.load_state_dict(adam.state_dict() | {"state": {0: moments}})
