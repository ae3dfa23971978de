"""out=, in-place operators, item assignment and .data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opforge as of
from opforge.autograd import grad, gradcheck, gradgradcheck


def test_overlap_gives_what_copied_inputs_would(device):
    a = of.asarray([[1.0, 2], [3, 4]], device=device)
    assert of.matmul(a, a, out=a) is a
    assert a.tolist() == [[7, 10], [15, 22]]
    v = of.arange(8.0, device=device)
    assert of.add(v[0:6:2], 10, out=v[2:8:2]).tolist() == [10, 12, 14]


def test_out_keeps_to_its_own_elements():
    b = of.zeros(6)
    with pytest.raises(ValueError, match="shape"):
        of.add(of.ones(4), 1, out=b[:2])
    assert b.tolist() == [0] * 6 and b._version == 0
    of.add(of.ones(3), 1, out=b[::2])
    assert b.tolist() == [2, 0] * 3


def test_out_refuses_to_truncate():
    with pytest.raises(TypeError, match="same_kind"):
        of.sum(of.full((4,), 0.75), out=of.zeros((), of.int64))


def test_an_op_may_overwrite_its_own_input(leaf):
    x = leaf([1, 2, 3])
    h = x * 1
    of.log(h, out=h).sum().backward()
    assert_allclose(x.grad, [1, 1 / 2, 1 / 3])


def test_a_written_integer_operand_is_caught(leaf):
    k = of.asarray([2])
    y = leaf([1]) * k
    of.add(k, 4, out=k)
    with pytest.raises(RuntimeError, match=r"multiply.*modified"):
        y.sum().backward()


def test_only_needed_values_are_checked(leaf):
    x = leaf([1])
    h = x * 1
    y = h * of.asarray([3.0])
    h += 1
    assert grad(y.sum(), x)[0].tolist() == [3]


def test_a_branch_that_reaches_no_leaf_is_not_run(leaf):
    x = leaf([1])
    h = x * 1
    h[:] = 2
    y = h * h + x
    h += 1
    y.sum().backward()
    assert x.grad.tolist() == [1]


def test_several_outs_in_one_base(leaf):
    def split(x):
        parts = of.zeros((2, 2))
        of.modf(x * x, out=(parts[0], parts[1]))
        return parts * parts

    assert gradcheck(split, leaf([1.2, 2.3]))
    assert gradgradcheck(split, leaf([1.2, 2.3]))


def test_a_write_to_a_view_reaches_the_base_and_its_other_views(leaf):
    def function(x, w):
        base = x * 1
        earlier = base.mT[::-1]
        base[0] *= w
        base[:, 1] = of.exp(w)
        return earlier * earlier

    inputs = leaf([[1 + 1j, 2], [3, 4 - 2j]]), leaf([0.5, -1])
    assert gradcheck(function, inputs)
    assert gradgradcheck(function, inputs)


def test_a_broadcast_view_follows_a_write_to_its_base(leaf):
    def function(x):
        base = x * 1
        spread = of.broadcast_to(base[::-1], (3, 2))
        base[0] *= x[1]
        return spread * spread

    assert gradcheck(function, leaf([1j, 2]))
    assert gradgradcheck(function, leaf([1j, 2]))


def test_an_out_of_another_dtype(leaf):
    x = leaf([1, 2])
    out = of.zeros(2, of.complex64)
    of.multiply(x, x, out=out)
    assert grad(out, x, of.asarray([1 + 5j, 1j]))[0].tolist() == [2, 0]


def test_a_leaf_is_written_only_under_no_grad(leaf):
    x = leaf([1, 2])
    for target in (x, x[:1]):
        with pytest.raises(RuntimeError, match="leaf"):
            target += 1
    with of.no_grad():
        x += 1
    assert x.is_leaf and x.tolist() == [2, 3]


def test_data_shares_memory_and_version(leaf):
    x = leaf([3])
    y = x * x
    x.data += 10
    assert x.tolist() == [13] and x.requires_grad and not x.data.requires_grad
    with pytest.raises(RuntimeError, match=r"multiply.*modified"):
        y.sum().backward()


def test_assigning_data_leaves_earlier_graphs_their_values(leaf):
    x = leaf([3])
    y = x * x
    x.data = of.asarray([5.0])
    y.sum().backward()
    assert x.grad.tolist() == [6]
    x.data = of.asarray(np.ones(2))
    assert x.grad is None and x.requires_grad
    with pytest.raises(TypeError, match="int64"):
        x.data = of.asarray([1])
