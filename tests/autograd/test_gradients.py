"""Gradients that other libraries get wrong, and the controls of a backward pass."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opforge as of
from opforge import autograd
from opforge.autograd import grad


def test_complex_convention_at_both_orders(leaf, device):
    z = leaf([1 + 2j] * 17, device=device)
    assert_allclose(grad(of.log(z), z, of.full((17,), 1 + 0j, device=device))[0], 0.2 + 0.4j)
    (first,) = grad(of.log(z), z, of.full((17,), 0.5 - 1.5j, device=device), create_graph=True)
    assert_allclose(grad(first, z, of.full((17,), 2 + 0.25j, device=device))[0], -0.425 - 0.475j)


@pytest.mark.parametrize(
    ("op", "expected"),
    [(of.log2, -0.25 / np.log(2)), (of.log10, -0.25 / np.log(10)), (of.log1p, -1 / 9)],
)
def test_second_derivatives_of_logarithms(leaf, op, expected):
    x = leaf(2)
    assert_allclose(grad(grad(op(x), x, create_graph=True), x)[0], expected)


@pytest.mark.parametrize(
    ("function", "point", "expected"),
    [
        (lambda x: of.real(of.sum(x, dtype=of.complex128)), [1, 2], [1.0, 1.0]),
        (of.expm1, -50, 1.9287498479639178e-22),
        (of.abs, [3e-310 + 4e-310j] * 17, [0.6 + 0.8j] * 17),
        (of.abs, 0, 0.0),
        (of.max, [4, 1, 4], [0.5, 0, 0.5]),
        (lambda x: of.maximum(x, 1), [0, 1, 2], [0, 0.5, 1]),
    ],
)
def test_hard_points(leaf, device, function, point, expected):
    x = leaf(point, device=device)
    function(x).sum().backward()
    assert x.grad.dtype == x.dtype
    assert_allclose(x.grad, expected, rtol=1e-13)


def test_integer_powers_at_zero(leaf):
    x = leaf([0, 0, 0])
    (first,) = grad((x ** of.asarray([0, 1, 2])).sum(), x, create_graph=True)
    assert first.tolist() == [0, 1, 0]
    assert grad(first.sum(), x)[0].tolist() == [0, 0, 2]


def test_leaves_and_their_flags(leaf):
    x = leaf([1, 2])
    y = x * 2
    assert x.is_leaf and x.grad_fn is None
    assert not y.is_leaf and y.grad_fn.name() == "multiply"
    assert not y.detach().requires_grad
    with pytest.raises(RuntimeError, match="only a leaf"):
        y.requires_grad_(False)
    with pytest.raises(TypeError, match="floating-point"):
        of.asarray([1]).requires_grad_()


def test_grad_modes_nest(leaf):
    x = leaf(1)
    with autograd.no_grad():
        assert not (x * 2).requires_grad
        with autograd.enable_grad():
            assert (x * 2).requires_grad
        assert not of.is_grad_enabled()


def test_a_second_pass_needs_retain_graph(leaf):
    x = leaf(3)
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match=r"multiply.*retain_graph"):
        y.backward()
    assert x.grad.item() == 12


def test_unused_inputs(leaf):
    x, unused = leaf(3), leaf(4)
    with pytest.raises(RuntimeError, match="allow_unused"):
        grad(x * 2, (x, unused))
    assert grad(x * 2, (x, unused), allow_unused=True)[1] is None
    assert x.grad is None


def test_leaves_do_not_share_a_gradient(leaf):
    a, b, upstream = leaf([1]), leaf([1]), of.asarray([1.0])
    (a + b).backward(upstream)
    a.grad += 1
    assert b.grad.tolist() == upstream.tolist() == [1]


def test_retain_grad_follows_a_write(leaf):
    h = leaf([1, 2]) * 1
    h.retain_grad()
    h *= 3
    (h * h).sum().backward()
    assert h.grad.tolist() == [6, 12]


def test_gradient_hooks_run_in_order_until_removed(leaf):
    x = leaf(1)
    handle = x.register_hook(lambda g: g + 1)
    x.register_hook(lambda g: g * 10)
    assert grad(x * 2, x)[0].item() == 30
    handle.remove()
    assert grad(x * 2, x)[0].item() == 20


def test_a_failed_pass_changes_no_grad(leaf):
    a, b = leaf([1]), leaf([2])
    h = a * 1
    h.register_hook(lambda g: g[:0])
    with pytest.raises(RuntimeError, match="gradient hook"):
        (h + b).sum().backward()
    assert a.grad is None and b.grad is None


def test_anomaly_names_the_op_and_the_forward_line(leaf):
    x = leaf([0, 1])
    with autograd.detect_anomaly():
        root = of.sqrt(x)
        with pytest.raises(RuntimeError, match=r"(?s)backward of sqrt.*root = of\.sqrt\(x\)$"):
            (root * 0).sum().backward()
    (of.sqrt(x) * 0).sum().backward()
    assert np.isnan(x.grad.tolist()[0])
