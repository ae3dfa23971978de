"""Every element enters its result once, at the lengths where a reduction's tree changes form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of

EDGES = (8, 16, 32, 64, 128, 256, 512, 1024, 4096, 8192, 16384)
LENGTHS = [1, 3, 300, 1500, *(edge + step for edge in EDGES for step in (-1, 0, 1))]


@pytest.mark.parametrize("dtype", ["i1", "i8", "f2", "f4", "f8", "c16"])
@pytest.mark.parametrize("results", [1, 2, 17, 65, 130])
def test_along_and_across_rows(dtype, results):
    random = np.random.default_rng(results)
    for length in LENGTHS:
        rows = random.integers(-9, 10, (results, length)).astype(dtype)
        for values, axis in ((rows, 1), (rows.T.copy(), 0), (rows[:, ::-1], 1)):
            x = of.asarray(values)
            wide = {"f2": "f4"}.get(dtype)
            assert_array_equal(of.sum(x, axis, wide), values.sum(axis, wide))
            assert_array_equal(of.all(x != 9, axis), (values != 9).all(axis))
            if dtype != "c16":
                assert_array_equal(of.argmax(x, axis), values.argmax(axis))


@pytest.mark.parametrize("length", [33, 128, 1025])
@pytest.mark.parametrize("special", [np.nan, 1.0])
def test_an_extreme_is_found_at_every_position(length, special):
    values = np.zeros((length, length), np.float32)
    np.fill_diagonal(values, special)
    for axis in (0, 1):
        assert_array_equal(of.max(values, axis), np.full(length, special))
        assert_array_equal(of.argmax(values, axis), np.arange(length))


@pytest.mark.parametrize("dtype", ["i1", "f4", "f8"])
@pytest.mark.parametrize("shape", [(3, 5000), (700, 9), (4, 130, 3), (2, 300, 260)])
def test_the_first_of_equals_is_found_in_any_layout(shape, dtype, device):
    values = np.random.default_rng(0).integers(0, 120, shape).astype(dtype)
    for array in (values, values.T, values[..., ::-1], np.asfortranarray(values), values[:, ::2]):
        x = of.asarray(array, device=device)
        for axis in (None, *range(array.ndim)):
            assert_array_equal(of.argmax(x, axis).numpy(), array.argmax(axis))
            assert_array_equal(of.argmin(x, axis).numpy(), array.argmin(axis))


def layouts_of(values):
    yield from (values, values.T, values[..., ::-1], values[..., 1:], values[::2])
    yield np.broadcast_to(values[..., :1], values.shape)
    yield np.broadcast_to(values[:1], values.shape)


@pytest.mark.parametrize("dtype", ["i1", "i2", "f4", "f8", "c8"])
@pytest.mark.parametrize(
    "shape",
    [(9001, 3), (1024, 2), (517, 17), (600, 64), (2, 2700, 3), (3, 9, 70), (9, 5, 21), (17, 2070),
     (2, 3, 8200)],
)  # fmt: skip
def test_any_axes_of_any_layout(shape, dtype):
    values = np.random.default_rng(0).integers(-99, 100, shape).astype(dtype)
    for array in layouts_of(values):
        x = of.asarray(array)
        for axis in (None, *range(array.ndim), (0, -1)):
            assert_array_equal(of.sum(x, axis), array.sum(axis))
            assert_array_equal(of.any(x == 99, axis), (array == 99).any(axis))
            assert_array_equal(of.count_nonzero(x, axis), np.count_nonzero(array, axis))
            if dtype != "c8" and axis != (0, -1):
                assert_array_equal(of.argmin(x, axis), array.argmin(axis))


@pytest.mark.parametrize("dtype", ["i1", "i2", "f4"])
@pytest.mark.parametrize("columns", [63, 64, 127, 128, 5000])
def test_positions_that_lie_far_apart(dtype, columns):
    values = np.zeros((columns, 520), dtype).T
    for row in (0, 65, 450, 511, 519):
        values[...] = 0
        values[row:, -1] = 1
        assert of.argmax(values).item() == values.argmax()


@pytest.mark.parametrize(
    ("shape", "axis"), [((600_011,), 0), ((200_003, 3), 0), ((3, 300_007), 1), ((5003, 131), 0),
                        ((5003, 131), 1)],
)  # fmt: skip
def test_a_long_sum_is_pairwise_on_any_number_of_threads(shape, axis):
    x = np.random.default_rng(0).uniform(0.1, 0.1001, shape).astype(np.float32)
    before, found = of.get_num_threads(), []
    try:
        for threads in (1, 2, 5):
            of.set_num_threads(threads)
            found.append(of.sum(x, axis).numpy())
    finally:
        of.set_num_threads(before)
    assert all(np.array_equal(each, found[0]) for each in found)
    assert_allclose(found[0], x.sum(axis, np.float64), rtol=3 * np.finfo("f4").eps)


def test_a_row_in_a_block_has_the_bits_that_it_has_in_lanes():
    random = np.random.default_rng(0)
    for length in (*range(1, 137), 192, 197, 256, 300, 512, 768, 1000, 1023, 1024, 1048, 2051):
        x = random.standard_normal((64, length), np.float32)
        for function in (of.softmax, of.log_softmax):  # three rows are too few for lanes
            assert_array_equal(function(x[:3], 1), function(x.T.copy(), 0).T[:3])
        assert_allclose(of.softmax(x, 1).numpy().sum(1, np.float64), 1, rtol=1e-6)


@pytest.fixture(scope="module")
def weighing(build_pack):
    return build_pack("""
        format: 1
        pack: weighing
        ops:
          moment:
            doc: A sum that uses two tensors, a parameter and the position.
            kind: reduction
            args: [x, weight]
            params: {shift: int = 0}
            dtypes: [int64]
            element: x * (position + shift) + weight
            combine: left + right
          rise:
            doc: From the first smallest element to the last largest.
            kind: reduction
            args: [x]
            dtypes: [int16]
            result: int64
            element: x, position, x, position
            combine: |
              is_low = left[0] <= right[0] if left[1] < right[1] else left[0] < right[0]
              is_high = left[2] > right[2] if left[3] < right[3] else left[2] >= right[2]
              low, high = left if is_low else right, left if is_high else right
              low[0], low[1], high[2], high[3]
            finish: state[3] - state[1]
          damped:
            doc: A costly pass that replaces the row that it reads.
            signature: (n)->(n)
            args: [x]
            dtypes: [float64]
            kernel: |
              sizes = 1 + x * (2 + x * (3 + x * (4 + x * (5 + x * (6 + x * (7 + x))))))
              exp(sizes / sum(sizes))
            backward: none
    """)


@pytest.mark.parametrize("shape", [(70, 700), (1003, 3)])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_state_may_keep_several_positions(weighing, shape, axis):
    x = np.random.default_rng(0).integers(0, 40, shape, np.int16)
    last_largest = shape[axis] - 1 - np.flip(x, axis).argmax(axis)
    assert_array_equal(weighing.rise(x, axis=axis), last_largest - x.argmin(axis))


@pytest.mark.parametrize("shape", [(70, 300), (1003, 3), (9, 4100), (20, 13)])
@pytest.mark.parametrize("axis", [0, 1])
def test_an_element_sees_broadcast_operands_and_its_position(weighing, shape, axis):
    x, weights = np.random.default_rng(0).integers(-9, 10, (2, *shape))
    for weight in (weights, weights[0], weights[:, :1], weights[:1, :1], weights.astype("i1")):
        expected = (x * (np.indices(shape)[axis] + 5) + weight).sum(axis)
        assert_array_equal(weighing.moment(x, weight, axis=axis, shift=5), expected)


@pytest.mark.parametrize("length", [15, 17, 130, 1041])
def test_a_pass_in_place_takes_each_element_once(weighing, length):
    x = np.random.default_rng(0).uniform(1, 2, length)
    sizes = np.polyval([1, 7, 6, 5, 4, 3, 2, 1], x)
    assert_allclose(weighing.damped(x), np.exp(sizes / sizes.sum()), rtol=1e-14)


@pytest.fixture(scope="module")
def wide(build_pack):
    def entry(parts):
        return f"""
          multiples_{parts}:
            doc: The first multiples of the sum, weighted by powers of 10.
            kind: reduction
            args: [x]
            dtypes: [float64]
            element: {", ".join(f"{i + 1} * x" for i in range(parts))}
            combine: {", ".join(f"left[{i}] + right[{i}]" for i in range(parts))}
            finish: {" + ".join(f"{10**i} * state[{i}]" for i in range(parts))}
            backward: none"""

    heading = """
        format: 1
        pack: wide_states
        ops:"""
    return build_pack(heading + entry(6) + entry(8))


@pytest.mark.parametrize("axis", [0, 1, None])
@pytest.mark.parametrize(("parts", "weight"), [(6, 654321), (8, 87654321)])
def test_a_cheap_combine_of_many_parts(wide, parts, weight, axis):
    values = np.random.default_rng(0).integers(-9, 10, (67, 1031)).astype(float)
    found = getattr(wide, f"multiples_{parts}")(of.asarray(values), axis=axis)
    assert_array_equal(found, weight * values.sum(axis))
