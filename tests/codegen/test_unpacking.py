"""Unpacking Python values in an expression on whole tensors."""

import pytest

import opforge

SPEC = """
format: 1
pack: unpacking
ops:
  swap_lengths:
    doc: A matrix's elements, in the shape of its transpose, times the first of two factors.
    kind: composite
    args: [x]
    params: {factors: ints}
    dtypes: floats
    kernel: |
      if x.ndim == 0:
          return x
      rows, columns = x.shape
      first, _ = factors
      return reshape(x, (columns, rows)) * first
    cases: [{x: [2, 3], factors: [2, 5]}]
"""


@pytest.fixture(scope="module")
def swap_lengths(build_pack):
    return build_pack(SPEC, no_c=True).swap_lengths


def test_a_shape_and_a_parameter_unpack(swap_lengths):
    result = swap_lengths(opforge.arange(6.0).reshape(2, 3), (2, 5))
    assert result.tolist() == [[0, 2], [4, 6], [8, 10]]


def test_a_branch_not_taken_unpacks_nothing(swap_lengths):
    assert swap_lengths(opforge.asarray(3.0), (2, 5)).item() == 3


@pytest.mark.parametrize(("shape", "factors"), [((6,), (2, 5)), ((1, 2, 3), (2, 5)), ((2, 3), 2)])
def test_another_count_is_an_error(swap_lengths, shape, factors):
    with pytest.raises(ValueError, match="into 2 names"):
        swap_lengths(opforge.ones(shape), factors)
