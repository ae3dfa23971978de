"""`not_implemented` in place of a backward formula is an error, and never a zero."""

import importlib

import numpy as np
import pytest

import opforge as of
from opforge_codegen.diagnostics import CommandError

SPEC = """
format: 1
pack: partly_known
ops:
  wave:
    doc: A sine of frequency v.
    args: [v, x]
    dtypes: [float32, float64]
    kernel: sin(v * x)
    backward: {v: not_implemented, x: 'grad * v * _slope(v, x)'}
  _slope:
    doc: Its cosine.
    args: [v, x]
    dtypes: [float32, float64]
    kernel: cos(v * x)
    backward: not_implemented
  held:
    doc: A caller that needs only what there is.
    args: [v, x]
    dtypes: [float64]
    kernel: 2 * wave(stop_gradient(v), x)
    backward: auto
  summed:
    doc: A caller with a signature.
    signature: (n),(n)->()
    args: [v, x]
    dtypes: [float64]
    kernel: sum(wave(stop_gradient(v), x))
    backward: auto
"""


@pytest.fixture(scope="module")
def pack(build_pack):
    return build_pack(SPEC)


def leaves(device):
    return (of.asarray([value], device=device).requires_grad_() for value in (2.0, 0.5))


@pytest.mark.parametrize("create_graph", [False, True])
def test_only_the_missing_gradient_raises(pack, device, create_graph):
    v, x = leaves(device)
    (slope,) = of.autograd.grad(pack.wave(v, x).sum(), [x], create_graph=create_graph)
    assert slope.item() == pytest.approx(2 * np.cos(1))
    with pytest.raises(NotImplementedError, match="gradient of wave for 'v' is not implemented"):
        of.autograd.grad(pack.wave(v, x).sum(), [v], create_graph=create_graph)


@pytest.mark.parametrize("name", ["held", "summed"])
def test_a_missing_higher_order_raises(pack, device, name):
    v, x = leaves(device)
    (slope,) = of.autograd.grad(getattr(pack, name)(v, x).sum(), [x], create_graph=True)
    with pytest.raises(NotImplementedError, match="a derivative of this order for 'x'"):
        of.autograd.grad(slope.sum(), [x])


def test_auto_refuses_to_go_through_it(build_pack):
    spec = SPEC.replace("partly_known", "needs_more").replace("stop_gradient(v)", "v")
    with pytest.raises(CommandError, match="needs the gradient of wave for 'v'"):
        build_pack(spec)


@pytest.mark.peers
def test_in_pytorch(pack):
    import torch

    wave = importlib.import_module("partly_known.torch").wave
    v, x = (torch.tensor([value], requires_grad=True) for value in (2.0, 0.5))
    (slope,) = torch.autograd.grad(wave(v.detach(), x).sum(), [x], create_graph=True)
    assert slope.item() == pytest.approx(2 * np.cos(1))
    for result in (slope, wave(v, x)):
        with pytest.raises(NotImplementedError, match="not implemented"):
            result.sum().backward()


@pytest.mark.peers
def test_in_jax(pack):
    import jax

    wave = importlib.import_module("partly_known.jax").wave
    assert jax.grad(wave, 1)(2.0, 0.5) == pytest.approx(2 * np.cos(1))
    for derivative in (jax.grad(wave), jax.jacfwd(wave), jax.grad(jax.grad(wave, 1), 1)):
        with pytest.raises(Exception, match="not implemented"):
            derivative(2.0, 0.5).block_until_ready()
