"""Random calls on every dtype against NumPy, with operands and `out` anywhere in one buffer.

test_layouts.py has views, and long rows on a few dtypes.
"""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as nps
from numpy.testing import assert_array_equal

import opforge as of

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
dtypes = st.sampled_from(of.supported_dtypes("add"))
shapes = nps.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4) | st.sampled_from(
    [(17,), (2, 65), (67, 3), (3, 1, 40), (1100,), (1,) * 61 + (2, 1, 3)]
)


class Memory:
    """Two buffers alike, one for opforge and one for NumPy. Arrays in them overlap as they fall."""

    def __init__(self, data, device):
        self.draw, self.device = data.draw, device
        self.random = np.random.default_rng(data.draw(st.integers(0, 99)))
        self.ours, self.theirs = np.zeros((2, 1 << 17), np.uint8)

    def place(self, shape, dtype):
        """A tensor and its twin, with random strides, and small whole numbers that add exactly."""
        axes = [axis for axis, length in enumerate(shape) if length > 1]
        strides, step = [0] * len(shape), dtype.itemsize
        for axis in self.draw(st.permutations(axes)):
            strides[axis] = step * self.draw(st.sampled_from([1, 1, -1, 2]))
            step = abs(strides[axis]) * shape[axis]
        offset = -sum(min(0, strides[axis]) * (shape[axis] - 1) for axis in axes)
        offset += self.draw(st.sampled_from([0, 0, 16, 48, 3, 1 << 16]))
        ours, theirs = (
            np.ndarray(shape, dtype, buffer, offset, strides) for buffer in (self.ours, self.theirs)
        )
        ours[...] = theirs[...] = self.random.integers(-2 * (dtype.kind != "u"), 3, shape)
        return of.asarray(ours, device=self.device), theirs

    def place_out(self, like):
        """Filling it would spoil operands of other dtypes, so the buffers are put back."""
        kept = self.ours.copy()
        wider = dtypes.filter(lambda dtype: np.can_cast(like.dtype, dtype, "same_kind"))
        placed = self.place(like.shape, self.draw(st.just(like.dtype) | wider))
        self.ours[...] = self.theirs[...] = kept
        return placed

    def check(self, call, expected):
        """With `out`, nothing else in the buffer may change."""
        expected = np.array(expected)
        assert_array_equal(call().numpy(), expected, strict=True)
        out, twin = self.place_out(expected)
        assert call(out=out) is out
        twin[...] = expected
        assert_array_equal(out.numpy(), twin)
        out[...] = twin  # NaNs and zeros may differ in their bits
        assert_array_equal(self.ours, self.theirs)


@pytest.fixture(autouse=True)
def silence():
    with np.errstate(all="ignore"):
        yield


devices = st.sampled_from(["cpu", "cpu", "numpy"])


@seeded
@given(st.data(), devices, shapes, st.sampled_from(["add", "equal", "where", "logical_or"]))
def test_elementwise(data, device, shape, name):
    memory = Memory(data, device)

    def operand(dtype):
        kept = shape[data.draw(st.sampled_from([0, 0, 1, len(shape)])) :]
        stretched = data.draw(st.integers(-2, len(kept)))
        return memory.place([1 if i == stretched else n for i, n in enumerate(kept)], dtype)

    bools = [np.dtype(bool)] * {"where": 1, "logical_or": 2}.get(name, 0)
    others = [] if name == "logical_or" else [data.draw(dtypes), data.draw(dtypes)]
    tensors, arrays = zip(*map(operand, others + bools), strict=True)
    # A later operand may have overwritten an earlier one with any bits at all.
    arrays = [array != 0 if array.dtype == bool else array for array in arrays]
    if name == "where":
        tensors, arrays = tensors[::-1], arrays[::-1]
    memory.check(lambda **out: getattr(of, name)(*tensors, **out), getattr(np, name)(*arrays))


@seeded
@given(st.data(), devices, shapes, dtypes, st.booleans())
def test_reductions(data, device, shape, dtype, keepdims):
    memory = Memory(data, device)
    x, array = memory.place(shape, dtype)
    ordered = ["max", "min", "argmax", "argmin"] * (array.size > 0 and dtype.kind != "c")
    name = data.draw(st.sampled_from(["sum", "any", "all", "count_nonzero", *ordered]))
    axes = st.integers(-array.ndim, array.ndim - 1) if array.ndim else st.none()
    axis = data.draw(st.none() | (axes if "arg" in name else nps.valid_tuple_axes(array.ndim)))
    expected = getattr(np, name)(array, axis=axis, keepdims=keepdims)
    memory.check(lambda **out: getattr(of, name)(x, axis, keepdims=keepdims, **out), expected)


@seeded
@given(st.data(), devices, shapes.filter(len), dtypes)
def test_scans(data, device, shape, dtype):
    memory = Memory(data, device)
    x, array = memory.place(shape, dtype)
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    memory.check(lambda **out: of.cumulative_sum(x, axis, **out), np.cumsum(array, axis))


@seeded
@given(st.data(), devices, shapes.filter(lambda shape: 0 < len(shape) < 5), dtypes)
def test_reading_and_assigning_by_any_key(data, device, shape, dtype):
    memory = Memory(data, device)
    x, array = memory.place(shape, dtype)
    keys = nps.basic_indices(shape, allow_newaxis=True) | nps.arrays(bool, shape[:1])
    if math.prod(shape):
        keys |= nps.integer_array_indices(shape, result_shape=st.sampled_from([(3,), (2, 2)]))
    key = data.draw(keys)
    chosen = np.asarray(array[key])
    assert_array_equal(x[key].numpy(), chosen, strict=True)
    value, twin = memory.place(chosen.shape[data.draw(st.integers(0, 1)) :], dtype)
    x[key], array[key] = value, twin.copy()
    assert_array_equal(memory.ours, memory.theirs)
