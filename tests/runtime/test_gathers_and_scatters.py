"""The core's gathers and scatters against NumPy's, on each side of where they change method."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opforge
from opforge_core import _C

DTYPES = ["bool", "int8", "uint16", "int64", "float16", "float32", "float64", "complex64"]
UFUNCS = {"sum": np.add, "prod": np.multiply, "amax": np.maximum, "amin": np.minimum}


def numbers(random, shape, dtype):
    values = 1 + random.standard_normal(shape) / 4
    if np.dtype(dtype).kind == "c":
        values = values + 1j * random.standard_normal(shape) / 4
    elif np.dtype(dtype).kind != "f":
        values = random.integers(0 if dtype == "bool" else -9, 2 if dtype == "bool" else 9, shape)
    return np.asarray(values).astype(dtype)


def widened(array):
    return array.astype(
        np.result_type(array, np.float64) if array.dtype.kind in "fc" else array.dtype
    )


def in_any_layout(random, array):
    order = random.permutation(array.ndim)
    steps = tuple(slice(None, None, random.choice([1, 1, -1, 2])) for _ in array.shape)
    lengths = [n * abs(step.step) for n, step in zip(array.shape, steps, strict=True)]
    memory = np.empty([lengths[axis] for axis in order], array.dtype).transpose(np.argsort(order))
    memory[(*steps, ...)] = array
    return memory[(*steps, ...)]


def random_key(random, shape):
    """Now and then it is out of bounds, or its arrays don't broadcast."""
    key, axis = [], 0
    while axis < len(shape) and random.random() < 0.85:
        length, kind = shape[axis], random.integers(8)
        if kind < 3:
            lengths = [(3,), (2, 1), (2, 3), (1,), (0,), (2,)][random.integers(6)]
            indices = random.integers(
                -length, length + (random.random() < 0.1 or not length), lengths
            )
            key.append(in_any_layout(random, indices))
        elif kind == 3:
            key.append(
                in_any_layout(random, random.random(shape[axis : axis + random.integers(3)]) < 0.6)
            )
            axis += key[-1].ndim - 1
        elif kind == 4:
            key.append(int(random.integers(-length, length + 1)))
        elif kind == 5:
            key.append(slice(int(random.integers(-3, 3)), None, int(random.choice([1, 2, -1]))))
        else:
            key.append(None if kind == 6 else ...)
            axis -= 1
        axis += 1
    return tuple(key)


@pytest.mark.parametrize("dtype", [*DTYPES, "complex128"])
@pytest.mark.filterwarnings("error::DeprecationWarning")  # an old NumPy's, for a bad index
def test_any_key_selects_what_it_does_in_numpy(dtype):
    random = np.random.default_rng(list(dtype.encode()))
    for _ in range(300):
        shape = tuple(random.choice([0, 1, 2, 3, 3, 4, 9], random.integers(5)).tolist())
        x, key = in_any_layout(random, numbers(random, shape, dtype)), random_key(random, shape)
        try:
            expected = np.asarray(x[key])
        except (IndexError, DeprecationWarning):
            with pytest.raises(IndexError):
                _C.gather(x, key)
            with pytest.raises(IndexError):
                _C.selected_shape(shape, key)
            continue
        assert_array_equal(_C.gather(x, key), expected, strict=True)
        assert _C.selected_shape(shape, key) == expected.shape
        values = in_any_layout(random, numbers(random, expected.shape, dtype))
        places = np.asarray(np.arange(x.size).reshape(shape)[key]).ravel()
        written, summed, left = x.copy(), widened(x.copy()), x.copy()
        kept = np.zeros(len(places), dtype)
        for number, place in enumerate(places):
            written.flat[place] = values.flat[number]
            kept[number] = 0 if place in places[number + 1 :] else x.flat[place]
        np.add.at(summed.reshape(-1), places, widened(values).ravel())
        assert_array_equal(_C.scatter("set", in_any_layout(random, x), values, key), written)
        terms = values.astype("float32") if dtype == "float16" else values
        assert_array_equal(_C.scatter("sum", x.copy(), terms, key), summed.astype(dtype))
        assert_array_equal(_C.extract(left, key).ravel(), kept)
        assert not left.flat[places].any()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("shape", "axis", "index_shape", "is_expanded"),
    [
        ((700, 3), 1, (700, 5), False),  # blocks of many lanes, and a last shorter one
        ((3, 3000), 1, (2, 500), False),  # a block for each lane
        ((40, 30), 0, (60, 29), False),  # one block
        ((70_000,), 0, (300,), False),  # few values, sorted in several rounds
        ((9, 7), 0, (30, 7), True),
        ((9, 8), 0, (30, 8), True),  # vectorised rows
        ((4000, 17), 0, (900, 17), True),  # sorted rows
        ((2, 2500, 33), 1, (2, 40, 33), True),
    ],
)
def test_scatters_combine_in_order_and_round_once(dtype, shape, axis, index_shape, is_expanded):
    random = np.random.default_rng(0)
    x, values = numbers(random, shape, dtype), numbers(random, index_shape, dtype)
    if dtype.startswith("float"):
        x.flat[::11] = values.flat[::97] = np.nan
    few = random.integers(-shape[axis], shape[axis], max(2, index_shape[axis] // 3))
    indices = random.choice(few, (*index_shape[:-1], 1) if is_expanded else index_shape)
    indices = np.broadcast_to(indices, index_shape)
    key = list(np.indices(index_shape))
    key[axis] = indices
    x_, indices_, values_ = map(opforge.asarray, (x, indices, values))
    for name, ufunc in list(UFUNCS.items())[: 2 if dtype == "complex64" else 4]:
        expected = widened(x)
        with np.errstate(all="ignore"):
            ufunc.at(expected, tuple(key), widened(values))
            expected = expected.astype(dtype)
        found = opforge.scatter_reduce(x_, axis, indices_, values_, name)
        assert_array_equal(found.numpy(), expected, strict=True)
    outside = opforge.asarray(np.where(indices == indices.flat[-1], shape[axis], indices))
    with pytest.raises(IndexError, match=f"index {shape[axis]} is out of bounds for axis {axis}"):
        opforge.scatter_add(x_, axis, outside, values_)


@pytest.mark.parametrize("count", [254, 255, 256, 70_000])
def test_a_mean_counts_any_number_of_terms(count):
    indices, values = opforge.zeros(count, "int64"), opforge.full(count, 3.0)
    assert opforge.scatter_reduce(opforge.full(1, 3.0), 0, indices, values, "mean").item() == 3


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("width", [1, 2, 3, 4, 7, 32, 69])
def test_bags_of_any_width_are_summed_in_order(dtype, width):
    random = np.random.default_rng(0)
    table, picks = numbers(random, (20, width), dtype), random.integers(0, 20, (6, 11))
    weights, expected = numbers(random, picks.shape, dtype), np.zeros((6, width))
    for column in range(11):
        expected += widened(weights[:, column, None]) * table[picks[:, column]]
    table, picks, weights = map(opforge.asarray, (table, picks, weights))
    found = opforge.embedding_bag(table, picks, None, weights, "sum")
    assert_array_equal(found.numpy(), expected.astype(dtype))


@pytest.mark.parametrize("dtype", ["int8", "bool", "float32", "complex128"])
@pytest.mark.parametrize("shape", [(2, 3), (800, 3), (5, 9, 2), (3, 40), (2, 3, 2, 3, 2)])
def test_copies_of_short_and_long_rows(dtype, shape):
    random = np.random.default_rng(0)
    plain = numbers(random, shape, dtype)
    for x in (plain, np.asfortranarray(plain), in_any_layout(random, plain)):
        tensor, axes = opforge.asarray(x), tuple(range(x.ndim))
        assert_array_equal(opforge.roll(tensor, 5).numpy(), np.roll(x, 5))
        assert_array_equal(opforge.roll(tensor, axes, axes).numpy(), np.roll(x, axes, axes))
        for axis in axes:
            counts = random.integers(0, 7, shape[axis]).tolist()
            for repeats in (9, 0, counts):
                found = opforge.repeat(tensor, repeats, axis)
                assert_array_equal(found.numpy(), np.repeat(x, repeats, axis), strict=True)
            assert_array_equal(opforge.diff(tensor, axis, 2).numpy(), np.diff(x, 2, axis))
            joined = opforge.concat([tensor, opforge.flip(tensor)], axis)
            assert_array_equal(joined.numpy(), np.concatenate([x, np.flip(x)], axis))


@pytest.mark.parametrize("count", [511, 512, 1025])
def test_a_long_range_is_rounded_once(count):
    expected = np.arange(count) * 0.3 + 0.1
    for dtype in ("float16", "float32", "float64"):
        found = opforge.arange(0.1, expected[-1] + 0.1, 0.3, dtype=dtype)
        assert_array_equal(found.numpy(), expected.astype(dtype), strict=True)
    assert opforge.arange(7, 7 - 3 * count, -3, dtype="int16").tolist() == [
        *range(7, 7 - 3 * count, -3)
    ]
