"""Tensors in NumPy's operators, ufuncs and functions, and NumPy's protocols in `asarray`."""

import operator
from collections import deque

import numpy as np
import pytest

import opforge as of

ARITHMETIC = "add sub mul truediv floordiv mod pow".split()
BITWISE = "and or xor lshift rshift".split()
COMPARISONS = "eq ne lt le gt ge".split()


@pytest.mark.parametrize("name", [*ARITHMETIC, *BITWISE, "matmul"])
def test_an_in_place_operator_writes_to_the_array(name):
    update = getattr(operator, f"__i{name}__")
    array = np.array([[7, 5], [3, 9]], int if name in BITWISE else float)
    other = np.array([[1, 2], [3, 2]])
    expected = update(array.copy(), other)
    assert update(array, of.asarray(other)) is array
    assert array.tolist() == expected.tolist()


def test_an_array_does_not_swallow_a_gradient():
    array = np.zeros(2)
    with pytest.raises(RuntimeError, match="detach"):
        array += of.ones(2).requires_grad_()
    assert not array.any()


@pytest.mark.parametrize("name", ARITHMETIC + BITWISE + COMPARISONS)
@pytest.mark.parametrize("left", [np.array([7, 2, 1]), np.int64(2)], ids=["array", "scalar"])
def test_other_operators_give_a_tensor(name, left):
    apply, right = getattr(operator, f"__{name}__"), np.array([1, 2, 4])
    result = apply(left, of.asarray(right))
    assert isinstance(result, of.Tensor) and result.tolist() == apply(left, right).tolist()


@pytest.mark.parametrize("ufunc", [np.add, np.power, np.less, np.equal, np.bitwise_or])
@pytest.mark.parametrize("left", [np.array([7, 2, 1]), np.int64(2)], ids=["array", "scalar"])
def test_an_operators_own_ufunc_gives_an_array(ufunc, left):
    right = of.asarray([1, 2, 4])
    assert hasattr(right, "__array_ufunc__")  # a look-up from elsewhere is no operator
    for result in map(ufunc, [left] * 3, [right] * 3):
        assert type(result) is np.ndarray and result.tolist() == ufunc(left, [1, 2, 4]).tolist()


def test_operators_and_ufuncs_take_turns_at_one_place():
    left, right = np.ones(2), of.ones(2)
    turns = [
        np.add,
        operator.add,
        np.add,
        np.add,
        operator.add,
        operator.add,
        operator.iadd,
        np.add,
    ]
    for apply in turns:
        assert type(apply(left, right)) is (of.Tensor if apply is operator.add else np.ndarray)


def test_a_ufunc_gives_a_tensor_where_an_array_cannot_do():
    assert np.add(np.ones(2), of.ones(2).requires_grad_()).requires_grad
    assert np.add(np.ones(2), of.ones(2, device="meta")).device == "meta"


def test_they_keep_the_gradient():
    x = of.asarray([1.0, 2], requires_grad=True)
    (np.float32(2) * (np.array([3.0, 4]) @ x)).backward()
    assert x.grad.tolist() == [6, 8]


def test_ufuncs_read_tensors_and_never_write_them():
    x, out = of.asarray([1.0, 4]), np.zeros(2)
    assert type(np.sqrt(x)) is np.ndarray and np.add.reduce(x) == 5
    assert np.sqrt(x, out=out, where=x > 1) is out and out.tolist() == [0, 2]
    for write in (lambda: np.sqrt(out, out=x), lambda: np.add.at(x, [0], 1)):
        with pytest.raises(TypeError, match="can't write to a tensor"):
            write()
    with pytest.raises(ValueError, match="read-only"):
        np.copyto(x, out)
    assert x.tolist() == [1, 4] and x.numpy().flags.writeable


CALLS = [
    *((f, {}) for f in (np.mean, np.std, np.var, np.squeeze, np.sum, np.median)),
    *((f, {"axis": 2, "keepdims": True}) for f in (np.mean, np.std, np.var)),
    *((f, {"dtype": np.float32}) for f in (np.mean, np.std, np.sum)),
    *((f, {"where": np.array([True, False, True])}) for f in (np.mean, np.var, np.sum, np.all)),
    (np.std, {"axis": (0, 2), "ddof": 1}),
    (np.var, {"correction": 1}),
    (np.squeeze, {"axis": 1}),
    (np.max, {"initial": 99}),
    (np.rollaxis, {"axis": 2}),
]


@pytest.mark.parametrize("dtype", [int, float, complex])
@pytest.mark.parametrize(("function", "options"), CALLS)
@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_numpys_functions_give_what_they_give_for_an_array(function, options, dtype):
    array = np.array([[[1, 5, 2]], [[8, 3, 4]]], dtype)
    found = np.asarray(function(of.asarray(array), **options))
    np.testing.assert_allclose(found, function(array, **options), rtol=1e-15, strict=True)


def test_they_write_to_either_kind_of_out():
    for out in (np.zeros(2), of.zeros(2)):
        assert np.mean(of.asarray([[1.0, 2], [3, 6]]), 0, out=out) is out
        assert out.tolist() == [2, 4]


def test_those_that_are_ops_keep_the_gradient():
    x = of.asarray([[1.0, 3]], requires_grad=True)
    (np.mean(np.squeeze(x)) + np.var(x, ddof=1) + np.std(x) + np.sum(x)).backward()
    assert x.grad.tolist() == [[-1, 4]] and np.shape(x) == (1, 2)
    with pytest.raises(RuntimeError, match="detach"):
        np.mean(x, where=[True, False])


def test_another_librarys_array_gets_its_turn():
    class Other:
        def __array_function__(self, function, types, arguments, options):
            return NotImplemented if of.Tensor in types else arguments[0][0].tolist()

    assert np.concatenate([of.arange(2), Other()]) == [0, 1]


class Holder:
    def __init__(self, shares):
        self.values, self.shares = np.zeros(2), shares

    def __array__(self, dtype=None, copy=None):
        if copy is False and not self.shares:
            raise ValueError("needs a copy")
        return self.values if self.shares and not copy else self.values.copy()


class OldHolder(Holder):
    def __array__(self, dtype=None):
        return super().__array__()


@pytest.mark.parametrize("holder", [Holder, OldHolder])
def test_copy_false_shares_or_raises(holder):
    sharing = holder(shares=True)
    of.asarray(sharing, copy=False)[0] = 1
    assert sharing.values.tolist() == [1, 0]
    assert of.asarray(holder(shares=False)).tolist() == [0, 0]
    for copied in (holder(shares=False), deque([1.0])):
        with pytest.raises(ValueError, match="needs a copy"):
            of.asarray(copied, copy=False)


@pytest.mark.peers
def test_a_torch_tensor_is_shared():
    import torch

    theirs = torch.zeros(2)
    of.asarray(theirs, copy=False)[0] = 1
    assert theirs.tolist() == [1, 0]
