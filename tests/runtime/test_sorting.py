"""Sorting and selecting against NumPy's stable sort, across each change of method."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opforge as of

LENGTHS = [1, 2, 3, 8, 9, 17, 64, 127, 256, 257, 700, 5000]
DTYPES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
DTYPES += ["float16", "float32", "float64"]


def rows_of(dtype, n):
    """A row for each kind of data: any bits, ties, neighbours, special values, and in order."""
    rng, dtype = np.random.default_rng(n), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random((3, n)) < [[0.5], [0.02], [1]]
    words = np.dtype(f"u{dtype.itemsize}")
    bits = rng.integers(0, np.iinfo(words).max, n, words, endpoint=True)
    # Far apart, so that a key loses its low bits to its place, and then close together.
    clustered = (rng.choice(bits, 3)[rng.integers(0, 3, n)] ^ (bits & 63)).view(dtype)
    rows = [bits.view(dtype), clustered, rng.integers(0, 5, n), np.full(n, 3)]
    if dtype.kind == "f":
        plain = rng.normal(size=n)
        rows += [plain, np.where(plain > 0, plain, 0), np.round(plain)]
        rows += [rng.choice([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 1], n)]
    else:
        rows += [rng.choice(np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype), n)]
    ascending = np.sort(rows[4], stable=True)
    return np.array([row.astype(dtype) for row in (*rows, ascending, ascending[::-1])])


def stable_order(x, descending):
    if not descending:
        return np.argsort(x, -1, stable=True)
    return x.shape[-1] - 1 - np.argsort(x[..., ::-1], -1, stable=True)[..., ::-1]


def assert_same_bits(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert np.asarray(found).tobytes() == expected.tobytes()


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_sorting_and_topk_are_stable(dtype, descending):
    for n in LENGTHS:
        x = rows_of(dtype, n)
        order, tensor = stable_order(x, descending), of.asarray(x)
        ordered = np.take_along_axis(x, order, -1)
        assert_array_equal(of.argsort(tensor, descending=descending), order)
        assert_same_bits(of.sort(tensor, descending=descending), ordered)
        for row, expected in zip(x, ordered, strict=True):  # no other row's NaN gives it away
            assert_same_bits(of.sort(of.asarray(row), descending=descending), expected)
        for k in {min(n, each) for each in (0, 1, 2, 8, 9, 70, 300, n)}:
            values, indices = of.topk(tensor, k, largest=descending)
            assert_array_equal(indices, order[:, :k])
            assert_same_bits(values, ordered[:, :k])
            unsorted = of.topk(tensor, k, largest=descending, sorted=False)
            assert_array_equal(unsorted.indices, np.sort(order[:, :k]))


@pytest.mark.parametrize("dtype", ["bool", "int16", "float32"])
def test_the_largest_of_many_along_a_leading_axis(dtype):
    x = rows_of(dtype, 5000)
    first = stable_order(x, True)[:, :1]
    values, indices = of.topk(of.asarray(x.T.copy()), 1, 0)
    assert_array_equal(indices, first.T)
    assert_same_bits(values, np.take_along_axis(x, first, 1).T)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_medians(dtype):
    for n in [*range(1, 40), 127, 128, 129, 256, 257, 700, 5000]:
        x = rows_of(dtype, n)
        x = np.concatenate([x, np.where(np.isnan(x), np.inf, x), np.sort(x)])
        ordered = np.where(np.isnan(x).any(1, keepdims=True), np.nan, np.sort(x))
        low, high = ordered[:, (n - 1) // 2], ordered[:, n // 2]
        assert_array_equal(of.median(of.asarray(x), 1, method="lower"), low)
        assert_array_equal(-of.median(-of.asarray(x), 1, method="lower"), high)
        with np.errstate(all="ignore"):
            halfway = np.where(np.isfinite(low + high), (low + high) / 2, low / 2 + high / 2)
        assert_array_equal(of.median(of.asarray(x), 1), halfway)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_searchsorted(dtype, side):
    wanted = rows_of(dtype, 257)
    for n in (0, 1, 2, 3, 8, 257, 700):
        for row in rows_of(dtype, n or 1)[:, :n]:
            order = np.argsort(row)
            for x in (wanted[0, :255], wanted.T, unaligned(wanted)):
                found = of.searchsorted(
                    of.asarray(row), of.asarray(x), side, sorter=of.asarray(order)
                )
                assert_array_equal(found, np.searchsorted(row, x, side, order))


def unaligned(x):
    moved = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    moved[...] = x
    return moved


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64"])
@pytest.mark.parametrize(
    "layout",
    [np.asarray, np.transpose, np.flip, unaligned, lambda x: np.broadcast_to(x[:, :1], x.shape)],
)
def test_every_axis_of_every_layout(dtype, layout):
    x = layout(np.random.default_rng(0).normal(0, 2, (3, 19, 35)).round().astype(dtype))
    tensor = of.asarray(x)
    for axis in range(3):
        order = np.moveaxis(stable_order(np.moveaxis(x, axis, -1), True), -1, axis)
        ordered = np.take_along_axis(x, order, axis)
        assert_array_equal(of.argsort(tensor, axis, True), order)
        assert_same_bits(of.sort(tensor, axis, True), ordered)
        assert_array_equal(of.topk(tensor, 2, axis).indices, order.take([0, 1], axis))
        assert_same_bits(of.topk(tensor, 2, axis).values, ordered.take([0, 1], axis))
        assert_array_equal(of.median(tensor, axis), np.median(x, axis))


@pytest.mark.parametrize("dtype", [*DTYPES, "complex64"])
def test_unique_values_are_each_the_first_of_their_kind(dtype):
    for n in (1, 9, 700):
        rows = rows_of("float32", 2 * n)[4:].view(dtype) if "c" in dtype else rows_of(dtype, n)
        for row in rows:
            if dtype == "float16":  # a composite widens it, which drops a NaN's payload
                row = np.where(np.isnan(row), np.copysign(np.float16("nan"), row), row)
            values, *rest = np.unique(row, True, True, True, equal_nan=False)
            tensor = of.asarray(row)
            for found in (of.unique_all(tensor), of.unique_counts(tensor)):
                assert_same_bits(found.values, values)
                assert_array_equal(found.counts, rest[2])
            assert_same_bits(of.unique_values(tensor), values)
            assert_array_equal(of.unique_all(tensor).indices, rest[0])
            assert_array_equal(of.unique_inverse(tensor).inverse_indices, rest[1])


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("unique", [of.unique_values, lambda x: of.unique_counts(x).values])
def test_the_input_of_unique_may_be_written_before_backward(unique, dtype):
    leaf = of.asarray([2.0, 1, 2], dtype=dtype).requires_grad_()
    for _ in range(12):  # past the calls after which a formula is replayed
        x = leaf * 1
        values = unique(x)
        x *= 0
        (found,) = of.autograd.grad(values, leaf, of.asarray([3.0, 8], dtype=dtype))
        assert found.tolist() == [4, 3, 4]


@pytest.mark.parametrize("share", [0, 0.002, 0.05, 0.5, 1])
@pytest.mark.parametrize("shape", [(0,), (3, 0), (1,), (5003,), (700, 3), (3, 5, 67), (40, 9, 1)])
def test_nonzero(shape, share):
    mask = np.random.default_rng(1).random(shape) < share
    for x in (mask, mask.T, mask * -2.5, mask * 1j):
        assert_array_equal(np.stack(of.nonzero(of.asarray(x))), np.stack(np.nonzero(x)))
