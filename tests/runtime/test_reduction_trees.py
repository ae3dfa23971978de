"""Every element enters its result once, at the lengths where a reduction's tree changes form."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opforge as of

EDGES = (8, 16, 32, 64, 128, 256, 512, 1024, 4096, 8192)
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
