import copy
import pickle

import numpy as np
import pytest

import opforge as of
from opforge_core._constants import DTYPE_NAMES

WAYS = {
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    **{f"pickle{p}": lambda x, p=p: pickle.loads(pickle.dumps(x, p)) for p in (2, 4, 5)},
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("dtype", DTYPE_NAMES)
def test_a_copy_has_the_values_and_memory_of_its_own(way, dtype, device):
    whole = of.astype(of.arange(6, device=device).reshape([2, 3]), dtype)
    for x in (
        whole,
        whole.mT,
        whole[:, ::-2],
        whole[0, 1],
        whole[:0],
        of.broadcast_to(whole[0], (2, 3)),
    ):
        duplicate = WAYS[way](x)
        assert duplicate.device == device
        np.testing.assert_array_equal(duplicate.numpy(), x.numpy(), strict=True)
        assert not np.shares_memory(duplicate.numpy(), x.numpy())
        duplicate[...] = True


@pytest.mark.parametrize("way", WAYS)
def test_leaves_and_meta_tensors_stay_so(way):
    x = WAYS[way](of.ones((2, 3), of.float32, "meta").requires_grad_())
    assert (x.shape, x.dtype, x.device) == ((2, 3), of.float32, "meta")
    assert x.requires_grad and x.is_leaf


@pytest.mark.parametrize("way", ["deepcopy", "pickle5"])
def test_gradients_and_identity_are_kept_but_history_is_refused(way):
    x = of.ones(2).requires_grad_()
    (x * 3).sum().backward()
    first, second = WAYS[way]([x, x])
    assert first is second and first.grad.tolist() == [3, 3] and first.grad is not x.grad
    with pytest.raises(RuntimeError, match="detach"):
        WAYS[way](x * 2)


def test_protocol_5_sends_the_values_out_of_band():
    x, buffers = of.arange(10_000.0), []
    message = pickle.dumps(x, 5, buffer_callback=buffers.append)
    assert len(message) < 400
    assert np.shares_memory(pickle.loads(message, buffers=buffers).numpy(), x.numpy())


def test_named_results_pickle():
    assert pickle.loads(pickle.dumps(of.linalg.qr(of.eye(2)))).R.tolist() == [[1, 0], [0, 1]]
