import subprocess
import sys

import numpy as np
import pytest

import opforge as of


class Remote:
    """As a GPU's array is: the host can have a copy, if it asks."""

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        self.asked = dl_device, copy
        if dl_device != (1, 0) or copy is False:
            raise BufferError("not on the host")
        return of.arange(3).__dlpack__(max_version=max_version)


class Old:
    """From before the standard had `dl_device` and `copy`."""

    def __init__(self):
        self.values = np.arange(3)

    def __dlpack__(self, stream=None):
        return self.values.__dlpack__()


@pytest.mark.parametrize("read", [of.from_dlpack, of.asarray])
@pytest.mark.parametrize("copy", [None, True])
def test_the_producer_hears_of_the_device_and_the_copy(read, copy, device):
    remote = Remote()
    x = read(remote, device=device, copy=copy)
    assert (x.tolist(), x.device, remote.asked) == ([0, 1, 2], device, ((1, 0), copy))
    for refused in ({}, {"device": device, "copy": False}):
        with pytest.raises(BufferError, match="not on the host"):
            read(remote, **refused)


@pytest.mark.parametrize("copy", [None, False, True])
def test_memory_is_shared_unless_a_copy_is_asked_for(copy):
    old, tensor = Old(), of.arange(3)
    for source, memory in ((old, old.values), (old.values, old.values), (tensor, tensor.numpy())):
        x = of.from_dlpack(source, device="cpu", copy=copy)
        assert x.tolist() == [0, 1, 2] and np.shares_memory(x.numpy(), memory) != bool(copy)
        assert x.numpy().flags.writeable or not copy


def test_a_read_only_tensor_stays_so():
    x = of.from_dlpack(of.broadcast_to(of.ones(1), (2,)))
    assert x.tolist() == [1, 1] and not x.numpy().flags.writeable


def test_what_cannot_be_exported_is_a_buffer_error():
    for call in (
        lambda: of.ones(1).__dlpack__(dl_device=(2, 0)),
        lambda: of.ones(1, device="meta").__dlpack__(),
        lambda: of.from_dlpack(of.ones(1).requires_grad_()),
        lambda: of.from_dlpack(of.ones(1), device="numpy", copy=False),
    ):
        with pytest.raises(BufferError):
            call()


@pytest.mark.peers
def test_torch_gets_a_copy_in_place_of_negative_strides():
    program = """if True:
        import numpy as np, opforge as of, pytest, torch
        x = of.arange(6).reshape((2, 3))
        for view in (of.flip(x), x[:, ::-2], x[::-1][:1], of.broadcast_to(x[0, ::-1], (2, 3))):
            for read in (torch.from_dlpack, torch.as_tensor, torch.asarray):
                assert read(view).tolist() == view.tolist()
            with pytest.raises(BufferError, match="negative strides"):
                torch.from_dlpack(view, copy=False)
        assert np.shares_memory(np.from_dlpack(of.flip(x)), x.numpy())
        torch.from_dlpack(x.T)[1, 0] = 9
        torch.from_dlpack(x, copy=True)[0, 0] = 9
        assert x[0].tolist() == [0, 9, 2]
        """
    subprocess.run([sys.executable, "-c", program], check=True)  # a failure would end the process


@pytest.mark.peers
def test_a_lazily_negated_torch_tensor_keeps_its_sign():
    import torch

    negated = torch.tensor([1 + 2j, 3 - 4j]).conj().imag
    with pytest.raises(BufferError, match="resolve_neg"):
        of.from_dlpack(negated)
    assert of.from_dlpack(negated.resolve_neg()).tolist() == [-2, 4]
    assert of.from_dlpack(negated, copy=True).tolist() == [-2, 4]
