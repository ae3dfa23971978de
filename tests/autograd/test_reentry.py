"""Hooks and finalizers that call back into autograd, or change what it is working on."""

import numpy as np
import pytest

import opforge as of
from opforge.autograd import Function, grad, saved_tensors_hooks


class Product(Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        return a * b

    @staticmethod
    def backward(ctx, g):
        a, b = ctx.saved_tensors
        return g * b, g * a


def test_a_hook_may_run_the_graph_that_it_is_in(leaf):
    x, inner = leaf([3]), []
    h = x * x
    y = h * h

    def hook(gradient):
        handle.remove()
        inner.extend(grad(y, x, retain_graph=True))

    handle = h.register_hook(hook)
    y.backward(retain_graph=True)
    assert x.grad.tolist() == inner[0].tolist() == [108]


def test_a_hook_that_frees_the_graph_under_the_pass(leaf):
    x = leaf([3])
    h = x * x
    y = h * 2

    def hook(gradient):
        handle.remove()
        grad(h, x)

    handle = h.register_hook(hook)
    with pytest.raises(RuntimeError, match="freed by an earlier backward"):
        y.backward()
    assert x.grad is None


def test_hooks_that_recurse_without_end(leaf):
    x = leaf([3])
    with saved_tensors_hooks(lambda t: t, lambda t: grad(y, x, retain_graph=True)[0]):
        y = x * x
    with pytest.raises(RecursionError):
        y.backward()
    z = -x
    x.register_hook(lambda gradient: z.backward())
    with pytest.raises(RecursionError):
        z.backward()
    assert x.grad is None and of.is_grad_enabled()


@pytest.mark.parametrize("multiply", [of.multiply, Product.apply])
def test_a_pack_hook_that_writes_another_operand(leaf, multiply):
    a, b, steps = leaf([2]), leaf([3]), [10]

    def pack(value):
        if steps:
            b.data += steps.pop()
        return value

    with saved_tensors_hooks(pack, lambda t: t):
        y = multiply(a, b)
    with pytest.raises(RuntimeError, match="modified"):
        y.backward()


@pytest.mark.parametrize("multiply", [of.multiply, Product.apply])
def test_a_pack_hook_that_gives_another_operand_new_data(leaf, multiply):
    a, b = leaf([2]), leaf([3])

    def pack(value):
        b.data = of.asarray([100.0])
        return value

    with saved_tensors_hooks(pack, lambda t: t):
        y = multiply(a, b)
    assert grad(y, a)[0].tolist() == [3]


def test_a_pack_hook_that_makes_out_read_only(leaf):
    out, frozen = of.zeros(1), np.frombuffer(bytes(8))

    def pack(value):
        out.data = of.asarray(frozen)
        return value

    with saved_tensors_hooks(pack, lambda t: t), pytest.raises(ValueError, match="read-only"):
        of.exp(leaf([2]), out=out)
    assert frozen[0] == 0 and not out.requires_grad


def test_a_hook_that_reshapes_a_leaf_whose_gradient_is_ready(leaf):
    first, last = leaf([1, 2]), leaf([3, 4])
    h = last * 2
    h.register_hook(lambda gradient: setattr(first, "data", of.ones(5)))
    with pytest.raises(RuntimeError, match="another shape"):
        (h * first).sum().backward()
    assert first.grad is None and last.grad is None


def test_a_finalizer_that_runs_backward_into_a_dying_parameter(leaf):
    class Finalizer:
        def __del__(self):
            y.backward()

    x, parameter = leaf([2]), of.nn.Parameter(of.asarray([3.0]))
    y = x * parameter
    parameter.attribute = Finalizer()
    del parameter
    assert x.grad.tolist() == [3]
