"""Probes of modules: their members, hooks and state."""

import tempfile
from pathlib import Path
from typing import Any

import opforge
from opforge import Tensor, nn
from opforge_testing.checks.api_probes.registry import leaf, uses, with_gradients


class _Shift(nn.Module):
    def __init__(self, device: str) -> None:
        super().__init__()
        self.shift, self.calls = nn.Parameter(leaf(device)), 0

    def forward(self, x: Tensor) -> Tensor:
        self.calls += 1
        return x + self.shift

    def get_extra_state(self) -> int:
        return self.calls

    def set_extra_state(self, state: int) -> None:
        self.calls = state


@uses("nn.", "Module ModuleDict ModuleList Parameter Sequential")
@uses("nn.Module.", "add_module apply buffers children eval extra_repr forward get_submodule")
@uses(
    "nn.Module.", "modules named_buffers named_children named_modules named_parameters parameters"
)
@uses("nn.Module.", "register_buffer register_module register_parameter requires_grad_ to train")
@uses("nn.Module.", "zero_grad")
def _members(device: str) -> Any:
    model, visited = nn.Module(), list[nn.Module]()
    model.add_module("chain", nn.Sequential(_Shift("cpu"), _Shift("cpu")))
    model.register_module("spare", nn.ModuleDict({"list": nn.ModuleList([])}))
    model.register_buffer("count", opforge.arange(2))
    model.register_parameter("scale", nn.Parameter(leaf("cpu"), False))
    model.to(device).requires_grad_().eval().train().apply(visited.append)
    model.get_submodule("chain").forward(leaf(device)).sum().backward()
    model.zero_grad(set_to_none=False)
    named = (
        model.named_buffers(),
        model.named_children(),
        model.named_modules(),
        model.named_parameters(),
    )
    counts = [len(list(each)) for each in (model.children(), model.modules(), visited, *named)]
    return [p.grad for p in model.parameters()], list(model.buffers()), counts, model.extra_repr()


@uses("nn.Module.", "register_forward_hook register_forward_pre_hook")
@uses("nn.Module.", "register_full_backward_hook register_full_backward_pre_hook")
def _call_hooks(device: str) -> Any:
    model = _Shift(device)
    model.register_forward_pre_hook(lambda _, args: args[0] + 1)
    model.register_forward_hook(lambda _, args, output: output + args[0])
    model.register_full_backward_pre_hook(lambda _, grads: (grads[0] + 2,))
    model.register_full_backward_hook(lambda _, grads, outer: (grads[0] + outer[0],))
    return with_gradients(model, device, model.shift)


@uses("nn.Module.", "get_extra_state load_state_dict set_extra_state state_dict")
@uses("nn.Module.", "register_load_state_dict_post_hook register_load_state_dict_pre_hook")
@uses("nn.Module.", "register_state_dict_post_hook register_state_dict_pre_hook")
def _state(device: str) -> Any:
    model, seen = _Shift(device), list[str]()
    model.set_extra_state(4)
    model.register_state_dict_pre_hook(lambda *_: seen.append("before saving"))
    model.register_state_dict_post_hook(
        lambda _, state, *rest: state.update(shift=state["shift"] + 1)
    )
    model.register_load_state_dict_pre_hook(lambda _, state, *rest: state.update(_extra_state=5))
    model.register_load_state_dict_post_hook(lambda *_: seen.append("after loading"))
    model.load_state_dict(model.state_dict())
    return model.shift, model.get_extra_state(), seen


@uses("", "load save")
@uses("nn.Module.", "save")
def _files(device: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        _Shift(device).save(path := Path(folder, "state"))
        opforge.save({"again": opforge.load(path, device)}, path)
        return list(opforge.load(path, device)["again"].values())
