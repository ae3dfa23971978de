"""A use of each runtime API, on any device. What it gives is compared with cpu's."""

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import opforge
from opforge import Tensor, autograd, nn, optim

Probe = Callable[[str], Any]
PROBES: dict[str, Probe] = {}


def _uses(prefix: str, names: str) -> Callable[[Probe], Probe]:
    def register(probe: Probe) -> Probe:
        PROBES.update({prefix + name: probe for name in names.split()})
        return probe

    return register


def _leaf(device: str) -> Tensor:
    values = [[0.5, -1.0, 2.0], [1.5, 0.25, -0.75]]
    return opforge.asarray(values, "float32", device=device, requires_grad=True)


class _Shift(nn.Module):
    def __init__(self, device: str) -> None:
        super().__init__()
        self.shift, self.calls = nn.Parameter(_leaf(device)), 0

    def forward(self, x: Tensor) -> Tensor:
        self.calls += 1
        return x + self.shift

    def get_extra_state(self) -> int:
        return self.calls

    def set_extra_state(self, state: int) -> None:
        self.calls = state


def _with_gradients(function: Callable[[Tensor], Tensor], device: str, *others: Tensor) -> Any:
    y = function(x := _leaf(device))
    return y, autograd.grad(y.sum(), [x, *others], allow_unused=True)


@_uses("", "Tensor asarray broadcast_shapes can_cast finfo iinfo isdtype result_type")
@_uses("", "cpu_instruction_set get_num_threads set_num_threads supported_dtypes")
@_uses("Tensor.", "device dtype ndim shape size strides")
def _description(device: str) -> Any:
    x = opforge.asarray([[1, 2]], "int64", device=device)
    assert isinstance(x, Tensor) and x.device == device and opforge.cpu_instruction_set()
    opforge.set_num_threads(opforge.get_num_threads())
    assert x.dtype in opforge.supported_dtypes("add", device)
    limits = opforge.iinfo(x).max, opforge.finfo(_leaf(device)).eps
    dtypes = (
        opforge.can_cast(x, "bool"),
        opforge.isdtype(x.dtype, "integral"),
        opforge.result_type(x, 1.0),
    )
    return x, x.ndim, x.size, x.strides, opforge.broadcast_shapes(x.shape, (3, 1)), limits, dtypes


@_uses("Tensor.", "item tolist")
def _reading(device: str) -> Any:
    return _leaf(device).tolist(), _leaf(device)[1, 2].item()


@_uses("Tensor.", "numpy")
def _sharing(device: str) -> Any:
    x = _leaf(device).detach()
    x.numpy()[0] = 7
    return x


@_uses("", "from_dlpack")
def _exchanging(device: str) -> Any:
    x = _leaf(device).detach()
    opforge.from_dlpack(x)[0] = 7
    return x


@_uses("Tensor.", "to_device")
def _moving(device: str) -> Any:
    return _leaf("cpu").to_device(device), _leaf(device).to_device("meta").shape


@_uses("Tensor.", "backward data detach grad grad_fn is_leaf register_hook retain_grad")
@_uses("Tensor.", "requires_grad requires_grad_")
def _history(device: str) -> Any:
    x = _leaf(device).detach().requires_grad_()
    y = x + x
    y.retain_grad()
    x.register_hook(lambda grad: grad + grad)
    y[0] += x[1]
    y.sum().backward()
    x.data += 1
    x.data = x.data + x.data
    return x, x.grad, y.grad, x.is_leaf, x.requires_grad, y.grad_fn is None


@_uses("", "enable_grad is_grad_enabled no_grad")
@_uses("autograd.", "backward detect_anomaly enable_grad grad no_grad")
def _modes(device: str) -> Any:
    x = _leaf(device)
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


@_uses("autograd.", "Function FunctionCtx once_differentiable saved_tensors_hooks checkpoint")
def _saving(device: str) -> Any:
    packed: list[Tensor] = []

    def pack(x: Tensor) -> int:
        packed.append(x)
        return len(packed) - 1

    with autograd.saved_tensors_hooks(pack, packed.__getitem__):
        found = _with_gradients(_Doubling.apply, device)
    return found, packed, _with_gradients(lambda x: autograd.checkpoint(_Doubling.apply, x), device)


@_uses("autograd.", "save_on_disk")
def _on_disk(device: str) -> Any:
    with autograd.save_on_disk():
        return _with_gradients(_Doubling.apply, device)


@_uses("autograd.", "hessian jacobian jvp vjp")
def _jacobians(device: str) -> Any:
    x = _leaf(device).data
    products = autograd.jvp(lambda a: a + a, x, x), autograd.vjp(lambda a: a + a, x, x)
    return products, autograd.jacobian(lambda a: a[0] + a[1], x), autograd.hessian(opforge.sum, x)


@_uses("autograd.", "gradcheck gradgradcheck")
def _checking(device: str) -> Any:
    x = opforge.asarray([1, 2], "float32", device=device, requires_grad=True)
    options: dict[str, Any] = {"eps": 0.25, "atol": 1e-4}
    with warnings.catch_warnings(action="ignore"):  # of float32, which is exact for this function
        return [
            f(lambda a: a + a, [x], **options) for f in (autograd.gradcheck, autograd.gradgradcheck)
        ]


@_uses("nn.", "Module ModuleList Parameter Sequential")
@_uses("nn.Module.", "add_module apply buffers children eval extra_repr forward get_submodule")
@_uses(
    "nn.Module.", "modules named_buffers named_children named_modules named_parameters parameters"
)
@_uses("nn.Module.", "register_buffer register_module register_parameter requires_grad_ to train")
@_uses("nn.Module.", "zero_grad")
def _members(device: str) -> Any:
    model, visited = nn.Module(), list[nn.Module]()
    model.add_module("chain", nn.Sequential(_Shift("cpu"), _Shift("cpu")))
    model.register_module("spare", nn.ModuleList([]))
    model.register_buffer("count", opforge.arange(2))
    model.register_parameter("scale", nn.Parameter(_leaf("cpu"), False))
    model.to(device).requires_grad_().eval().train().apply(visited.append)
    model.get_submodule("chain").forward(_leaf(device)).sum().backward()
    model.zero_grad(set_to_none=False)
    named = (
        model.named_buffers(),
        model.named_children(),
        model.named_modules(),
        model.named_parameters(),
    )
    counts = [len(list(each)) for each in (model.children(), model.modules(), visited, *named)]
    return [p.grad for p in model.parameters()], list(model.buffers()), counts, model.extra_repr()


@_uses("nn.Module.", "register_forward_hook register_forward_pre_hook")
@_uses("nn.Module.", "register_full_backward_hook register_full_backward_pre_hook")
def _call_hooks(device: str) -> Any:
    model = _Shift(device)
    model.register_forward_pre_hook(lambda _, args: args[0] + 1)
    model.register_forward_hook(lambda _, args, output: output + args[0])
    model.register_full_backward_pre_hook(lambda _, grads: (grads[0] + 2,))
    model.register_full_backward_hook(lambda _, grads, outer: (grads[0] + outer[0],))
    return _with_gradients(model, device, model.shift)


@_uses("nn.Module.", "get_extra_state load_state_dict set_extra_state state_dict")
@_uses("nn.Module.", "register_load_state_dict_post_hook register_load_state_dict_pre_hook")
@_uses("nn.Module.", "register_state_dict_post_hook register_state_dict_pre_hook")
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


@_uses("", "load save")
@_uses("nn.Module.", "save")
def _files(device: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        _Shift(device).save(path := Path(folder, "state"))
        opforge.save({"again": opforge.load(path, device)}, path)
        return list(opforge.load(path, device)["again"].values())


@_uses("", "manual_seed")
@_uses("nn.init.", "constant_ normal_ ones_ uniform_ zeros_")
def _initialising(device: str) -> Any:
    opforge.manual_seed(0)
    fills = nn.init.normal_, nn.init.ones_, nn.init.uniform_, nn.init.zeros_
    return [fill(_leaf(device)) for fill in fills], nn.init.constant_(_leaf(device), 2)


def _layer(
    names: str, build: Callable[[], nn.Module], feed: Callable[[Tensor], Tensor] = lambda x: x
) -> None:
    """Each layer is its function on its parameters."""

    @_uses("nn.", names)
    def probe(device: str) -> Any:
        opforge.manual_seed(0)
        layer = build().to(device, "float32")
        return _with_gradients(lambda x: layer(feed(x)), device, *layer.parameters())


_layer("Linear functional.linear", lambda: nn.Linear(3, 2))
_layer("LayerNorm functional.layer_norm", lambda: nn.LayerNorm(3))
_layer("ReLU functional.relu", nn.ReLU)
_layer("GELU functional.gelu", nn.GELU)
_layer(
    "Embedding functional.embedding",
    lambda: nn.Embedding(2, 3),
    lambda x: opforge.ones(2, "int64", x.device),
)


@_uses("nn.", "cross_entropy functional.cross_entropy")
def _cross_entropy(device: str) -> Any:
    return _with_gradients(
        lambda x: nn.cross_entropy(x, opforge.asarray([2, 0], device=device)), device
    )


@_uses("nn.", "mse_loss functional.mse_loss")
@_uses("optim.", "Adam Optimizer SGD")
def _optimising(device: str) -> Any:
    x = _leaf(device)
    for optimiser in (optim.Adam([x], 0.1), optim.SGD([x], 0.1, momentum=0.5)):
        assert isinstance(optimiser, optim.Optimizer)
        for _ in range(2):
            optimiser.zero_grad()
            nn.mse_loss(x, x.data + 1).backward()
            optimiser.step()
            optimiser.load_state_dict(optimiser.state_dict())
    return x
