"""Long graphs, freeing, threads and async tasks."""

import asyncio
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opforge as of
from opforge.autograd import Function, checkpoint, grad, saved_tensors_hooks


class Copy(Function):
    forward = staticmethod(lambda ctx, x: x * 1)
    backward = staticmethod(lambda ctx, g: g)


def write_a_view(y):
    y[:1] *= 1.0
    return y


@pytest.mark.parametrize(
    ("link", "length"),
    [
        (lambda y: y * 1.0, 1_000_000),
        (lambda y: y[:], 10_000),
        (write_a_view, 10_000),
        (Copy.apply, 10_000),
        (lambda y: checkpoint(of.maximum, y, 0), 10_000),
    ],
)
def test_a_long_chain_runs_and_is_freed(leaf, no_collector, link, length):
    x, array = leaf([1, 1]), np.full(2, 3.0)
    first_saved = weakref.ref(array)
    y = x * of.asarray(array)
    del array
    for _ in range(length):
        y = link(y)
    y.sum().backward(retain_graph=True)
    assert x.grad.tolist() == [3, 3]
    assert first_saved() is not None
    del y
    assert first_saved() is None


def test_a_graph_does_not_keep_its_tensors(leaf, no_collector):
    x = leaf([1])
    h = of.exp(x)
    h.retain_grad()
    y = (h * h).sum()
    alive = weakref.ref(x), weakref.ref(h)
    del x, h
    assert [reference() for reference in alive] == [None, None]
    y.backward()


def test_threads_add_into_one_leaf(leaf):
    x = leaf(np.ones(50_000))  # large enough for kernels to release the GIL

    def work(_):
        for _ in range(25):
            checkpoint(lambda x: Copy.apply(x * x), x).sum().backward()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert (x.grad.numpy() == 200).all()


def test_threads_share_a_retained_graph(leaf):
    x = leaf(np.ones(50_000))
    y = checkpoint(lambda x: Copy.apply(x * x) * x, x).sum()
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda _: grad(y, x, retain_graph=True)[0], range(40))
        assert all((gradient.numpy() == 3).all() for gradient in found)


def test_modes_stay_in_their_thread(leaf):
    x, packed, results = leaf(1), [], []
    entered = threading.Event()
    thread = threading.Thread(target=lambda: entered.wait() and results.append(of.exp(x)))
    thread.start()
    with saved_tensors_hooks(packed.append, lambda t: t), of.no_grad():
        entered.set()
        thread.join()
    assert results[0].requires_grad and not packed


def test_modes_stay_in_their_task(leaf):
    x, packed = leaf(1), []

    async def within(mode):
        with mode:
            await asyncio.sleep(0)
            recorded = of.exp(x).requires_grad
            await asyncio.sleep(0)
        return recorded

    async def main():
        modes = saved_tensors_hooks(packed.append, lambda t: t), of.no_grad(), of.enable_grad()
        return await asyncio.gather(*map(within, modes))

    assert asyncio.run(main()) == [True, False, True]
    assert len(packed) == 1


def test_a_gradient_that_came_through_a_reshape_has_its_own_memory():
    x, upstream = of.ones((2, 3)).requires_grad_(), of.ones(6)
    (of.reshape(x, (6,)) * 2).backward(upstream)
    assert x.grad.tolist() == [[2, 2, 2]] * 2
    x.grad = None
    of.reshape(x, (6,)).backward(upstream)
    x.grad += 1
    assert upstream.tolist() == [1] * 6
