"""bfloat16 between opforge, PyTorch and JAX."""

import pytest

import opforge as of
import opforge_ops

pytestmark = pytest.mark.peers


@pytest.fixture
def torch():
    import torch

    return torch


def test_memory_is_shared_with_pytorch(torch):
    theirs = torch.arange(6, dtype=torch.bfloat16).reshape(2, 3).T
    ours = [of.from_dlpack(theirs), of.asarray(theirs, copy=False)]
    back = torch.from_dlpack(ours[0])
    theirs[0, 1] = 0.1
    assert (ours[0].dtype, back.dtype) == (of.bfloat16, torch.bfloat16)
    assert ours[0].tolist() == ours[1].tolist() == back.tolist() == theirs.tolist()
    assert torch.from_dlpack(ours[0][::-1]).tolist() == theirs.tolist()[::-1]


def test_values_pass_to_and_from_jax():
    import jax.numpy as jnp

    theirs = jnp.asarray([0.1, -2, 3e38], jnp.bfloat16)
    for ours in (of.from_dlpack(theirs), of.asarray(theirs)):
        back = jnp.from_dlpack(ours * 1)
        assert ours.dtype == back.dtype == theirs.dtype
        assert ours.tolist() == back.tolist() == theirs.tolist()


def test_safetensors_files_pass_both_ways(torch, tmp_path):
    from safetensors.torch import load_file, save_file

    theirs = {"w": torch.randn(3, 5).bfloat16(), "none": torch.ones(0, 2).bfloat16()}
    save_file(theirs, tmp_path / "theirs")
    ours = of.load(tmp_path / "theirs")
    assert (ours["w"].dtype, ours["w"].tolist()) == (of.bfloat16, theirs["w"].tolist())
    of.save(ours, tmp_path / "ours")
    torch.testing.assert_close(load_file(tmp_path / "ours"), theirs, rtol=0, atol=0)


def test_the_pytorch_face_rounds_float32_once(torch):
    def derivatives(x):
        y = opforge_ops.torch.hypot(x.requires_grad_(), 0.5)
        (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        return y, slope, *torch.autograd.grad(slope.sum(), x)

    x = torch.linspace(-2, 2, 40).bfloat16()[::2]
    found, wide = derivatives(x.clone()), derivatives(x.float())
    assert torch.equal(found[0], wide[0].bfloat16())
    torch.testing.assert_close(found[1], wide[1].bfloat16())
    torch.testing.assert_close(found[2], wide[2].bfloat16(), rtol=0, atol=2**-5)
    assert opforge_ops.torch.add(x, x.half()).dtype == torch.float32
    compiled = torch.compile(opforge_ops.torch.hypot, backend="aot_eager", fullgraph=True)
    assert torch.equal(compiled(x, 0.5), found[0])
