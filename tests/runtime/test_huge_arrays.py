"""More than 2**31 elements, and offsets beyond 2**32 bytes. `make test-long` runs these."""

import numpy as np
import pytest

import opforge as of
import opforge_ops.numpy as ufuncs

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("huge")]

SIZE = 2**31 + 2**20 + 6
LAST = [SIZE - 2, SIZE - 1]


@pytest.fixture(params=[1, 3], ids="{} threads".format)
def x(request):
    """Ones, then a 5 and a 3."""
    threads = of.get_num_threads()
    of.set_num_threads(request.param)
    tensor = of.ones(SIZE, of.int8)
    tensor[-2:] = [5, 3]
    yield tensor
    of.set_num_threads(threads)


def total(tensor):
    return tensor.numpy().sum(dtype=np.int64)


def test_elementwise(x):
    assert total(x + x) == 2 * (SIZE + 6)
    backwards = x[::-1] * 2
    assert backwards[:3].tolist() == [6, 10, 2] and total(backwards) == 2 * (SIZE + 6)
    del backwards
    assert ufuncs.negative(x.numpy())[LAST].tolist() == [-5, -3]
    x[1:] += x[:-1]
    assert x[-3:].tolist() == [2, 6, 8] and total(x) == 2 * SIZE + 9


def test_reductions(x):
    assert x.sum().item() == SIZE + 6
    assert of.argmax(x).item() == SIZE - 2
    assert of.count_nonzero(x).item() == SIZE
    halves = x.reshape((2, -1))
    assert halves.sum(axis=1).tolist() == [SIZE // 2, SIZE // 2 + 6]
    assert halves.max(axis=0)[-3:].tolist() == [1, 5, 3]
    assert of.max(x[None], axis=0)[-3:].tolist() == [1, 5, 3]


def test_casts_scans_and_indices(x):
    wide = x.astype(of.int16)
    assert wide[LAST].tolist() == wide[-2:].tolist() == [5, 3] and total(wide) == SIZE + 6
    del wide
    assert of.nonzero(x > 1)[0].tolist() == LAST
    assert of.take(x, LAST).tolist() == [5, 3]
    assert of.cumulative_prod(x, dtype=of.int8)[-3:].tolist() == [1, 5, 15]


def test_a_gradient_summed_over_all_of_them():
    leaf = of.ones(1).requires_grad_()
    y = of.broadcast_to(leaf, SIZE).sum()
    y.backward()
    assert y.item() == leaf.grad.item() == SIZE
