"""Indexing with integer and bool tensors."""

import numpy as np
import pytest

import opforge as of
from opforge.autograd import gradcheck, gradgradcheck

ROWS, MASK = np.array([2, 0, 2, -1]), np.array([True, False, True])
KEYS = [
    ROWS,
    [1, 1],
    [],
    True,
    (False, ...),
    MASK,
    np.arange(12).reshape(3, 4) % 3 == 0,
    (ROWS, slice(None), ROWS % 2),
    (ROWS[:, None], np.array([3, 3, 0], np.uint8)),
    (..., None, np.array([[1], [0]])),
    (1, ROWS, slice(None, None, -1)),
    (MASK, [0, 3]),
]


def as_tensors(key, device):
    items = key if isinstance(key, tuple) else (key,)
    return tuple(of.asarray(i, device=device) if isinstance(i, np.ndarray) else i for i in items)


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_reads_and_writes_match_numpy(key, device):
    array = np.arange(24.0).reshape(3, 4, 2)
    x, ours = of.asarray(array, device=device, copy=True), as_tensors(key, device)
    np.testing.assert_array_equal(x[ours].numpy(), array[key], strict=True)
    assert x.to_device("meta")[key].shape == array[key].shape
    assert not np.shares_memory(x[ours].numpy(), x.numpy())
    for value in (-1, np.arange(array[key].size).reshape(array[key].shape)):
        x[ours], array[key] = value, value
        np.testing.assert_array_equal(x.numpy(), array)


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_gradients_of_reads_and_writes(key):
    random = np.random.default_rng(0)
    array = random.normal(size=(3, 4, 2)) * (1 + 2j)
    values = random.normal(size=array[key].shape)

    def function(x, value):
        y = x * x
        y[key] = value * x[key]
        return y

    inputs = [of.asarray(each, requires_grad=True) for each in (array, values)]
    assert gradcheck(function, inputs) and gradgradcheck(function, inputs)


def test_an_index_changed_later_leaves_the_gradient_alone():
    x, index = of.ones(3).requires_grad_(), of.asarray([0, 0])
    y = x[index]
    index += 1
    y.sum().backward()
    assert x.grad.tolist() == [2, 0, 0]


def test_a_masked_write_counts_as_a_write():
    x, scale = of.ones(3).requires_grad_(), of.ones(3)
    y = (x * scale).sum()
    scale[scale > 0] = 2
    with pytest.raises(RuntimeError, match="modified"):
        y.backward()


@pytest.mark.parametrize(
    ("key", "value", "error"),
    [([0, 3], 5, IndexError), ([0, 1], [1, 2, 3], ValueError), ([0], 1.5, TypeError)],
)
def test_a_refused_write_changes_nothing(key, value, error):
    x = of.arange(3)
    with pytest.raises(error):
        x[key] = value
    assert x.tolist() == [0, 1, 2]


def test_leaves_and_read_only_views_refuse_masked_writes():
    with pytest.raises(RuntimeError, match="leaf"):
        of.ones(2).requires_grad_()[[0]] = 1
    with pytest.raises(ValueError, match="read-only"):
        of.broadcast_to(of.ones(1), 2)[[0]] = 1


def test_a_huge_unsigned_index_is_not_a_negative_one():
    x, index = of.arange(3.0), of.asarray([2**64 - 1], of.uint64)
    calls = [
        lambda: x[index],
        lambda: of.take(x, index),
        lambda: of.take_along_axis(x, index),
        lambda: of.scatter_add(x, 0, index, x),
        lambda: of.searchsorted(x[:1], x, sorter=index),
    ]
    for call in calls:
        with pytest.raises(IndexError, match="out of bounds"):
            call()


def test_repeated_indices_add_up_without_losing_digits():
    count = 2**20
    values = of.full(count, 0.1, of.float32)
    total = of.scatter_add(of.zeros(1, of.float32), 0, of.zeros(count, of.int64), values)
    assert total.item() == pytest.approx(104857.6, rel=2e-7)


@pytest.mark.parametrize("key", [0, [0]])
@pytest.mark.parametrize("form", [list, np.array, of.asarray])
def test_an_assigned_value_may_have_leading_axes_of_length_one(key, form):
    x = of.zeros((2, 3))
    x[key] = form([[[1.0, 2, 3]]])
    assert x.tolist() == [[1, 2, 3], [0, 0, 0]]
    with pytest.raises(ValueError, match="broadcast"):
        x[key] = form([[[1.0, 2, 3]]] * 2)
