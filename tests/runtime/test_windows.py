"""Sliding windows and padding, against NumPy."""

import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

import opforge as of
from opforge.autograd import grad, gradcheck, gradgradcheck
from opforge_core._shapes import overlaps
from opforge_testing.references.windows import window_places

X = np.arange(60.0).reshape(3, 4, 5)


@pytest.mark.parametrize(
    ("size", "axis"), [((2, 3, 1), None), (5, -1), ((2, 2), (2, 2)), (0, 1), ((), ())]
)
def test_windows_are_numpys(size, axis, device):
    x = of.asarray(X, device=device)[::-1]
    found = of.sliding_window_view(x, size, axis)
    assert found._storage is x._storage
    assert_array_equal(
        found.to_device("cpu"), sliding_window_view(X[::-1], size, axis), strict=True
    )


def test_a_step_that_is_never_taken_may_be_huge():
    found = of.sliding_window_view(of.arange(3), 1, step=2**62, dilation=2**62)
    assert found.tolist() == [[0]]


def test_just_the_windows_that_overlap_are_read_only():
    for size, step, dilation in itertools.product(range(1, 5), repeat=3):
        x = of.arange(13)
        windows = of.sliding_window_view(x, size, 0, step, dilation)
        taken = np.ravel(windows.tolist())
        if len(set(taken)) < len(taken):
            for target in windows, windows[0]:
                with pytest.raises(ValueError, match="read-only"):
                    target[...] = -1
        else:
            windows[...] = -1
            assert np.flatnonzero(x.numpy() < 0).tolist() == sorted(taken)


def test_gradients_after_a_write_to_the_base():
    def program(x, y):
        base = x * x
        windows = of.sliding_window_view(base.mT, (2, 3, 2), (0, 1, 1), dilation=(2, 1, 1))
        base[1:3] *= y
        return of.sin(windows[::-1])

    x, y = (of.asarray(np.cos(each), requires_grad=True) for each in (X[0].T, X[1, :, 0]))
    assert gradcheck(program, (x, y)) and gradgradcheck(program, (x, y))


def test_gradients_of_a_write_through_windows():
    def program(x):
        base = of.sin(x)
        windows = of.sliding_window_view(base, 2, step=2, dilation=3)
        windows *= x[:2]
        return base

    x = of.asarray(np.cos(np.arange(9.0)), requires_grad=True)
    assert gradcheck(program, (x,)) and gradgradcheck(program, (x,))


@pytest.mark.parametrize("is_rewritten", [False, True])
def test_overlaps_add_up_in_float32(is_rewritten):
    x = of.ones(599, of.bfloat16).requires_grad_()
    base = x * 1
    windows = of.sliding_window_view(base, 300)
    if is_rewritten:
        base *= 1
    (found,) = grad(windows, x, of.ones_like(windows))
    assert found.dtype == of.bfloat16 and found[299].item() == 300


@pytest.mark.parametrize("mode", ["reflect", "symmetric", "edge", "wrap"])
def test_borders_of_any_width_are_numpys(mode):
    for length, *widths in itertools.product(range(1, 5), (0, 1, 3, 4, 14), (0, 2, 9, 33)):
        x = np.arange(length, dtype=np.int8)
        assert_array_equal(of.pad(x, widths, mode), np.pad(x, widths, mode), strict=True)


@pytest.mark.parametrize(
    "widths", [0, 2, (1,), (1, 2), ((1, 2),), ((1,), (0,), (2,)), [[0, 1]] * 3]
)
@pytest.mark.parametrize("values", [0, -0.0, np.nan, (1, 2), ((1, 2), (3, 4), (5, 6))])
def test_the_forms_of_widths_and_values(widths, values):
    x = of.asarray(X)
    found, expected = (
        of.pad(x, widths, constant_values=values),
        np.pad(X, widths, constant_values=values),
    )
    assert found._storage is not x._storage
    assert found.shape == expected.shape and found.numpy().tobytes() == expected.tobytes()


def test_numpys_own_functions_keep_their_meaning():
    assert np.pad(of.asarray([1.0, 3.0]), 1, "mean").tolist() == [2, 1, 3, 2]


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: of.sliding_window_view(X, 2), ValueError, "needs all 3 axes"),
        (lambda: of.sliding_window_view(X, (2, 2), 0), ValueError, "a length for each"),
        (lambda: of.sliding_window_view(X, 2, 0, dilation=3), ValueError, "spans 4 elements"),
        (lambda: of.sliding_window_view(X, 2, 0, step=0), ValueError, "step must be at least 1"),
        (lambda: of.sliding_window_view(X, -1, 0), ValueError, "must be at least 0"),
        (lambda: of.sliding_window_view(X, 1, 3), np.exceptions.AxisError, "axis 3"),
        (lambda: of.pad(X, (1, 2, 3, 4)), ValueError, "pad: pad_width must be a number, a pair"),
        (lambda: of.pad(X, -1), ValueError, "must not be negative"),
        (lambda: of.pad(X, 1.0), TypeError, "must hold ints"),
        (lambda: of.pad(X[:0], 1, "wrap"), ValueError, "axis 0 is empty"),
        (lambda: of.pad(X, 1, "edge", 1), ValueError, "is for the mode 'constant'"),
        (lambda: of.pad(X, 1, "mean"), ValueError, "must be one of"),
    ],
)
def test_mistakes(call, kind, words):
    with pytest.raises(kind, match=words):
        call()


@pytest.mark.parametrize("in_pieces", [False, True])
def test_any_windows_are_added_back(in_pieces, device, monkeypatch):
    """A large block goes to the kernel in pieces, so that a broadcast one is never written out."""
    overlaps.overlap_rounds.cache_clear()  # its plans depend on those limits
    if in_pieces:
        monkeypatch.setattr(overlaps, "_SMALL_BLOCK", 4)
        monkeypatch.setattr(overlaps, "_MOST_FOR_EACH_RESULT", 1)
    random = np.random.default_rng(int(in_pieces))
    for _ in range(100):
        shape = tuple(random.choice([1, 2, 5, 9, 24], random.integers(1, 4)).tolist())
        left, chosen = list(shape), []
        for axis in random.integers(0, len(shape), random.integers(1, 4)).tolist():
            step, gap = random.integers(1, 4, 2).tolist()
            size = int(random.integers(1, (left[axis] - 1) // gap + 2))
            left[axis] = (left[axis] - (size - 1) * gap - 1) // step + 1
            chosen.append((size, axis, step, gap))
        settings = tuple(zip(*chosen, strict=True))
        places = window_places(shape, *settings)
        weights = random.integers(-9, 9, places.shape) * 1.0
        x = of.zeros(shape, of.float64, device=device).requires_grad_()
        seed = of.asarray(weights, device=device, requires_grad=True)
        (found,) = grad(of.sliding_window_view(x, *settings), x, seed, create_graph=True)
        expected = np.bincount(places.ravel(), weights.ravel(), x.size).reshape(shape)
        assert found.tolist() == expected.tolist()
        numbers = of.asarray(np.arange(1.0 * x.size).reshape(shape), device=device)
        assert grad(found, seed, numbers)[0].tolist() == places.tolist()
