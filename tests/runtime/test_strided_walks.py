"""Copies and elementwise loops over short rows, tiles and broadcast lines, at each path's edges."""

import itertools

import numpy as np
import pytest

import opforge as of

DTYPES = ["uint8", "float16", "float32", "float64", "complex128"]  # one of each size


def numbers(shape, dtype):
    return np.random.default_rng(shape).integers(0, 100, shape).astype(dtype)


def shared(array):
    return of.asarray(array, copy=False)


def check(view):
    """As an input of a copy, a conversion and a loop, and as the target of each."""
    x, plain = shared(view), view.copy(order="C")
    assert np.array_equal(of.reshape(x, (-1,)).numpy(), plain.ravel())
    for dtype in (view.dtype, np.complex128):
        target = np.zeros(view.shape, dtype)
        shared(target)[...] = x
        assert np.array_equal(target, plain)
    other = numbers(view.shape, view.dtype)
    y, out = shared(other), np.zeros_like(plain)
    of.subtract(y, x, out=shared(out))
    assert np.array_equal(out, other - plain)

    outside = view.base.sum(dtype=complex) - view.sum(dtype=complex)
    x[...] = y
    assert np.array_equal(view, other)
    of.add(x, shared(plain), out=x)
    assert np.array_equal(view, other + plain)
    assert view.base.sum(dtype=complex) - view.sum(dtype=complex) == outside


@pytest.mark.parametrize("dtype", DTYPES)
def test_short_rows(dtype):
    lengths = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 128, 129]
    for rows, columns in itertools.product([3, 4, 777], lengths):
        check(numbers((rows, columns + 1), dtype)[:, 1:])
        check(numbers((rows, 2 * columns), dtype)[::-1, ::2])


@pytest.mark.parametrize("dtype", DTYPES)
def test_transposed_tiles(dtype):
    for shape in itertools.product([3, 7, 8, 16, 17, 64, 75, 531], repeat=2):
        check(numbers(shape, dtype).T)
    check(numbers((131, 70), dtype)[::-1, ::-1].T)
    check(numbers((131, 70), dtype)[:, ::2].T)
    check(numbers((7001, 19), dtype).T)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_any_axis_may_be_the_dense_one(dtype, order):
    check(numbers((9, 67, 70), dtype).transpose(order))


@pytest.mark.parametrize("dtype", DTYPES)
def test_broadcast_rows_and_columns(dtype):
    for rows, columns in itertools.product([2, 5, 70], [3, 15, 63, 64, 100, 9001]):
        whole = numbers((rows, columns), dtype)
        for line in (whole[1], whole[:, 1:2], whole[1].astype("complex128")):
            result = of.subtract(shared(whole), shared(line))
            assert np.array_equal(result.numpy(), whole - line)


def test_threads_may_start_within_a_tile():
    before = of.get_num_threads()
    of.set_num_threads(3)
    try:
        check(numbers((1031, 3, 517), "float32").T)
    finally:
        of.set_num_threads(before)
