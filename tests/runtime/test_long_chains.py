"""Tensors that keep each other alive are freed without recursion, as graphs are."""

import threading
import weakref

import numpy as np
import pytest

import opforge as of


def through_grad(x):
    y = of.zeros(1)
    y.grad = x
    return y


def through_memory(x):
    return of.asarray(memoryview(x.numpy()))


@pytest.mark.parametrize("link", [through_grad, through_memory])
def test_a_chain_is_freed_on_a_small_stack(link):
    array = np.zeros(1)
    first, chain = weakref.ref(array), [of.asarray(array)]
    del array
    for _ in range(20_000):
        chain[0] = link(chain[0])
    assert first() is not None
    before = threading.stack_size(256 << 10)
    try:
        thread = threading.Thread(target=chain.clear)
        thread.start()
    finally:
        threading.stack_size(before)
    thread.join()
    assert first() is None
