"""Differentiation, with PyTorch's names. A complex gradient is `grad * conj(f'(z))`."""

from opforge.autograd import functional, graph
from opforge.autograd._checkpoint import checkpoint
from opforge.autograd._context import FunctionCtx
from opforge.autograd._disk import save_on_disk
from opforge.autograd._function import Function, once_differentiable
from opforge.autograd._gradcheck import GradcheckError, gradcheck, gradgradcheck
from opforge.autograd._modes import detect_anomaly, saved_tensors_hooks
from opforge.autograd.functional import hessian, jacobian, jvp, vjp
from opforge_core._autograd.backward import backward, grad
from opforge_core._modes import enable_grad, no_grad

__all__ = [
    "Function",
    "FunctionCtx",
    "GradcheckError",
    "backward",
    "checkpoint",
    "detect_anomaly",
    "enable_grad",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "graph",
    "hessian",
    "jacobian",
    "jvp",
    "no_grad",
    "once_differentiable",
    "save_on_disk",
    "saved_tensors_hooks",
    "vjp",
]
