"""Adam and AdamW."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

import opforge_ops as ops
from opforge.optim._optimizer import Group, Optimizer, Parameters, refuse_differentiable
from opforge_core import Tensor
from opforge_core._catalogue import builtin_op
from opforge_core._dtypes import working_dtype


class Adam(Optimizer):
    """Adam (Kingma and Ba). `weight_decay` is added to the gradient.

    With `decoupled_weight_decay` it shrinks the parameter instead, as in AdamW.
    """

    _moments = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")
    _required_state = frozenset({"step", "exp_avg", "exp_avg_sq"})

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        refuse_differentiable(differentiable)
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults)

    def _check(self, group: Group) -> None:
        super()._check(group)
        if len(group["betas"]) != 2 or not all(0 <= beta < 1 for beta in group["betas"]):
            raise ValueError(f"betas must be two numbers from 0 up to 1, not {group['betas']}")

    def _loaded(self, name: str, value: Any, number: int, tensor: Tensor) -> Any:
        """PyTorch stores the step as a float tensor."""
        return int(value) if name == "step" else super()._loaded(name, value, number, tensor)

    def _is_decoupled(self, group: Group) -> bool:
        """A group from an older pickle or checkpoint lacks the setting."""
        return bool(group.get("decoupled_weight_decay"))

    def _decay_in_gradient(self, group: Group) -> Any:
        return 0 if self._is_decoupled(group) else group["weight_decay"]

    def _update(self, tensor: Tensor, grad: Tensor, group: Group) -> None:
        state, (first, second) = self._state_of(tensor), map(float, group["betas"])
        names = ["exp_avg", "exp_avg_sq"]
        if group["amsgrad"]:
            names.append("max_exp_avg_sq")
        for name in names:
            if name not in state:
                state[name] = ops.zeros(tensor.shape, working_dtype(tensor.dtype), tensor.device)
        step = state["step"] = state.get("step", 0) + 1
        square = state["exp_avg_sq"]
        moments: tuple[Tensor, ...] = state["exp_avg"], square
        eps, (small_eps, low, high) = float(group["eps"]), _square_limits(square.dtype)
        averaging = 1 - first, 1 - second, low if eps < small_eps else 0.0, high
        bias = math.sqrt(1 - second**step)
        rate = float(group["lr"])
        decay = rate * float(group["weight_decay"]) if self._is_decoupled(group) else 0.0
        stepping = rate * bias / (1 - first**step), eps * bias, decay
        moments += (state["max_exp_avg_sq"],) if group["amsgrad"] else ()
        update = builtin_op("_amsgrad_update" if group["amsgrad"] else "_adam_update")
        update(tensor, grad, *moments, *averaging, *stepping, out=(tensor, *moments))


class AdamW(Adam):
    """Adam whose `weight_decay` shrinks the parameter, and stays out of the running means."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            maximize=maximize,
            differentiable=differentiable,
            decoupled_weight_decay=True,
        )

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """The decay stays decoupled, even if the state is plain Adam's."""
        super().load_state_dict(state_dict)
        for group in self.param_groups:
            group["decoupled_weight_decay"] = True


@cache
def _square_limits(dtype: np.dtype[Any]) -> tuple[float, float, float]:
    """The least eps that hides a square's underflow, and the range of a square."""
    limits = np.finfo(dtype)
    return math.sqrt(limits.tiny / limits.eps), float(limits.tiny), float(limits.max / 2)
