"""Random shapes, strides and overlaps, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as nps
from numpy.testing import assert_array_equal

import opforge as of

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
devices = st.sampled_from(["cpu", "numpy"])
shapes = nps.array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=5) | st.sampled_from(
    [(3, 70), (2100,), (40, 3, 33), (1500, 2), (2, 3000)]
)


@st.composite
def arrays(draw, shape=shapes, dtypes=("i1", "i8", "f4", "f8", "c16")):
    """Small whole numbers, so that every order of adding them is exact; maybe unaligned."""
    shape, dtype = draw(shape), np.dtype(draw(st.sampled_from(dtypes)))
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 2, -1])) for _ in shape]
    stored = tuple(shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True))
    raw = bytearray(int(np.prod(stored)) * dtype.itemsize + 1)
    base = np.ndarray(stored, dtype, raw, offset=draw(st.integers(0, 1)))
    base[...] = np.random.default_rng(len(raw)).integers(-5, 6, stored)
    view = base[(*(slice(None, None, step) for step in steps), ...)]
    return view.transpose(np.argsort(order).tolist())


@seeded
@given(st.data(), devices)
def test_broadcasting(data, device):
    a = data.draw(arrays())
    b = data.draw(arrays(nps.broadcastable_shapes(a.shape, min_side=0, max_dims=a.ndim)))
    assert_array_equal(of.asarray(a, device=device) - b, a - b, strict=True)


@seeded
@given(st.data(), devices, st.booleans())
def test_reductions_and_scans(data, device, keepdims):
    a = data.draw(arrays())
    x, axis = of.asarray(a, device=device), data.draw(st.none() | nps.valid_tuple_axes(a.ndim))
    assert_array_equal(x.sum(axis, keepdims=keepdims), a.sum(axis, keepdims=keepdims), strict=True)
    if a.size and a.dtype.kind != "c":
        assert_array_equal(x.max(axis), a.max(axis), strict=True)
    for along in axis or ():
        options = {"axis": along, "include_initial": keepdims}
        want = np.cumsum(a, along)
        want = np.insert(want, 0, 0, along) if keepdims else want
        assert_array_equal(of.cumulative_sum(x, **options), want, strict=True)


@seeded
@given(st.data())
def test_indexing_gives_numpys_views(data):
    a = data.draw(arrays())
    key = data.draw(nps.basic_indices(a.shape, allow_newaxis=True))
    got = of.asarray(a)[key].numpy()
    assert_array_equal(got, a[key], strict=True)
    assert not got.size or np.shares_memory(got, a)


@seeded
@given(st.data())
def test_reshape_is_a_view_whenever_numpys_is(data):
    a = data.draw(arrays())
    lengths = data.draw(st.permutations([*a.shape, 1]))
    cut = data.draw(st.integers(0, len(lengths)))
    shape = (int(np.prod(lengths[:cut])), *lengths[cut:])
    got, want = of.reshape(a, shape).numpy(), a.reshape(shape)
    assert_array_equal(got, want, strict=True)
    assert np.shares_memory(got, a) == np.shares_memory(want, a)


@seeded
@given(st.data(), devices, st.sampled_from([1, 7, 3000]))
def test_any_overlap_gives_what_copies_would(data, device, n):
    def window():
        start = data.draw(st.integers(0, 3))
        step, direction = data.draw(st.sampled_from([(1, 1), (2, 1), (1, -1)]))
        return lambda buffer: buffer[start : start + step * n : step][::direction]

    first, second, out = window(), window(), window()
    want = np.arange(2.0 * n + 3)
    got = of.asarray(want, device=device, copy=True)
    out(want)[...] = first(want) * second(want)
    of.multiply(first(got), second(got), out=out(got))
    assert_array_equal(got, want)


@pytest.mark.parametrize("shape", [(2**20, 2), (2**16, 32)])
def test_sums_are_pairwise_along_any_axis(device, shape):
    x = of.full(shape, 0.1, of.float32, device)
    exact = float(np.float32(0.1)) * shape[0]
    for total in (x.sum(axis=0), x.mT.sum(axis=1), of.cumulative_sum(x, axis=0)[-1]):
        np.testing.assert_allclose(total, exact, rtol=3e-7)


def test_empty_reductions(device):
    x = of.zeros((0, 3), device=device)
    assert of.max(x, axis=1).shape == (0,)
    assert of.sum(x, axis=()).shape == (0, 3)
    assert np.isnan(of.mean(x).item())
    with pytest.raises(ValueError, match="length 0"):
        of.max(x, axis=0)


def test_float16_is_widened_until_the_end(device):
    assert of.full(5000, 100, of.float16, device).mean().item() == 100


def test_64_dimensions():
    x = of.ones((1,) * 62 + (2, 3))
    assert (x + x).sum(axis=-1).numpy().ravel().tolist() == [6, 6]
    with pytest.raises(ValueError, match="at most 64"):
        x[None]


@pytest.mark.parametrize(
    "key", [3, -4, (0, 0), (..., ...), 1.0, [0.0], [3], [True], "0", [[0], []]]
)
def test_bad_indices(key):
    with pytest.raises(IndexError):
        of.ones(3)[key]


def test_long_runs_cast_as_single_elements_do():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    singles = (
        np.random.default_rng(0).integers(2**32, size=20_000, dtype=np.uint32).view(np.float32)
    )
    singles[:3000] = np.linspace(-70_000, 70_000, 3000)
    with np.errstate(all="ignore"):
        pairs = [(halves, of.float32), (singles, of.float16), (singles, of.int32)]
        pairs.append((singles.astype(float), of.int32))
    for values, dtype in pairs:
        apart = of.astype(np.repeat(values, 3)[::3], dtype)
        np.testing.assert_array_equal(of.astype(values, dtype), apart)
