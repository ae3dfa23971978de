"""PyTorch's spellings give what they give there, or an error that names ours."""

import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opforge as of
from opforge import _pytorch_habits
from opforge_codegen.passes.planning import analyse

VALUES = np.arange(1, 25, dtype=np.float32).reshape(2, 3, 4) / 7
# As in PyTorch, on the tensor x from the module m; and the same in NumPy.
SNIPPETS = {
    "x.sum(dim=1, keepdim=True)": "x.sum(1, keepdims=True)",
    "x.mean(dim=(0, 2))": "x.mean((0, 2))",
    "x.prod(dim=2)": "x.prod(2)",
    "x.argmax(dim=1, keepdim=True)": "x.argmax(1, keepdims=True)",
    "(x > 1).any(dim=0)": "(x > 1).any(0)",
    "x.log_softmax(dim=0)": "x - np.log(np.exp(x).sum(0))",
    "m.linalg.vector_norm(x, dim=1, keepdim=True)": "np.linalg.norm(x, axis=1, keepdims=True)",
    "m.cat([x, x], dim=1)": "np.concatenate([x, x], 1)",
    "m.stack(m.unbind(x, dim=1), dim=2)": "x.transpose(0, 2, 1)",
    "m.cumsum(x, dim=1) + x.cumsum(0)": "x.cumsum(1) + x.cumsum(0)",
    "m.roll(m.flip(x, dims=(0,)), shifts=1, dims=2)": "np.roll(x[::-1], 1, 2)",
    "m.clamp(x, max=2).clamp(min=1)": "x.clip(1, 2)",
    "m.neg(m.div(m.mul(m.sub(x, 1), 2), 3))": "-((x - 1) * 2 / 3)",
    "m.permute(m.unsqueeze(x, 0), (3, 0, 1, 2))": "x[None].transpose(3, 0, 1, 2)",
    "x.reshape(4, 6).view(3, -1).view((24, 1))": "x.reshape(24, 1)",
    "x.reshape(24, 1).reshape(1, 1, -1)": "x.reshape(1, 1, 24)",
    "x.flatten(1)": "x.reshape(2, 12)",
    "x.flatten(0, -2)": "x.reshape(6, 4)",
    "x[0, 0, 0].flatten()": "x[0, 0, :1]",
    "x[:0].flatten(1)": "x[:0].reshape(0, 12)",
    "x.unsqueeze(-1).squeeze(dim=3).permute(2, 0, 1)": "x.transpose(2, 0, 1)",
    "x.transpose(0, -1).contiguous().view(-1)": "x.T.ravel()",
    "x[:, :1].expand(2, -1, 3, -1)": "np.broadcast_to(x[:, :1], (2, 2, 3, 4))",
    "x.masked_fill(x[0] > 1, -m.inf)": "np.where(x[0] > 1, -np.inf, x)",
    "x.long().masked_fill(x > 1, 2.5)": "np.where(x > 1, 2, x.astype('int64'))",
    "x.add(x, alpha=2).sub(1).mul(x).div(2).pow(2)": "((3 * x - 1) * x / 2) ** 2",
    "x.add(x.to(m.int8) * 40, alpha=4)": "x + 160 * np.trunc(x)",
    "x.sub_(x.to(m.uint8), alpha=-1)": "x + np.trunc(x)",
    "x.add(m.ones_like(x).half() * 4096, alpha=32)": "x + 2**17",
    "x.neg().permute(dims=(2, 0, 1))": "-x.transpose(2, 0, 1)",
    "x.cumsum(dim=0, dtype=m.float64)": "x.cumsum(0, 'float64')",
    "(x.to('cpu', copy=True, non_blocking=True).zero_(), x)[1]": "x",
    "x.long().fill_(2.7)": "np.full(x.shape, 2)",
    "x.matmul(x.mT)": "x @ x.transpose(0, 2, 1)",
    "x.double()": "x.astype('float64')",
    "x.half().float()": "x.astype('float16').astype('float32')",
    "x.int().bool()": "x >= 1",
    "x.to(m.float64).to('cpu').to(x).to('cpu', m.int16).cpu()": "x.astype('int16')",
    "x * x.dim() * x.numel()": "x * 72",
    "(x.clone().zero_(), x)[1]": "x",
    "(x.log_().exp_().sqrt_().ceil_(), x)[1]": "np.ceil(np.sqrt(np.exp(np.log(x))))",
    "(x.add_(1, alpha=2).mul_(4).sub_(2).div_(2).clamp_(max=5), x)[1]": "(2 * x + 3).clip(0, 5)",
    "(x.masked_fill_(x > 1, 0), x)[1]": "np.where(x > 1, 0, x)",
    "(x[0].fill_(2), x[1].copy_(x[0].double()), x)[2]": "0 * x + 2",
}


def check(module, make, snippet):
    found = np.asarray(eval(snippet, {"m": module, "x": make(VALUES.copy())}))
    expected = eval(SNIPPETS[snippet], {"np": np, "x": VALUES})
    assert_allclose(found, expected, rtol=2e-6, atol=1e-6, strict=True)


@pytest.mark.parametrize("snippet", SNIPPETS)
def test_a_habit_that_means_the_same_works(snippet):
    check(of, of.asarray, snippet)


@pytest.mark.peers
def test_pytorch_agrees():
    import torch

    for snippet in SNIPPETS:
        check(torch, torch.from_numpy, snippet)


def test_gradients_flow_through_copies_and_writes():
    x = of.asarray([1.0, 2.0, 4.0], requires_grad=True)
    x.clone().log_().masked_fill(x > 3, 0).float().to("numpy").cpu().sum().backward()
    assert x.grad.tolist() == [1, 0.5, 0]
    with pytest.raises(RuntimeError, match="a leaf that requires grad"):
        x.zero_()
    assert of.autograd.graph.saved_tensors_hooks is of.autograd.saved_tensors_hooks


def test_what_needs_no_copy_makes_none():
    x = of.asarray(VALUES)
    assert x.float() is x.to("cpu") is x.to(of.float32) is x.contiguous() is x
    assert not np.shares_memory(x.reshape((24,), True), VALUES)
    with pytest.raises(ValueError, match="can't be viewed"):
        x.transpose(0, 1).view(-1)


def test_numpy_still_computes_its_own_functions_of_these_names():
    x = of.asarray(VALUES)
    for function in (np.cumsum, np.transpose, np.argsort, np.nonzero, lambda x: np.repeat(x, 2)):
        assert_allclose(function(x), function(VALUES), strict=True)


@pytest.mark.parametrize(
    ("snippet", "kind", "words"),
    [
        ("x.max(dim=1)", TypeError, "'dim'; write axis=. It gives only the values; argmax"),
        ("m.sort(x, dim=1)", TypeError, "argsort gives the indices"),
        ("x.std(dim=1)", TypeError, "write axis=. For PyTorch's default divisor"),
        ("x.var(unbiased=True)", TypeError, "write correction="),
        ("x.sum(dim=0, axis=0)", TypeError, "multiple values"),
        ("x.repeat(2, 1, 1)", AttributeError, "no attribute 'repeat'; use opforge.tile"),
        ("m.tensor([1])", AttributeError, "use opforge.asarray"),
        ("x.flatten(2, 1)", ValueError, "start_dim 2 comes after end_dim 1"),
        ("x.transpose(0, 3)", ValueError, "axis 3 is out of bounds"),
        ("x.view(m.int32)", TypeError, "x.astype(dtype) converts"),
        ("m.sub(x, x, alpha=2)", TypeError, "'alpha'. Use x.sub(y, alpha=a)"),
        ("m.div(x, 2, rounding_mode='floor')", TypeError, "Use x // y"),
        ("x.to(m.int8, m.int16)", TypeError, "two dtypes"),
    ],
)
def test_a_habit_that_differs_names_our_spelling(snippet, kind, words):
    with pytest.raises(kind, match=re.escape(words)):
        eval(snippet, {"m": of, "x": of.asarray(VALUES)})


def test_what_a_hint_suggests_exists_and_what_it_replaces_does_not():
    x = of.ones((2, 2))
    for owner, hints in ((of, _pytorch_habits.FUNCTIONS), (x, _pytorch_habits.METHODS)):
        for name, hint in hints.items():
            assert not hasattr(owner, name)
            for path in re.findall(r"\b(?:opforge|x)(?:\.\w+)+", hint):
                assert eval(path, {"opforge": of, "x": x}) is not None


def test_a_packs_own_method_wins_whichever_is_imported_first():
    program = """
from opforge_core import Tensor
from opforge_core._catalogue import Pack
from opforge_core._constants import ABI
import opforge_ops

pack = Pack("own", ABI)
pack.op("early", "First.", {"flatten": "property"})
import opforge
pack.op("late", "Second.", {"clamp": "property", "topk": "property", "relu_": "property"})
print(Tensor.flatten.__doc__, Tensor.clamp.__doc__, Tensor.topk.__doc__, Tensor.relu_.__doc__)
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ran.stdout == "First. Second. Second. Second.\n", ran.stderr


def test_a_spec_may_use_the_names_that_came_with_these_habits(tmp_path):
    spec = tmp_path / "ops.yaml"
    names = ("sub", "cat", "clamp", "flatten", "log_", "relu_")
    entry = "{doc: T, args: x, dtypes: float64, method: true, backward: auto, kernel: 2 * x}"
    spec.write_text("format: 1\npack: p\nops:\n" + "".join(f"  {n}: {entry}\n" for n in names))
    assert [plan.op.method for plan in analyse(spec).ops] == list(names)
