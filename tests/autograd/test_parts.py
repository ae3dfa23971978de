"""Gradients that touch only a part of a tensor, which the engine adds or overwrites in place."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opforge
from opforge.autograd import grad


def indices(*items):
    return np.array(items, np.int32)


def rows(x):
    return opforge.stack([row * row for row in x])


def slices(x):
    return opforge.concat([x[i : i + 2, ::-1] ** 2 for i in range(len(x))])


def keys(x):
    return opforge.stack([x[[i, 0, i], 1:] ** 2 for i in range(len(x))])


def takes(x):
    return opforge.stack([opforge.take(x, indices(i, -1, i), 0) ** 2 for i in range(len(x))])


def takes_along(x):
    places = (indices([i], [0], [i]) for i in range(len(x)))
    return opforge.stack([opforge.take_along_axis(x, each, 0) ** 2 for each in places])


def writes(x):
    y = opforge.zeros_like(x)
    for i in range(len(x)):
        y[i] += x[i] * x[i] + y[i - 1] / 2
    return y


def writes_at_indices(x):
    y = x * 1
    for i in range(len(x)):
        y[[0, i, 0]] = x[[i, i, i - 1]] ** 2 + y[0] / 2
    return y


LOOPS = [rows, slices, keys, takes, takes_along, writes, writes_at_indices]


def leaf(values):
    return opforge.asarray(values).requires_grad_()


def slope(function, values, direction):
    """Exact for a quadratic, which each loop is."""
    ahead, behind = (function(opforge.asarray(values + sign * direction)) for sign in (1, -1))
    return (ahead - behind).numpy() / 2


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("device", ["cpu", "numpy"])
def test_first_and_second_derivatives(loop, order, device):
    random = np.random.default_rng(0)
    values, direction = (np.asarray(random.normal(size=(4, 3)), order=order) for _ in range(2))
    x = opforge.asarray(values, device=device).requires_grad_()
    weights = random.normal(size=loop(x).shape)
    seed = opforge.asarray(weights.copy(), device=device)
    units = np.eye(12).reshape(12, 4, 3)

    def expected(at):
        return np.reshape([(slope(loop, at, unit) * weights).sum() for unit in units], (4, 3))

    assert_allclose(grad(loop(x), x, seed)[0].numpy(), expected(values), atol=1e-12)
    assert_array_equal(seed.numpy(), weights)
    (first,) = grad(loop(x), x, seed, create_graph=True)
    assert_allclose(first.detach().numpy(), expected(values), atol=1e-12)
    (second,) = grad(first, x, opforge.asarray(direction, device=device))
    assert_allclose(second.numpy(), expected(values + direction) - expected(values), atol=1e-11)


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("dtype", ["float16", "float32", "complex64"])
def test_other_dtypes(loop, dtype):
    values = np.arange(12.0).reshape(4, 3) / 4
    wide, narrow = leaf(values), leaf(values.astype(dtype))
    for x in (wide, narrow):
        y = loop(x)
        y.backward(opforge.ones_like(y))
    assert narrow.grad.dtype == dtype
    assert_allclose(narrow.grad.numpy(), wide.grad.numpy(), rtol=2e-3)


@pytest.mark.parametrize("loop", LOOPS)
def test_no_step_makes_an_array_the_size_of_the_whole(loop):
    """Each step has a hook, which sees what has been allocated since the last."""
    base, peaks = leaf(np.ones((200, 500), np.float32)), []

    def note_peak(gradient):
        current, peak = tracemalloc.get_traced_memory()
        peaks.append(peak - current)
        tracemalloc.reset_peak()

    def watched(value):
        if value.requires_grad and value.size < base.size // 10:
            value.register_hook(note_peak)
        return value

    with pytest.MonkeyPatch.context() as patch:
        for name in ("__pow__", "__mul__"):
            method = getattr(opforge.Tensor, name)
            patch.setattr(opforge.Tensor, name, lambda *each, call=method: watched(call(*each)))
        total = loop(base).sum()
    tracemalloc.start()
    try:
        total.backward()
    finally:
        tracemalloc.stop()
    assert len(peaks) >= len(base)
    assert sum(peak > 2 * base.size for peak in peaks) < 5


@pytest.mark.parametrize("key", [1, [1]])
def test_a_gradient_that_is_also_given_out_is_not_overwritten(key):
    x = leaf(np.ones(3))
    y = x * 2
    y[key] = 5.0
    total, seen = (y * y).sum(), []
    of_y, of_x = grad(total, (y, x), retain_graph=True)
    y.retain_grad()
    total.backward(retain_graph=True)
    y.register_hook(seen.append)
    grad(total, x)
    assert of_y.tolist() == y.grad.tolist() == seen[0].tolist() == [4, 10, 4]
    assert of_x.tolist() == x.grad.tolist() == [8, 0, 8]


def test_a_total_that_another_tensor_shares_is_not_added_to():
    x, y = leaf(np.ones(3)), leaf(np.ones(3))
    part = x[1]
    (((x + y) * 2).sum() + part).backward()
    assert (x.grad.tolist(), y.grad.tolist()) == ([2, 3, 2], [2, 2, 2])


def test_indices_that_were_written_since_are_refused():
    x, places = leaf(np.ones(3)), opforge.asarray([0, 1])
    total = opforge.take(x, places).sum() + (x * x).sum()
    places[0] = 2
    with pytest.raises(RuntimeError, match="modified"):
        total.backward()


@pytest.mark.parametrize("order", "CF")
def test_a_first_grad_lies_as_its_leaf_does(order):
    values = np.asarray(np.arange(6.0).reshape(2, 3), order=order)
    for weights in (values.T.copy("C"), values.T.copy("F")):
        x = leaf(values)
        x.T.backward(opforge.asarray(weights))
        assert x.grad.strides == x.strides
        assert_array_equal(x.grad.numpy(), values)


@pytest.mark.parametrize("order", "CF")
def test_a_second_pass_adds_into_the_same_grad(order):
    x = leaf(np.ones((2, 3), order=order))
    x.sum().backward()
    first = x.grad
    x.sum().backward()
    assert x.grad is first
    assert_array_equal(first.numpy(), np.full((2, 3), 2))


@pytest.mark.parametrize("key", [2, [2], slice(1, None)])
@pytest.mark.parametrize("create_graph", [False, True])
def test_a_write_into_an_empty_batch_keeps_its_history(key, create_graph):
    x = leaf(np.ones((0, 3)))
    y = x * 2
    y[:, key] = 5.0
    assert grad(y.sum(), x, create_graph=create_graph)[0].shape == (0, 3)
