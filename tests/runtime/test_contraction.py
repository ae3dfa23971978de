"""The core's strided matrix product, in each instruction set and with any number of threads."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import opforge
from opforge_core import _C
from opforge_core._instruction_sets import BEST


def whole_numbers(random, shape, dtype):
    """In a random layout. Their sums are exact, in any order."""
    order = random.permutation(len(shape))
    array = random.integers(-4, 5, [shape[axis] for axis in order]).astype(dtype)
    array = array.transpose(np.argsort(order))
    return np.flip(array, random.integers(len(shape))) if random.random() < 0.3 else array


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("instruction_set", _C.instruction_sets())
def test_it_sums_the_axes_that_the_result_lacks(instruction_set, dtype):
    random = np.random.default_rng(0)
    for _ in range(150):
        # Two axes each for the batch, the rows, the columns and the sum.
        lengths = random.choice([1, 1, 2, 3, 5, 17, 35, 70], 8)
        while lengths.prod() > 200_000:
            lengths[random.integers(8)] = 1
        lacking = np.repeat([3, 1, 0, 2], 2)
        a, b, out, start = (
            whole_numbers(random, np.where(lacking == i, 1, lengths), dtype) for i in (0, 1, 2, 2)
        )
        adds, has_start = random.random(2) < 0.5
        expected = (a * b).sum((6, 7), keepdims=True) + adds * out + has_start * start
        _C.contract(a, b, out, start if has_start else None, adds, instruction_set)
        np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("adds", [False, True])
@pytest.mark.parametrize("terms", [40_960, 40_961, 100_000])
@pytest.mark.parametrize(("batch", "rows"), [(1, 50), (19, 1)], ids=["two strips", "in lanes"])
def test_a_sum_in_several_stretches_has_each_term_once(batch, rows, terms, adds):
    random = np.random.default_rng(0)
    a, b, out, start = (
        random.integers(-4, 5, shape, np.int8).astype("f")
        for shape in [(terms, rows, 1, batch), (terms, 1, 2, batch), *[(1, rows, 2, batch)] * 2]
    )
    expected = np.einsum("kmjb,kinb->mnb", a, b) + adds * out + start
    _C.contract(a, b, out, start, adds, BEST)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("value", [0.37, 1.0003])
def test_a_long_float32_sum_does_not_drift(value):
    """As many terms as 256 images of 224 x 224 give a weight's gradient."""
    a, b = (np.broadcast_to(np.float32(each), 256 * 224 * 224) for each in (value, 1))
    out = np.empty(1, "f")
    _C.contract(a, b, out, None, False, BEST)
    np.testing.assert_allclose(out, float(a[0]) * a.size, 1e-5)


@pytest.fixture
def threads():
    before = opforge.get_num_threads()
    yield opforge.set_num_threads
    opforge.set_num_threads(before)


@pytest.mark.parametrize("image_step", [2000, 1], ids=["images apart", "images overlap"])
def test_threads_change_no_bit_even_where_the_result_overlaps_itself(threads, image_step):
    random = np.random.default_rng(0)
    a, b = random.random((4, 1100, 1, 40), "f"), random.random((1, 1, 70, 40), "f")
    found = []
    for count in (1, 3):
        threads(count)
        total, apart = np.zeros(8000, "f"), np.empty((4, 1100, 70, 1), "f")
        windows = as_strided(total, apart.shape, (4 * image_step, 4, 4, 0))
        _C.contract(a, b, windows, None, True, BEST)
        _C.contract(a, b, apart, None, False, BEST)
        found.append((total.tobytes(), apart.tobytes()))
    assert found[0] == found[1]
    image, row, column, _ = np.indices(apart.shape)
    places = image * image_step + row + column
    np.testing.assert_allclose(total, np.bincount(places.ravel(), apart.ravel(), 8000), 1e-5)


def test_it_refuses_arrays_that_do_not_fit():
    a, b, out = np.ones((2, 1, 3)), np.ones((1, 4, 3)), np.ones((2, 4, 1))
    for arrays in [(a, b[..., :2], out, None), (a, b, out[:1], None), (a, b, out, a)]:
        with pytest.raises(ValueError, match="each axis needs one positive length"):
            _C.contract(*arrays, False, "baseline")
    for arrays in [(a.astype("f"), b, out, None), (a, b[0], out, None), (a, b, out, 0.0)]:
        with pytest.raises(TypeError, match="aligned arrays of one rank"):
            _C.contract(*arrays, False, "baseline")
