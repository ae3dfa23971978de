"""Optional, `like`, list and variadic arguments, and the external ops that many of them serve."""

import inspect
import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opforge as of
from opforge import autograd


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: of.concat(), TypeError, "missing required argument 'arrays'"),
        (lambda x: of.concat(1.5), TypeError, "'arrays' must be a list or tuple .* not float"),
        (lambda x: of.concat(iter([x])), TypeError, "must be a list or tuple"),
        (lambda x: of.concat([]), ValueError, "'arrays' needs at least one tensor"),
        (lambda x: of.concat([x, None]), TypeError, "argument 'arrays' must be a tensor"),
        (lambda x: of.concat([x, x[None]]), ValueError, "^concat: "),
        (lambda x: of.stack([x, x.to_device("meta")]), ValueError, "'cpu' and 'meta'"),
        (lambda x: of.stack([x], True), TypeError, "'axis' must be an int"),
        (lambda x: of.stack([x], out=x), ValueError, r"stack: out has shape \(3,\)"),
        (lambda x: of.einsum("i"), ValueError, "'operands' needs at least one tensor"),
        (lambda x: of.einsum(), TypeError, "missing required argument 'subscripts'"),
        (lambda x: of.meshgrid(arrays=x), TypeError, "unexpected keyword argument 'arrays'"),
        (lambda x: of.unstack(x, out=x), TypeError, "unexpected keyword argument 'out'"),
        (lambda x: of.clip(None, x), TypeError, "argument 'x' must be a tensor"),
        (lambda x: of.clip(x, 1j), TypeError, "clip: dtype complex128 is not supported"),
        (lambda x: of.full_like(x, 1j), TypeError, "full_like: .* drop the imaginary part"),
        (lambda x: of.searchsorted(x, x, sorter=x), TypeError, "'sorter' must be of an integer"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        call(of.ones(3))


def test_signatures():
    assert str(inspect.signature(of.einsum)) == "(subscripts, *operands, out=None)"
    assert str(inspect.signature(of.meshgrid)) == "(*arrays, indexing='xy')"


def test_what_may_stand_for_a_list():
    rows = np.arange(6).reshape(2, 3)
    for given in (rows, of.asarray(rows), rows.tolist(), tuple(rows)):
        assert of.stack(given, axis=1).tolist() == rows.T.tolist()
    assert of.broadcast_arrays() == of.meshgrid() == ()


def test_a_list_may_change_during_the_call():
    class Emptying:
        def __array__(self, dtype=None, copy=None):
            parts.clear()
            return np.ones(1)

    parts = [Emptying(), of.zeros(1), [2.0]]
    assert of.concat(parts).tolist() == [1, 0, 2]


def test_scalars_are_weak_except_as_models_and_in_ops_with_a_length():
    x = of.ones((), of.float32)
    assert of.stack([x, 2.0]).dtype == of.clip(x, max=0.5).dtype == of.float32
    assert of.full_like(1, 2.5).dtype == of.int64
    assert [each.dtype for each in of.broadcast_arrays(x, 2.0)] == [of.float32, of.float64]


def test_a_model_is_neither_read_nor_moved():
    model = of.ones((2, 3), of.float32, "meta").requires_grad_()
    made = of.ones_like(model, device="cpu")
    assert (made.sum().item(), made.dtype, made.requires_grad) == (6, of.float32, False)


@pytest.mark.parametrize("count", [1, 16, 17, 70])
def test_each_tensor_of_a_long_list_gets_its_own_gradient(count):
    parts = [of.ones(1 + i % 2, of.float32).requires_grad_(i % 3 == 0) for i in range(count)]
    joined = of.concat([*parts, of.ones(1)])
    joined.backward(of.arange(float(joined.size)))
    for part, end in zip(parts, itertools.accumulate(part.size for part in parts), strict=True):
        expected = list(range(end - part.size, end)) if part.requires_grad else None
        assert (None if part.grad is None else part.grad.tolist()) == expected


def test_out_may_be_a_tensor_that_backward_reads():
    x = of.asarray([2.0, 3], requires_grad=True)
    h = x * 1
    assert of.einsum("i,i->i", h, h, out=h) is h
    assert of.clip(h, None, 5, out=h).tolist() == [4, 5]
    assert autograd.grad(h.sum(), x)[0].tolist() == [4, 0]


def test_a_saved_item_must_not_be_written():
    x, other = of.ones(2).requires_grad_(), of.ones(2)
    y = of.einsum("i,i", x, other)
    other += 1
    with pytest.raises(RuntimeError, match=r"einsum: a value saved .* was modified"):
        y.backward()


def test_remembered_shapes_go_only_to_calls_of_the_same_form():
    shapes = [(2,), (3,), (2, 3), (3, 2), (2, 2), (1, 2, 3)]
    forms = list(itertools.product(shapes, (1, 2), (0, 1, -1)))
    for shape, count, axis in [*forms, *reversed(forms)]:
        arrays = [np.ones(shape)] * count
        found = of.stack([of.ones(shape, device="meta")] * count, axis)
        assert found.shape == np.stack(arrays, axis).shape
    with pytest.raises(ValueError, match="stack: "):
        of.stack([of.ones(2, device="meta"), of.ones(3, device="meta")], 0)


@pytest.mark.parametrize("dtype", [bool, np.int16, np.float32, np.complex128])
@pytest.mark.parametrize("width", [0, 1, 3, 600])
def test_concat_of_any_layout_is_numpys(dtype, width):
    block = (np.arange(6 * width).reshape(2, 3, width) % 5).astype(dtype)
    for axis in (0, 1, -1, None):
        for second in (block[::-1].copy(), block[::-1], np.asfortranarray(block)):
            arrays = [block, second, np.delete(block, np.s_[1:], axis)]
            assert_array_equal(of.concat(arrays, axis), np.concatenate(arrays, axis), strict=True)


def test_an_external_ignores_floating_point_errors_and_leaves_the_setting():
    huge = of.full((1, 1), 1e300)
    with np.errstate(all="raise"):
        assert (huge @ huge).item() == np.inf
        with pytest.raises(ValueError, match="matmul"):
            huge @ of.ones(2)
        assert set(np.geterr().values()) == {"raise"}
