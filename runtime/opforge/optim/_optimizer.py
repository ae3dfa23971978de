"""What optimisers share: parameter groups, state, and saving both."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from opforge.nn._module import clear_gradient
from opforge_core import Tensor
from opforge_core._devices.creation import asarray
from opforge_core._dtypes import working_dtype
from opforge_core._modes import enable_grad, no_grad
from opforge_core._tensor.rules import as_dtype

Group = dict[str, Any]
Parameters = Iterable[Tensor] | Iterable[Group]

# States from before this setting existed lack it.
_OPTIONAL_SETTINGS = frozenset({"decoupled_weight_decay"})
# These change the update in one of PyTorch's optimisers. Other unknown keys, such as a scheduler's
# or a group's name, are carried along.
_UPDATE_SETTINGS = frozenset(
    "alpha amsgrad betas centered dampening etas lambd lr_decay maximize "
    "momentum momentum_decay nesterov ns_steps rho step_sizes t0 weight_decay".split()
)


def refuse_differentiable(differentiable: bool) -> None:
    """PyTorch's `foreach`, `fused` and `capturable` only pick its kernels, and are ignored."""
    if differentiable:
        raise NotImplementedError(
            "differentiable=True is not supported; write the update with ordinary ops"
        )


class Optimizer:
    """Takes tensors, or dicts that each hold "params" and any settings of their own."""

    _moments: tuple[str, ...] = ()  # the state that has its parameter's shape and dtype
    _required_state: frozenset[str] = frozenset()  # of a parameter that has any

    def __init__(self, params: Parameters, defaults: Mapping[str, Any]) -> None:
        if isinstance(params, Tensor | set):
            raise TypeError("params must be tensors or dicts, in a list or another fixed order")
        self.defaults = dict(defaults)
        self.param_groups: list[Group] = []
        self.state: dict[Tensor, dict[str, Any]] = defaultdict(dict)
        given: list[Any] = list(params)
        if not given:
            raise ValueError("the optimiser got no parameters")
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Group) -> None:
        given = param_group["params"]
        tensors = [given] if isinstance(given, Tensor) else list(given)
        for tensor in tensors:
            if not isinstance(tensor, Tensor):
                raise TypeError(f"can only optimise tensors, not a {type(tensor).__name__}")
            if not tensor.is_leaf:
                raise ValueError("cannot optimise a tensor that isn't a leaf")
        everything = [*self._parameters(), *tensors]
        if len(set(map(id, everything))) < len(everything):
            raise ValueError("a parameter is given twice, and would be updated twice")
        group = {**self.defaults, **param_group, "params": tensors}
        self._check(group)
        self.param_groups.append(group)

    def _parameters(self) -> list[Tensor]:
        return [tensor for group in self.param_groups for tensor in group["params"]]

    def _check(self, group: Group) -> None:
        for name in ("lr", "eps", "momentum", "weight_decay"):
            if not group.get(name, 0) >= 0:
                raise ValueError(f"{name} must not be negative, but is {group[name]}")

    def zero_grad(self, set_to_none: bool = True) -> None:
        for tensor in self._parameters():
            clear_gradient(tensor, set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. Returns what `closure`, run first, returns."""
        loss = None if closure is None else enable_grad()(closure)()
        with no_grad():
            for group in self.param_groups:
                for tensor in (tensor for tensor in group["params"] if tensor.grad is not None):
                    dtype = working_dtype(tensor.dtype)
                    grad = as_dtype(tensor.grad, dtype)
                    grad = -grad if group.get("maximize") else grad
                    if decay := self._decay_in_gradient(group):
                        grad = grad + decay * as_dtype(tensor, dtype)
                    self._update(tensor, grad, group)
        return loss

    def _decay_in_gradient(self, group: Group) -> Any:
        return group.get("weight_decay")

    def _update(self, tensor: Tensor, grad: Tensor, group: Group) -> None:
        raise NotImplementedError(f"{type(self).__name__} must override step")

    def state_dict(self) -> dict[str, Any]:
        """The settings and the state, with parameters as their numbers. Memory is shared."""
        numbers = {id(tensor): number for number, tensor in enumerate(self._parameters())}
        return {
            "state": {numbers[id(tensor)]: dict(state) for tensor, state in self.state.items()},
            "param_groups": [
                {**group, "params": [numbers[id(tensor)] for tensor in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take copies of the settings and the state, or raise and change nothing."""
        saved = state_dict["param_groups"]
        sizes = [[len(group["params"]) for group in each] for each in (saved, self.param_groups)]
        if sizes[0] != sizes[1]:
            raise ValueError(f"the state has groups of {sizes[0]} parameters, not {sizes[1]}")
        numbers = (number for group in saved for number in group["params"])
        tensors = dict(zip(numbers, self._parameters(), strict=True))
        groups = [
            {**self.defaults, **copy.deepcopy(group), "params": own["params"]}
            for group, own in zip(saved, self.param_groups, strict=True)
        ]
        self._refuse_another_optimisers(saved, state_dict["state"].values())
        for group in groups:
            self._check(group)
        states = {
            tensors[n]: {k: self._loaded(k, v, n, tensors[n]) for k, v in state.items()}
            for n, state in state_dict["state"].items()
        }
        self.state = defaultdict(dict, states)
        for own, group in zip(self.param_groups, groups, strict=True):
            own.clear()
            own.update(group)

    def _refuse_another_optimisers(
        self, groups: list[Group], states: Iterable[Mapping[str, Any]]
    ) -> None:
        missing = self.defaults.keys() - set().union(*groups) - _OPTIONAL_SETTINGS
        missing.update(*(self._required_state - state.keys() for state in states if state))
        if missing:
            raise ValueError(f"the state is another optimiser's: it lacks {sorted(missing)}")
        unknown = _UPDATE_SETTINGS.difference(*self.param_groups)
        if ignored := {name for group in groups for name in unknown if group.get(name)}:
            raise ValueError(
                f"the state is another optimiser's: {type(self).__name__} would ignore its "
                f"{sorted(ignored)}"
            )

    def _loaded(self, name: str, value: Any, number: int, tensor: Tensor) -> Any:
        if name in self._moments and value is not None and not isinstance(value, Tensor):
            value = asarray(value)
        if not isinstance(value, Tensor):
            return copy.deepcopy(value)
        if name in self._moments and value.shape != tensor.shape:
            raise ValueError(
                f"{name} of parameter {number} has shape {value.shape}, not {tensor.shape}"
            )
        dtype = working_dtype(tensor.dtype) if name in self._moments else value.dtype
        return asarray(value.data, dtype, device=tensor.device, copy=True)

    def _state_of(self, tensor: Tensor) -> dict[str, Any]:
        """It follows the parameter's device and dtype, but is never of half precision."""
        state = self.state[tensor]
        form = dtype, device = working_dtype(tensor.dtype), tensor.device
        for name in self._moments:
            if type(value := state.get(name)) is Tensor and (value.dtype, value.device) != form:
                state[name] = asarray(value, dtype, device=device)
        return state
