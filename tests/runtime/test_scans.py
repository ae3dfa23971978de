"""Scans in C, at the lengths and layouts where their tiles change form; and `int` arguments."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of

LENGTHS = [0, 1, 2, 3, 7, 8, 9, 31, 63, 64, 65, 136, 511, 512, 513, 2048, 4095, 4096, 4097, 13000]


def sums_from_zero(values, axis):
    """NumPy 2.0 has no cumulative_sum."""
    return np.insert(np.cumsum(values, axis), 0, 0, axis)


@pytest.fixture(scope="module")
def pack(build_pack):
    return build_pack("""
        format: 1
        pack: scanned
        ops:
          affine:
            doc: A recurrence, whose combine does not commute, with every stage and a position.
            kind: scan
            args: [a, b, label: int]
            params: {gain: int = 1}
            results: [value, odd: bool]
            dtypes: [int64]
            start: 1, 0, False
            element: a, b * gain + position + label, label % 2 == 1
            combine: left[0] * right[0], right[0] * left[1] + right[1], left[2] != right[2]
            finish: state[1] + gain, state[2]
          weighted_sums:
            doc: Running sums of x times its label.
            kind: scan
            args: [x, label: int]
            dtypes: [float32]
            element: x * label
            combine: left + right
            backward: {x: "flip(cumulative_sum(flip(grad, axis), axis), axis) * label"}
          remainder_of_label:
            doc: Shows the precision in which a label meets a float.
            args: [x, label: int]
            params: {ignore: int = -100}
            dtypes: [float32, float64]
            kernel: 0 if label == ignore else x * (label + 1) - 16777216
            backward: auto
    """)


def one_by_one(a, b, label, gain, axis):
    a, b, label = (np.moveaxis(each, axis, 0) for each in np.broadcast_arrays(a, b, label))
    values = np.zeros((len(a) + 1, *a.shape[1:]), np.int64)
    for i in range(len(a)):
        values[i + 1 : i + 2] = a[i : i + 1] * values[i] + b[i : i + 1] * gain + i + label[i]
    return np.moveaxis(values + gain, 0, axis)


@pytest.mark.parametrize("dtype", ["i1", "i2", "f2", "f4", "f8", "c16"])
@pytest.mark.parametrize("lanes", [1, 3, 9, 21])
def test_every_layout_has_the_bits_of_the_python_scan(dtype, lanes):
    random = np.random.default_rng(lanes)
    for length in LENGTHS:
        rows = random.uniform(-9, 9, (lanes, length)).astype(dtype)
        expected = of.cumulative_sum(of.asarray(rows, device="numpy"), 1, dtype).numpy()
        backwards, spaced = rows[:, ::-1].copy()[:, ::-1], np.repeat(rows, 2, 1)[:, ::2]
        for values in (rows, backwards, spaced, np.asfortranarray(rows)):
            assert_array_equal(of.cumulative_sum(values, 1, dtype), expected, strict=True)
        assert_array_equal(of.cumulative_sum(rows.T.copy(), 0, dtype), expected.T)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((0,), 0), ((2, 0), 1), ((0, 2), 1), ((1,), 0), ((700, 3), 1), ((2, 2500), 1), ((40, 300), 0),
     ((3, 70, 5), 1)],
)  # fmt: skip
def test_stages_see_their_operands_in_order(pack, device, shape, axis):
    random = np.random.default_rng(0)
    a, b = random.integers(-4, 5, (2, *shape)) | 1
    label = random.integers(0, 9, shape[-1:], np.uint8)
    operands = [of.asarray(each, device=device) for each in (a, b, label)]
    value, odd = pack.affine(*operands, axis, 3, include_initial=True)
    assert_array_equal(value.numpy(), one_by_one(a, b, label.astype(int), 3, axis))
    counts = sums_from_zero(np.broadcast_to(label, shape) % 2, axis)
    assert_array_equal(odd.numpy(), counts % 2 == 1)


@pytest.mark.parametrize("shape", [(1_000_003,), (1 << 18,), (70_000, 9), (9, 70_000)])
def test_threads_change_nothing(shape):
    x = np.random.default_rng(0).uniform(0, 1, shape).astype(np.float32)
    axis, before, found = int(np.argmax(shape)), of.get_num_threads(), []
    try:
        for threads in (1, 2, 5):
            of.set_num_threads(threads)
            found.append(of.cumulative_sum(x, axis).numpy())
            assert_array_equal(of.cumulative_sum(x > 0.5, axis), np.cumsum(x > 0.5, axis))
    finally:
        of.set_num_threads(before)
    assert all(np.array_equal(each, found[0]) for each in found)
    bound = np.log2(shape[axis]) * np.finfo("f4").eps  # half an eps a level, up and down again
    assert_allclose(found[0], np.cumsum(x, axis, np.float64), rtol=bound)


@pytest.mark.parametrize("dtype", ["i1", "f2", "f4"])
@pytest.mark.parametrize(
    "shape", [(1025,), (3, 2100), (2100, 3), (70, 5), (2, 1100, 3), (9, 3, 64)]
)
def test_a_scan_that_never_rounds_goes_on_across_its_stretches(shape, dtype):
    values = np.random.default_rng(0).integers(-60, 60, shape).astype(dtype)
    if dtype != "i1":
        values.flat[values.size * 9 // 10] = np.nan
    for array in (values, values.T, values[::-1]):
        for axis in range(array.ndim):
            peaks, places = np.maximum.accumulate(array, axis), np.indices(array.shape)[axis]
            is_new = (array == peaks) | np.isnan(array)
            found = of.cummax(array, axis)
            assert_array_equal(found.values, peaks, strict=True)
            assert_array_equal(found.indices, np.maximum.accumulate(places * is_new, axis))
            if dtype == "i1":
                for each in (array, array.astype("i8")):
                    expected = sums_from_zero(each, axis)
                    assert_array_equal(
                        of.cumulative_sum(each, axis, include_initial=True), expected
                    )


def test_only_the_result_is_of_the_size_of_the_batch():
    x = of.ones((512, 2048), "float16")
    of.cumulative_prod(x[:1], 1)
    tracemalloc.start()
    result = of.cumulative_prod(x, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * result.size + 100_000 * of.get_num_threads()


def test_a_label_takes_the_precision_of_the_float_beside_it(pack, device):
    label = of.asarray([2**24, 2**24 + 2], device=device)
    for dtype, expected in (("float32", 0), ("float64", 1)):
        x = of.ones(2, dtype, device)
        x.requires_grad = True
        result = pack.remainder_of_label(x, label, ignore=2**24 + 2)
        assert_array_equal(result.detach().numpy(), np.array([expected, 0], dtype), strict=True)
        result.sum().backward()
        assert x.grad.tolist() == [2**24 + expected, 0]
    labels = of.asarray([2**24 + 1, -(2**24)], device=device)
    assert pack.weighted_sums(of.ones(2, "float32", device), labels).tolist() == [2**24, 0]


def test_a_label_must_be_an_integer(pack):
    x = np.ones(2, np.float32)
    for function in (pack.remainder_of_label, pack.numpy.remainder_of_label):
        assert_allclose(function(x, np.array([1, 2], np.int8), 2), [2 - 2**24, 0])
        with pytest.raises(TypeError, match="'label' must be of an integer dtype, not float32"):
            function(x, x, 2)
