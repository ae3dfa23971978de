"""saved_tensors_hooks, and save_on_disk on top of it."""

import os
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opforge as of
from opforge.autograd import grad, gradgradcheck, save_on_disk, saved_tensors_hooks

pytestmark = pytest.mark.usefixtures("no_collector")


def same(value):
    return value


def test_pack_gets_each_needed_value_once_and_detached(leaf):
    x, packed = leaf([3]), []
    with saved_tensors_hooks(lambda t: packed.append(t) or t, same):
        y = x * x * 2 + x
    assert [(t.tolist(), t.requires_grad) for t in packed] == [([3], False)]
    assert grad(y.sum(), x)[0].tolist() == [13]


def test_the_innermost_pair_applies_and_unpack_is_bound_at_save_time(leaf):
    x, calls = leaf(0), []

    def logging(name):
        return saved_tensors_hooks(same, lambda t: calls.append(name) or t)

    with logging("outer"):
        with logging("inner"):
            y = of.exp(x)
        y = of.exp(y)
    with logging("late"):
        y.backward()
    assert calls == ["outer", "inner"]


def test_writes_are_still_caught(leaf):
    with saved_tensors_hooks(same, same):
        a = leaf(3) * 1
        y = a * a
        a += 10
    with pytest.raises(RuntimeError, match=r"multiply.*modified"):
        y.backward()


def test_a_saved_result_makes_no_cycle(leaf):
    packed = []
    with saved_tensors_hooks(lambda t: packed.append(weakref.ref(t)) or t, same):
        y = of.exp(leaf(1))
    assert packed[0]() is not None
    del y
    assert packed[0]() is None


def test_the_graph_keeps_only_what_pack_returns(leaf):
    x, array = leaf([1, 1]), np.array([2.0, 3.0])
    alive = weakref.ref(array)
    with saved_tensors_hooks(of.Tensor.tolist, of.asarray):
        y = x * of.asarray(array)
    del array
    assert alive() is None
    assert grad(y.sum(), x)[0].tolist() == [2, 3]


@pytest.mark.parametrize(
    ("unpack", "error"),
    [
        (lambda t: t[:1], RuntimeError),
        (lambda t: t.astype(of.float32), RuntimeError),
        (lambda t: t.numpy(), TypeError),
    ],
)
def test_unpack_must_restore_the_tensor(leaf, unpack, error):
    with saved_tensors_hooks(same, unpack):
        y = of.exp(leaf([1, 2]))
    with pytest.raises(error, match="exp: the unpack hook"):
        y.sum().backward()


def test_exceptions_pass_through(leaf):
    def fail(_):
        raise KeyError("mine")

    h = leaf([1]) * 1
    with pytest.raises(KeyError, match="mine"), saved_tensors_hooks(fail, same):
        of.exp(h, out=h)
    assert h.tolist() == [1]
    with saved_tensors_hooks(same, fail):
        y = of.exp(h)
    with pytest.raises(KeyError, match="mine"):
        y.sum().backward()
    with pytest.raises(TypeError, match="unpack hook must be callable"):
        saved_tensors_hooks(same, None)


def test_higher_orders(leaf, tmp_path):
    with save_on_disk(tmp_path):
        assert gradgradcheck(lambda z: of.exp(z) * z, leaf([1 + 2j]))


def test_files_last_until_backward_has_used_them(leaf, device, tmp_path):
    x = leaf([1, 2], device=device)
    with save_on_disk(tmp_path):
        y = (of.exp(x) * of.broadcast_to(x, (3, 2))).sum()
    y.backward(retain_graph=True)
    assert os.listdir(tmp_path)
    y.backward()
    assert not os.listdir(tmp_path)
    assert_allclose(x.grad, 6 * np.exp([1, 2]) * [2, 3])


@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_files_go_with_their_graph(leaf, tmp_path, shape, device):
    x = leaf(np.ones(shape), of.float32, device)
    with save_on_disk(tmp_path):
        y = of.exp(x).sum()
    assert grad(y, x, retain_graph=True)[0].shape == shape
    del y
    assert not os.listdir(tmp_path)


def test_an_exception_removes_the_files_of_its_own_block(leaf, tmp_path):
    x, disk = leaf(0), save_on_disk(tmp_path)
    with disk:
        kept = of.exp(x)
    with pytest.raises(KeyError), disk:
        lost = of.exp(x)
        raise KeyError
    assert len(os.listdir(tmp_path)) == 1
    assert grad(kept, x)[0].item() == 1
    with pytest.raises(RuntimeError, match="ended with an exception"):
        lost.backward()


def test_a_missing_directory_is_refused(tmp_path):
    with pytest.raises(NotADirectoryError):
        save_on_disk(tmp_path / "missing")
