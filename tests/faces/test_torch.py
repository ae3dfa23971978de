"""A pack's ops on PyTorch's tensors, against the same formulas in PyTorch."""

import gc
import subprocess
import sys
import weakref

import pytest

import opforge_ops
from opforge_ops import numpy as ufuncs

pytestmark = pytest.mark.peers


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    return torch


@pytest.fixture
def soft_threshold(torch, shrink):
    return shrink.torch.soft_threshold


@pytest.fixture
def builtins(torch):
    return opforge_ops.torch


def expected(z, lam):
    return z.sgn() * (z.abs() - lam).clamp(min=0)


def operands(torch, dtype, shape=(3, 4), lam_shape=(4,)):
    z = torch.randn(shape, dtype=getattr(torch, dtype), requires_grad=True)
    return z, torch.rand(lam_shape, dtype=z.real.dtype, requires_grad=True)


def check_derivatives(torch, function, *args):
    assert torch.autograd.gradcheck(
        function, args, check_forward_ad=True, check_batched_grad=True, fast_mode=True
    )
    assert torch.autograd.gradgradcheck(function, args, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_values_and_gradients_in_any_layout(torch, soft_threshold, dtype):
    z, lam = operands(torch, dtype, (4, 4))
    views = [z, z.T, z[::2], z[0, 0], z[:0], z[:1].expand(5, 4), z.conj(), z._neg_view()]
    for view in views:
        ours, theirs = soft_threshold(view, lam), expected(view, lam)
        torch.testing.assert_close(ours, theirs)
        grad = torch.randn_like(theirs).conj()
        torch.testing.assert_close(
            *(torch.autograd.grad(y, (z, lam), grad, retain_graph=True) for y in (ours, theirs))
        )
    assert soft_threshold(z.T, lam).stride() == z.T.stride()


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_gradcheck(torch, shrink, soft_threshold, dtype):
    z, lam = operands(torch, dtype)
    check_derivatives(torch, soft_threshold, z, lam)
    check_derivatives(torch, lambda z: soft_threshold(z, 0.5), z)
    check_derivatives(torch, lambda lam: soft_threshold(z.detach(), lam), lam)
    check_derivatives(torch, torch.ops.shrink.soft_threshold, z, lam)
    positive = (z * z.conj() + 0.1j * z if z.is_complex() else z * z).detach().requires_grad_()
    check_derivatives(torch, shrink.torch.log1p_ratio, positive, lam)
    check_derivatives(torch, shrink.torch.log1p_ratio, lam, positive)


@pytest.mark.parametrize("name", ["exp", "abs", "conj", "add", "subtract", "multiply", "pow"])
def test_builtins_to_the_fourth_order(torch, builtins, name):
    z, lam = operands(torch, "complex128")
    args = (z,) if name in ("exp", "abs", "conj") else (z, lam)
    check_derivatives(torch, getattr(builtins, name), *args)
    ours, theirs = getattr(builtins, name)(*args), getattr(torch, name)(*args)
    for _ in range(4):
        weight = torch.randn_like(ours)
        losses = ((y * y * weight * z).real.sum() for y in (ours, theirs))
        ours, theirs = (
            sum(torch.autograd.grad(loss, args, create_graph=True)) / 8 for loss in losses
        )
        torch.testing.assert_close(ours, theirs, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", ufuncs.__all__)
def test_every_builtin_matches_its_ufunc_and_differentiates(torch, builtins, name):
    ufunc, function = getattr(ufuncs, name), getattr(builtins, name)
    parameters = getattr(opforge_ops, name)._definition.parameters
    for types in ufunc.types:
        values = (torch.rand(3).double().numpy() * 0.8 + 0.1 for _ in parameters)
        arrays = [
            (x + 0.3j if code in "FD" else x if code in "efd" else x * 9).astype(code)
            for x, code in zip(values, types, strict=False)
        ]
        arrays = [a[0].item() if p.convert else a for a, p in zip(arrays, parameters, strict=True)]
        args = [a if isinstance(a, int | float) else torch.from_numpy(a) for a in arrays]
        ours, theirs = function(*args), ufunc(*arrays)
        for one, other in zip(ours, theirs, strict=True) if ufunc.nout > 1 else [(ours, theirs)]:
            assert one.numpy().tobytes() == other.tobytes()
        doubles = [a for a, code in zip(args, types, strict=False) if code in "dD"]
        leaves = [a.requires_grad_() for a in doubles if isinstance(a, torch.Tensor)]
        if (
            leaves
            and ufunc.nout == 1
            and (y := function(*args)).requires_grad
            and y.isfinite().all()
        ):
            check_derivatives(torch, function, *args)


def test_vectorized_jacobian_keeps_its_graph(torch, builtins):
    x = torch.randn(3, requires_grad=True)
    jacobian = torch.autograd.functional.jacobian(builtins.exp, x, True, vectorize=True)
    torch.testing.assert_close(torch.autograd.grad(jacobian.sum(), x)[0], x.exp())


def test_branch_not_taken_adds_no_nan(torch, soft_threshold):
    z = torch.zeros(2, dtype=torch.complex128, requires_grad=True)
    (first,) = torch.autograd.grad(soft_threshold(z, 0.5).real.sum(), z, create_graph=True)
    (second,) = torch.autograd.grad(first.real.sum(), z)
    assert first.tolist() == second.tolist() == [0, 0]


def test_a_gradient_that_is_zero(torch, assorted):
    check_derivatives(torch, assorted.torch.above, *operands(torch, "float64"))


def test_results_parameters_and_masks(torch, assorted):
    face = assorted.torch
    z, lam = operands(torch, "complex128")
    torch.testing.assert_close(face.mix(z, lam).growth, z.exp())
    check_derivatives(torch, face.mix, z, lam)
    check_derivatives(torch, lambda x: face.leaky(x - 0.5, slope=0.1), lam)
    check_derivatives(torch, lambda x: face.keep(x > 0.5, x), lam)
    check_derivatives(torch, lambda x: face.offset(2.0, x), lam)
    assert face.offset(1, torch.tensor(3.0)).item() == 2
    half = torch.tensor([-2.0, 4.0], dtype=torch.float16, requires_grad=True)
    face.leaky(half).sum().backward()
    torch.testing.assert_close(half.grad, torch.tensor([0.25, 1], dtype=torch.float16))


def test_scalars_and_integers(torch, shrink, soft_threshold, builtins):
    assert soft_threshold(torch.ones(2), 0.1).dtype == torch.float32
    assert soft_threshold(3j, torch.ones(2)).dtype == torch.complex64
    assert soft_threshold(3.0, 1).item() == 2
    y = torch.ones(2, dtype=torch.float64, requires_grad=True)
    shrink.torch.log1p_ratio(torch.tensor([0, 1]), y).sum().backward()
    assert y.grad.tolist() == [0, -0.5]
    small = torch.tensor([0, 255], dtype=torch.uint8)
    assert builtins.greater(small, -1).all() and builtins.less(small, 2**63).all()
    assert builtins.less(torch.tensor(2**63 - 1), torch.tensor(2**63, dtype=torch.uint64))
    assert not builtins.less(y, 1).requires_grad
    with pytest.raises(OverflowError):
        builtins.add(small, -1)


def test_refusals(torch, soft_threshold):
    x = torch.ones(3)
    for args, message in [
        ((x.bfloat16(), 1), "bfloat16 is not supported"),
        ((x.long(), 1), "int64 is not supported"),
        ((x, 1j), "'lam' must be real"),
        ((x, [1.0]), "'lam' must be a torch.Tensor"),
        ((x.to_sparse(), 1), "sparse"),
    ]:
        with pytest.raises(TypeError, match=message):
            soft_threshold(*args)
    with pytest.raises(RuntimeError, match="devices"):
        soft_threshold(x, x.to("meta"))
    assert soft_threshold(x.to("meta"), 1).is_meta
    with torch._subclasses.FakeTensorMode():
        elsewhere = torch.empty(3, device="mps")
        for function in soft_threshold, torch.ops.shrink.soft_threshold:
            with pytest.raises(NotImplementedError, match="CPU and CUDA tensors only"):
                function(elsewhere, elsewhere)


def test_only_plain_eager_calls_skip_the_dispatcher(torch, soft_threshold, monkeypatch):
    from torch.fx.experimental.proxy_tensor import make_fx

    from opforge_core._faces.torch import library

    z, lam = operands(torch, "float32")
    for pre_dispatch in False, True:
        graph = make_fx(soft_threshold, pre_dispatch=pre_dispatch)(z, lam)
        torch.testing.assert_close(graph(z * 2, lam), expected(z * 2, lam))
    monkeypatch.delattr(library, "dispatch")
    soft_threshold(z, lam).sum().backward()


def test_saves_only_what_backward_reads(torch, builtins):
    x = torch.ones(3, requires_grad=True)
    hidden = x * 2
    result, watcher = builtins.exp(hidden), weakref.ref(hidden)
    del hidden
    gc.collect()
    assert watcher() is None
    result.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()
    plain = torch.ones(3)
    builtins.exp(plain)
    plain.resize_(1000)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_opcheck(torch, soft_threshold, dtype):
    z, lam = operands(torch, dtype, (4, 4))
    torch.library.opcheck(torch.ops.shrink.soft_threshold, (z.detach().T.requires_grad_(), lam))


@pytest.mark.parametrize(
    ("backend", "dtype", "dynamic"),
    [("inductor", "float32", False), ("aot_eager", "complex64", True)],
)
def test_compiles_whole(torch, soft_threshold, backend, dtype, dynamic):
    def loss(function, z, lam, more):
        return function(function(z.T * 2, lam), more).abs().sum()

    torch.compiler.reset()
    compiled = torch.compile(loss, fullgraph=True, backend=backend, dynamic=dynamic)
    for rows, more in (3, 0.25), (5, 0.125), (6, 0.5):
        args = operands(torch, dtype, (4, rows))
        ours, theirs = compiled(soft_threshold, *args, more), loss(expected, *args, more)
        torch.testing.assert_close(ours, theirs)
        torch.testing.assert_close(*(torch.autograd.grad(y, args) for y in (ours, theirs)))


def transforms(func):
    def summed(function):
        return lambda *args: function(*args).sum()

    return {
        "grad": lambda f: func.grad(summed(f), (0, 1)),
        "jvp": lambda f: lambda *args: func.jvp(f, args, args),
        "vmap": lambda f: func.vmap(f, (1, 0)),
        "vmap of one": lambda f: func.vmap(f, (None, 0), 1),
        "vmap of grad": lambda f: func.vmap(func.grad(summed(f), (0, 1)), (0, None)),
        "grad of vmap": lambda f: func.grad(summed(func.vmap(f, (1, 0))), (0, 1)),
        "jacrev": lambda f: func.jacrev(f, (0, 1)),
        "jacfwd": lambda f: func.jacfwd(f, (0, 1)),
        "hessian": lambda f: func.hessian(summed(f), (0, 1)),
        "jacrev of jacfwd": lambda f: func.jacrev(func.jacfwd(f), (0, 1)),
        "third order": lambda f: func.jacrev(func.hessian(summed(f)), 1),
    }


def test_function_transforms(torch, shrink, soft_threshold):
    z, lam = (value.detach() for value in operands(torch, "float64"))
    for name, transform in transforms(torch.func).items():
        for ours, theirs, args in [
            (soft_threshold, expected, (z, lam)),
            (shrink.torch.log1p_ratio, lambda x, y: (x / y).log1p(), (z.abs(), lam)),
        ]:
            torch.testing.assert_close(transform(ours)(*args), transform(theirs)(*args), msg=name)


@pytest.mark.parametrize("name", ["grad", "jvp", "vmap"])
def test_function_transforms_compile(torch, soft_threshold, name):
    args = [value.detach() for value in operands(torch, "float64")]
    transform = transforms(torch.func)[name]
    torch.compiler.reset()
    compiled = torch.compile(transform(soft_threshold), fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(*args), transform(expected)(*args))


def test_what_torch_func_cannot_do_raises(torch, soft_threshold, builtins):
    x, func, raw = torch.randn(3), torch.func, torch.ops.shrink.soft_threshold
    with pytest.raises(NotImplementedError, match="nested forward mode"):
        func.jacfwd(func.jacfwd(builtins.exp))(x)
    for transform in func.jacfwd, func.jacrev:
        with pytest.raises(NotImplementedError, match="raw operator"):
            transform(raw)(x, x)
    torch.testing.assert_close(func.vmap(raw)(x, x.abs() / 2), x / 2)


def test_import_loads_no_op_and_no_compiler():
    code = (
        "import sys, torch\n"
        "from opforge_ops.torch import log1p\n"
        "assert not any(name.startswith('opforge_ops._ops.') for name in sys.modules)\n"
        "log1p(torch.ones(1, requires_grad=True)).backward()\n"
        "assert 'torch._dynamo' not in sys.modules\n"
        "assert torch.compile(log1p, fullgraph=True, backend='eager')(torch.zeros(1)) == 0"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_op_called_name(torch, build_pack):
    entry = "{doc: F, args: x, dtypes: floats, kernel: 2 * x, backward: auto}"
    pack = build_pack(f"format: 1\npack: named\nops: {{name: {entry}}}", no_c=True)
    x = torch.ones(2, requires_grad=True)
    torch.vmap(pack.torch.name)(x).sum().backward()
    assert x.grad.tolist() == torch.ops.named.name__(x).tolist() == [2, 2]
