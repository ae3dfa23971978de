"""Stochastic gradient descent."""

from opforge.optim._optimizer import Group, Optimizer, Parameters, refuse_differentiable
from opforge_core import Tensor
from opforge_core._catalogue import builtin_op


class SGD(Optimizer):
    """Gradient descent, with momentum if it isn't 0."""

    _moments = ("momentum_buffer",)

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        refuse_differentiable(differentiable)
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _check(self, group: Group) -> None:
        super()._check(group)
        if group["nesterov"] and (not group["momentum"] or group["dampening"]):
            raise ValueError("nesterov needs a momentum, and no dampening")

    def _update(self, tensor: Tensor, grad: Tensor, group: Group) -> None:
        rate = float(group["lr"])
        if momentum := float(group["momentum"]):
            state = self._state_of(tensor)
            if (velocity := state.get("momentum_buffer")) is not None:
                settings = rate, momentum, 1 - float(group["dampening"]), bool(group["nesterov"])
                update = builtin_op("_momentum_step")
                update(tensor, grad, velocity, *settings, out=(tensor, velocity))
                return
            state["momentum_buffer"] = grad.astype(grad.dtype)
            grad = grad + momentum * grad if group["nesterov"] else grad
        builtin_op("_sgd_step")(tensor, grad, rate, out=tensor)
