"""Making tensors, sharing their memory, and printing them."""

import array
import gc
import sys
import tracemalloc
import weakref

import numpy as np
import pytest

import opforge as of


def test_memory_is_shared_both_ways():
    source = np.arange(6.0)[::-2]
    x = of.asarray(source)
    for shared in (x.numpy(), np.asarray(x), np.from_dlpack(x), of.asarray(x).numpy()):
        assert np.shares_memory(shared, source)
    assert not np.shares_memory(of.asarray(source, copy=True).numpy(), source)
    assert not isinstance(x, np.ndarray)
    assert weakref.ref(x)() is x


def test_an_array_outlives_its_tensor():
    values = (of.arange(1000.0) * 2).numpy()
    of.ones(1000)
    assert values[-1] == 1998


@pytest.mark.parametrize("share", [of.Tensor.numpy, np.asarray, np.from_dlpack])
def test_a_tensor_that_requires_grad_is_not_shared(share):
    with pytest.raises(RuntimeError, match="detach"):
        share(of.ones(2).requires_grad_())


def test_asarray_reads_what_numpy_does():
    assert of.asarray([[1, 2.5]]).dtype == of.float64
    assert of.asarray(array.array("h", [1, 2])).dtype == of.int16
    assert of.asarray(np.array([1, 2], ">i4")).tolist() == [1, 2]
    assert of.asarray([of.asarray(1.0), 2]).tolist() == [1, 2]
    assert of.asarray([2**70], of.float32).item() == 2.0**70
    assert of.asarray([1, 2**64 - 1], of.uint64).tolist() == [1, 2**64 - 1]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"obj": [1.0], "copy": False}, ValueError),
        ({"obj": np.ones(2), "dtype": of.float32, "copy": False}, ValueError),
        ({"obj": [300], "dtype": of.uint8}, OverflowError),
        ({"obj": [1j], "dtype": of.float64}, TypeError),
        ({"obj": ["1.5"], "dtype": of.float64}, TypeError),
        ({"obj": None}, TypeError),
        ({"obj": [[1], [2, 3]]}, ValueError),
        ({"obj": np.ma.array([1.0], mask=[True])}, TypeError),
        ({"obj": [1], "requires_grad": True}, TypeError),
    ],
)
def test_asarray_refuses(arguments, error):
    options = dict(arguments)
    with pytest.raises(error):
        of.asarray(options.pop("obj"), **options)


def test_asarray_keeps_or_starts_history_and_leaves_its_argument_alone():
    plain = of.ones(2)
    leaf = of.asarray(plain, requires_grad=True)
    assert leaf.is_leaf and not plain.requires_grad
    of.asarray(leaf, of.float32, device="numpy").sum().backward()
    assert (leaf.grad.tolist(), leaf.grad.dtype, leaf.grad.device) == ([1, 1], of.float64, "cpu")


def test_repr():
    x = of.asarray([1.0, 2.5], requires_grad=True)
    assert repr(x) == "Tensor([1. , 2.5], dtype=float64, requires_grad=True)"
    assert repr(-x) == "Tensor([-1. , -2.5], dtype=float64, grad_fn=<negative backward>)"
    assert repr(of.ones(2, of.int8, "meta")) == "Tensor(..., shape=(2,), dtype=int8, device='meta')"
    assert f"{x[1]:.2f}" == "2.50"


def test_python_protocols():
    x = of.asarray([[1, 2], [3, 4]])
    assert [row.tolist() for row in x] == [[1, 2], [3, 4]]
    assert (len(x), 3 in x, 5 in x, "abc"[x[0, 1]], float(x[1, 1])) == (2, True, False, "c", 4.0)
    with pytest.raises(ValueError, match="single value"):
        bool(x)
    with pytest.raises(TypeError):
        iter(x[0, 0])


def test_calls_leak_nothing():
    x = of.ones((3, 2)).requires_grad_()

    def work():
        h = x * 2
        h[0] = of.log(x[1]).sum()
        of.autograd.grad(of.modf(h @ h.mT).fraction.max(), x, create_graph=True)
        for bad in (lambda: x + of.ones(5), lambda: of.log(x, out=x), lambda: x.sum(axis=4)):
            with pytest.raises((ValueError, RuntimeError)):
                bad()

    def after(repeats):
        for _ in range(repeats):
            work()
        gc.collect()
        return tracemalloc.get_traced_memory()[0], sys.getrefcount(x)

    tracemalloc.start()
    try:
        (memory, references), (later_memory, later_references) = after(200), after(1000)
    finally:
        tracemalloc.stop()
    assert later_references == references
    assert later_memory - memory < 16_000  # less than the smallest allocation, on each round
