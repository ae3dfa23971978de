"""The example packs' ops without a signature, through all that PyTorch does to a function."""

import pytest

pytestmark = pytest.mark.peers


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    torch.compiler.reset()
    return torch


@pytest.fixture(params=["swiglu", "recurrence", "eccentric_anomaly", "log1p_ratio"])
def function(request, fused_face, shrink):
    if request.param == "recurrence":
        return lambda a, b: fused_face.recurrence(a, b, axis=1)
    return getattr(shrink.torch if request.param == "log1p_ratio" else fused_face, request.param)


def operands(torch, *shape, dtype="float64"):
    made = (0.1 + 0.5 * torch.rand(shape, dtype=getattr(torch, dtype)) for _ in range(2))
    return tuple(each.requires_grad_() for each in made)


def test_derivatives_and_transforms(torch, function):
    args = operands(torch, 2, 3)
    assert torch.autograd.gradcheck(function, args, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, args, fast_mode=True)

    def loss(x, y):
        return function(x, y).sum()

    expected = torch.autograd.functional.hessian(loss, args)
    torch.testing.assert_close(torch.func.hessian(loss, (0, 1))(*args), expected)
    batches = operands(torch, 4, 2, 3)
    expected = torch.stack([function(*pair) for pair in zip(*batches, strict=True)])
    torch.testing.assert_close(torch.vmap(function)(*batches), expected)


def test_a_complex_recurrence(torch, fused_face):
    args = operands(torch, 5, dtype="complex128")
    assert torch.autograd.gradcheck(fused_face.recurrence, args, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(fused_face.recurrence, args, fast_mode=True)


def test_compiled_and_exported(torch, function):
    class Model(torch.nn.Module):
        def forward(self, x, y):
            return function(x, y)

    dims = {0: torch.export.Dim("rows"), 1: torch.export.Dim("columns")}
    program = torch.export.export(Model(), operands(torch, 2, 3), dynamic_shapes=[dims, dims])
    compiled = torch.compile(Model(), fullgraph=True, dynamic=True, backend="aot_eager")
    compiled(*operands(torch, 2, 3))
    args = operands(torch, 200, 300)  # large enough for memory that is reused
    expected = function(*args)
    with torch.compiler.set_stance("fail_on_recompile"):
        for found in compiled(*args), program.module()(*args):
            torch.testing.assert_close(found, expected)
            gradients = (
                torch.autograd.grad(y.sum(), args, retain_graph=True) for y in (found, expected)
            )
            torch.testing.assert_close(*gradients)
