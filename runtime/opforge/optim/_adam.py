"""Adam."""

from typing import Any

import opforge_ops as ops
from opforge.optim._optimizer import Group, Optimizer, Parameters
from opforge_core import Tensor
from opforge_core._registration import builtin_op
from opforge_core._rules import working_dtype


class Adam(Optimizer):
    """Adam (Kingma and Ba). `weight_decay` is added to the gradient."""

    _moments = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _check(self, group: Group) -> None:
        super()._check(group)
        if len(group["betas"]) != 2 or not all(0 <= beta < 1 for beta in group["betas"]):
            raise ValueError(f"betas must be two numbers from 0 up to 1, not {group['betas']}")

    def _loaded(self, name: str, value: Any, number: int, tensor: Tensor) -> Any:
        """PyTorch stores the step as a float tensor."""
        return int(value) if name == "step" else super()._loaded(name, value, number, tensor)

    def _update(self, tensor: Tensor, grad: Tensor, group: Group) -> None:
        state, (first, second) = self._state_of(tensor), map(float, group["betas"])
        for name in ("exp_avg", "exp_avg_sq", *["max_exp_avg_sq"] * group["amsgrad"]):
            if name not in state:
                state[name] = ops.zeros(tensor.shape, working_dtype(tensor.dtype), tensor.device)
        step = state["step"] = state.get("step", 0) + 1
        mean, square = moments = state["exp_avg"], state["exp_avg_sq"]
        builtin_op("_adam_moments")(grad, mean, square, 1 - first, 1 - second, out=moments)
        if group["amsgrad"]:
            square = _raise_to(state["max_exp_avg_sq"], square)
        rate, scale = float(group["lr"]) / (1 - first**step), (1 - second**step) ** -0.5
        builtin_op("_adam_step")(tensor, mean, square, rate, scale, float(group["eps"]), out=tensor)


def _raise_to(peak: Tensor, values: Tensor) -> Tensor:
    if peak.dtype.kind != "c":
        return ops.maximum(peak, values, out=peak)
    parts = ops.maximum(peak.real, values.real), ops.maximum(peak.imag, values.imag)
    return ops.complex(*parts, out=peak)
