"""Python's integers have no dtype until they meet the target's."""

from collections import deque

import numpy as np
import pytest

import opforge as of

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


@pytest.mark.parametrize("key", [slice(None), [0, 1, 2], [True] * 3], ids=str)
@pytest.mark.parametrize("sequence", [list, tuple, deque])
@pytest.mark.parametrize("dtype", INTEGERS)
def test_they_fit_exactly_or_raise(dtype, sequence, key, device):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    y = of.zeros(3, dtype, device)
    y[key] = sequence([low, True, high])
    for outside in (low - 1, high + 1, 2**70):
        with pytest.raises(OverflowError):
            y[key] = sequence([outside, 1, 2])
    assert y.tolist() == [low, 1, high]


@pytest.mark.parametrize(
    "value", [range(255, 257), [[1, 300]], np.int64(300), [np.int64(-1), 1], [-1, 2**63]], ids=repr
)
def test_no_form_of_integer_wraps(value):
    y = of.zeros((1, 2), of.uint8)
    with pytest.raises(OverflowError):
        y[...] = value
    assert not y.any()


def test_other_kinds_follow_same_kind():
    real, whole, truth = of.zeros(2, of.float32), of.zeros(2, of.uint8), of.zeros(2, of.bool)
    real[:], whole[:], truth[:] = [2**70, 1], np.int64(3), [True, False]
    whole[:0] = truth[:0] = []
    for target, value in ((whole, [1.0, 2]), (truth, [1, 0]), (real, [1j, 0]), (real, ["1", "2"])):
        with pytest.raises(TypeError):
            target[:] = value
    assert (real.tolist(), whole.tolist(), truth.tolist()) == ([2**70, 1], [3, 3], [True, False])
    real[:] = [2**70, 0.5]
    assert real.tolist() == [2**70, 0.5]


def test_asarray_checks_any_sequence():
    with pytest.raises(OverflowError):
        of.asarray(deque([300]), of.int8)
