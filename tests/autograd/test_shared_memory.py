"""Autograd spares copies where nobody could tell: in sums of gradients, and in saved values."""

import threading
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge.autograd import grad, gradcheck, gradgradcheck
from opforge.nn import functional as F

SIDE = 400
VALUES = np.linspace(-1, 1, SIDE * SIDE).reshape(SIDE, SIDE)


def peak_in_arrays(run):
    run()  # which loads the ops
    tracemalloc.start()
    try:
        run()
        return round(tracemalloc.get_traced_memory()[1] / VALUES.nbytes)
    finally:
        tracemalloc.stop()


def test_a_products_gradients_are_summed_and_stored_without_a_copy(leaf):
    weight, row = leaf(VALUES), of.ones((1, SIDE))

    def step():
        weight.grad = None
        sum(row @ weight for _ in range(3)).sum().backward()

    assert peak_in_arrays(step) == 2
    assert_array_equal(weight.grad, np.full_like(VALUES, 3))


def test_a_sum_of_gradients_spares_those_that_others_hold(leaf):
    x, upstream, seen = leaf([1, 2]), of.asarray([1.0, 10]), []
    doubled = x * 2
    doubled.register_hook(seen.append)
    doubled.retain_grad()
    (x + x + (doubled + x) + x).backward(upstream)
    assert x.grad.tolist() == [6, 60]
    assert upstream.tolist() == seen[0].tolist() == doubled.grad.tolist() == [1, 10]


@pytest.mark.parametrize("hold", [lambda array: lambda: array, weakref.ref], ids=["strong", "weak"])
def test_a_gradient_in_someones_array_is_not_written(leaf, hold):
    x, held = leaf([1, 2]), []

    def replace(_):
        array = np.ones(2)
        held.append(hold(array))
        return of.asarray(array)

    shifted = x + 0
    shifted.register_hook(replace)
    (x * 2 + shifted).sum().backward()
    assert x.grad.tolist() == [3, 3]
    assert held[0]() is None or held[0]().tolist() == [1, 1]


def test_a_reversed_gradient_is_stored_forwards(leaf):
    x = leaf([1, 2, 3])
    (of.flip(x) * of.asarray([1.0, 2, 3])).sum().backward()
    assert x.grad.tolist() == [3, 2, 1] and x.grad.strides == (8,)


@pytest.mark.parametrize(
    "make",
    [lambda x: x * 1, lambda x: x @ x, lambda x: (x * 1).reshape(-1), lambda x: (x * 1).T],
    ids=["loop", "external", "reshaped", "transposed"],
)
def test_a_recorded_write_takes_no_memory(leaf, make):
    x = leaf(VALUES)

    def forward():
        h = make(x)
        h += 1
        h.relu_()

    assert peak_in_arrays(forward) == 1


def test_nor_does_the_backward_of_a_write_into_a_whole_view(leaf):
    x, upstream = leaf(VALUES), of.ones(VALUES.size)
    h = (x * 1).reshape(-1)
    h += 1
    assert peak_in_arrays(lambda: grad(h, x, upstream, retain_graph=True)) == 1


def _assign(h):
    h[0] = 5


WRITES = {
    "operator": lambda h: h.mul_(3),
    "data": lambda h: h.data.zero_(),
    "item": _assign,
    "indices": lambda h: h.data.__setitem__([0, 1], 7),
    "out": lambda h: of.matmul(of.eye(SIDE), of.eye(SIDE), out=h),
    "ndarray": lambda h: np.asarray(h.detach()).fill(9),
}
if np.from_dlpack(np.ones(1)).flags.writeable:  # NumPy 2.0's is read-only
    WRITES["dlpack"] = lambda h: np.from_dlpack(h.detach()).fill(9)


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_later_write_does_not_spoil_what_an_in_place_op_saved(leaf, write):
    x = leaf(VALUES)
    h = x * 1
    total = h.exp_().sum()
    (slope,) = grad(total, x, create_graph=True)
    write(h)
    assert_allclose(grad(total, x, retain_graph=True)[0], np.exp(VALUES), rtol=1e-15)
    assert_allclose(grad(slope.sum(), x)[0], np.exp(VALUES), rtol=1e-15)


@pytest.mark.parametrize("is_ours", [False, True])
def test_nor_does_a_write_through_an_earlier_array(leaf, is_ours):
    x = leaf(VALUES)
    array = np.asarray(of.zeros(VALUES.shape)) if is_ours else np.zeros(VALUES.shape)
    total = of.exp(x, out=of.asarray(array)).sum()
    array.fill(9)
    assert_allclose(grad(total, x)[0], np.exp(VALUES), rtol=1e-15)


@pytest.mark.parametrize("view", [lambda h: h, lambda h: h.reshape(3, 2), lambda h: h.T])
def test_a_chain_of_writes_has_both_derivatives(leaf, view):
    def chain(x):
        h = x * 1
        view(h).tanh_().exp_()
        h *= x
        return view(h).sigmoid_()

    x = leaf([[0.1, -0.2, 0.3], [0.4, 0.5, -0.6]])
    assert gradcheck(chain, x) and gradgradcheck(chain, x)


def test_a_matrix_that_a_stack_shares_gets_its_gradient_from_one_product(leaf):
    weight, stack = leaf(VALUES), of.ones((8, 2, SIDE))
    assert peak_in_arrays(lambda: grad((stack @ weight).sum(), weight)) == 1


def test_a_tables_gradient_is_all_that_a_lookup_allocates(leaf):
    table, indices = leaf(VALUES), of.asarray([3, 1, 3])
    assert peak_in_arrays(lambda: grad(of.take(table, indices, 0).sum(), table)) == 1


COPYING = {
    "softmax": (lambda h: of.softmax(h, -1), 2),
    "layer_norm": (lambda h: F.layer_norm(h, (SIDE,)), 2),
    "cross_entropy": (lambda h: F.cross_entropy(h, of.arange(SIDE), ignore_index=0), 1),
}


@pytest.mark.parametrize(("function", "arrays"), COPYING.values(), ids=COPYING)
def test_a_saved_copy_is_made_only_at_a_write(leaf, function, arrays):
    x = leaf(VALUES)
    assert peak_in_arrays(lambda: function(x * 1)) == arrays
    (expected,) = grad((function(x * 1) ** 2).sum(), x)
    h = x * 1
    result = function(h)
    total = ((result + 0) ** 2).sum()
    h.data.zero_(), result.data.zero_()
    assert_array_equal(grad(total, x)[0], expected)
    assert not h.any() and not result.any()


@pytest.mark.parametrize("keeps_graph", [True, False])
def test_an_exported_result_holds_one_block(leaf, keeps_graph):
    x = leaf(VALUES)
    expected = np.asarray(of.softmax(x, -1).detach())
    tracemalloc.start()
    try:
        result = of.softmax(x, -1)
        result = result if keeps_graph else result.detach()
        array = np.asarray(result.detach())
        del result
        held, peak = (round(each / VALUES.nbytes) for each in tracemalloc.get_traced_memory())
    finally:
        tracemalloc.stop()
    assert (held, peak) == (1, 1 + keeps_graph)
    assert_array_equal(array, expected)


def test_another_thread_may_reuse_a_buffer_during_backward(leaf):
    x = leaf(np.tile(VALUES, (8, 1)))
    upstream = of.ones(x.shape)

    def reuse(buffer, has_begun):
        has_begun.wait()
        buffer[-1] = 0

    for _ in range(20):
        h, has_begun = (x * 1).exp_(), threading.Event()
        h.register_hook(lambda _, event=has_begun: event.set())
        writer = threading.Thread(target=reuse, args=(h.data, has_begun))
        writer.start()
        (gradient,) = grad(h, x, upstream)
        writer.join()
        assert_allclose(gradient[-1], np.exp(VALUES[-1]), rtol=1e-15)
