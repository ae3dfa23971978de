"""Probes of autograd."""

import warnings
from typing import Any

import opforge
from opforge import Tensor, autograd
from opforge_testing.checks.api_probes.registry import leaf, uses, with_gradients


@uses("Tensor.", "backward data detach grad grad_fn is_leaf register_hook retain_grad")
@uses("Tensor.", "requires_grad requires_grad_")
def _history(device: str) -> Any:
    x = leaf(device).detach().requires_grad_()
    y = x + x
    y.retain_grad()
    x.register_hook(lambda grad: grad + grad)
    y[0] += x[1]
    y.sum().backward()
    x.data += 1
    x.data = x.data + x.data
    return x, x.grad, y.grad, x.is_leaf, x.requires_grad, y.grad_fn is None


@uses("", "enable_grad is_grad_enabled no_grad")
@uses("autograd.", "backward detect_anomaly enable_grad grad no_grad")
def _modes(device: str) -> Any:
    x = leaf(device)
    with opforge.no_grad(), autograd.enable_grad(), autograd.detect_anomaly():
        autograd.backward((x + x).sum())
    with opforge.enable_grad(), autograd.no_grad():
        return x.grad, opforge.is_grad_enabled(), (x + x).requires_grad, autograd.grad(x, x, x.data)


class _Doubling(autograd.Function):
    @staticmethod
    def forward(ctx: autograd.FunctionCtx, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return x + x

    @staticmethod
    @autograd.once_differentiable
    def backward(ctx: autograd.FunctionCtx, grad: Tensor) -> Any:
        return grad + ctx.saved_tensors[0]


@uses("autograd.", "Function FunctionCtx once_differentiable saved_tensors_hooks checkpoint")
def _saving(device: str) -> Any:
    packed: list[Tensor] = []

    def pack(x: Tensor) -> int:
        packed.append(x)
        return len(packed) - 1

    with autograd.saved_tensors_hooks(pack, packed.__getitem__):
        found = with_gradients(_Doubling.apply, device)
    return found, packed, with_gradients(lambda x: autograd.checkpoint(_Doubling.apply, x), device)


@uses("autograd.", "save_on_disk")
def _on_disk(device: str) -> Any:
    with autograd.save_on_disk():
        return with_gradients(_Doubling.apply, device)


@uses("autograd.", "hessian jacobian jvp vjp")
def _jacobians(device: str) -> Any:
    x = leaf(device).data
    products = autograd.jvp(lambda a: a + a, x, x), autograd.vjp(lambda a: a + a, x, x)
    return products, autograd.jacobian(lambda a: a[0] + a[1], x), autograd.hessian(opforge.sum, x)


@uses("autograd.", "gradcheck gradgradcheck")
def _checking(device: str) -> Any:
    x = opforge.asarray([1, 2], "float32", device=device, requires_grad=True)
    options: dict[str, Any] = {"eps": 0.25, "atol": 1e-4}
    with warnings.catch_warnings(action="ignore"):  # of float32, which is exact for this function
        return [
            f(lambda a: a + a, [x], **options) for f in (autograd.gradcheck, autograd.gradgradcheck)
        ]
