"""One script, run under opforge and under PyTorch, must see the same things."""

import itertools

import numpy as np
import pytest

import opforge

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore:Full backward hook is firing")]


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


def plain(value):
    """A value as nested lists, in which only tensors need a tolerance."""
    if hasattr(value, "detach"):
        return np.array(value.detach().tolist())
    if isinstance(value, dict):
        return [[key, plain(item)] for key, item in value.items()]
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return type(value).__name__ if hasattr(value, "state_dict") else value


def assert_same(ours, theirs, path="log"):
    assert type(ours) is type(theirs), (path, ours, theirs)
    if isinstance(ours, np.ndarray):
        np.testing.assert_allclose(ours, theirs, 1e-9, 1e-12, err_msg=path, strict=True)
    elif isinstance(ours, list):
        assert len(ours) == len(theirs), (path, ours, theirs)
        for i, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, f"{path}[{i}]")
    else:
        assert ours == theirs, path


def compare(script, torch, *arguments):
    ours, theirs = (plain(script(library, *arguments)) for library in (opforge, torch))
    assert ours
    assert_same(ours, theirs)


def randomised(lib, model):
    random = np.random.default_rng(0)
    weights = {n: lib.asarray(random.normal(size=p.shape) / 2) for n, p in model.named_parameters()}
    model.to(lib.float64).load_state_dict(weights, strict=False)
    return model


def network(lib):
    nn = lib.nn

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.calls = nn.LayerNorm(4), 0
            self.layers = nn.ModuleList([nn.Linear(4, 4), nn.GELU(), nn.GELU("tanh")])
            self.register_buffer("shift", lib.ones(4))
            self.register_buffer("scratch", lib.ones(1), persistent=False)

        def forward(self, x, unused, constant, tokens, label, scale=1.0):
            self.calls += 1
            y = self.norm(x)
            for layer in self.layers:
                y = layer(y)
            return y * scale + constant + self.shift, label, x * 2, constant, tokens

        def get_extra_state(self):
            return {"calls": self.calls}

        def set_extra_state(self, state):
            self.calls = state["calls"]

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.block = nn.Embedding(6, 4, padding_idx=1), Block()
            self.head = nn.Sequential(nn.ReLU(), nn.Linear(4, 3, bias=False))

        def forward(self, tokens):
            x = self.table(tokens)
            y = self.block(x, x + 1, lib.ones(4, dtype=lib.float64), tokens, "label", scale=0.5)[0]
            return self.head(y.mean(1))

    return randomised(lib, Network())


def hooks_and_training(lib):
    model, log, handles = network(lib), [], []

    def noting(*label):
        return lambda *arguments: log.append(plain([label, arguments]))

    for name, module in model.named_modules():
        for tag, prepend in itertools.product("ab", (False, True)):
            flags = {"prepend": prepend, "with_kwargs": tag == "b"}
            label = name, tag, prepend
            handles += [
                module.register_forward_pre_hook(noting("pre", label), **flags),
                module.register_forward_hook(noting("forward", label), **flags),
                module.register_full_backward_pre_hook(noting("backward pre", label), prepend),
                module.register_full_backward_hook(noting("backward", label), prepend),
            ]
        for kind in (
            "state_dict_pre",
            "state_dict_post",
            "load_state_dict_pre",
            "load_state_dict_post",
        ):
            handles.append(getattr(module, f"register_{kind}_hook")(noting(kind, name)))
    layer = model.block.layers[0]
    layer.register_forward_pre_hook(lambda module, args: args[0] * 1.5)
    layer.register_forward_hook(lambda module, args, output: output - 1)
    layer.register_full_backward_pre_hook(lambda module, grads: (grads[0] * 2,))
    layer.register_full_backward_hook(lambda module, grads, _: (grads[0] * 0.25,))

    random, adam = np.random.default_rng(1), lib.optim.Adam(model.parameters(), lr=0.02)
    for step in range(50):
        tokens, classes = random.integers(6, size=(5, 2)), random.integers(3, size=5)
        adam.zero_grad()
        loss = lib.nn.functional.cross_entropy(model(lib.asarray(tokens)), lib.asarray(classes))
        loss.backward()
        adam.step()
        log.append(plain(loss))
        if step == 1:
            state = model.state_dict()
            model.load_state_dict(state)
            state["block.stray"] = state.pop("block.shift")
            log.append(plain(model.load_state_dict(state, strict=False)))
            for handle in handles:
                handle.remove()
    return log, model.state_dict(), list(dict(model.named_buffers())), repr(model.head)


def test_hooks_fire_alike_and_losses_agree(torch):
    compare(hooks_and_training, torch)


def test_always_call(torch):
    def script(lib):
        layer, log = lib.nn.Linear(2, 2), []
        for i, always in enumerate((True, False, True)):
            hook = lambda module, args, output, i=i: log.append((i, args, output))  # noqa: E731
            layer.register_forward_hook(hook, always_call=always)
        with pytest.raises((RuntimeError, ValueError)):
            layer(lib.ones(3))
        return log

    compare(script, torch)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
        ("SGD", {"momentum": 0.9, "nesterov": True, "maximize": True}),
        ("Adam", {"betas": (0.5, 0.6), "eps": 0.01, "weight_decay": 0.1}),
        ("Adam", {"betas": (0.9, 0.5), "amsgrad": True}),
    ],
)
def test_optimisers(torch, name, options, is_complex):
    def script(lib):
        start = np.array([1 + 2j, -0.5j, 3])
        x = lib.nn.Parameter(lib.asarray(start if is_complex else start.real.copy()))
        optimiser = getattr(lib.optim, name)([{"params": x, "lr": 0.05}], **options)
        for _ in range(20):
            optimiser.zero_grad(set_to_none=False)
            optimiser.step(lambda: lib.log1p(abs(x * x - 1) ** 2).sum().backward())
        return [x]

    compare(script, torch)


@pytest.mark.parametrize(
    ("theirs", "ours", "options"),
    [
        ("SGD", "SGD", {"momentum": 0.9}),
        ("Adam", "Adam", {"amsgrad": True}),
        ("Adam", "Adam", {"fused": True}),
        ("AdamW", "Adam", {"weight_decay": 0.5}),
        ("AdamW", "AdamW", {"amsgrad": True}),
    ],
)
def test_an_optimiser_resumes_from_pytorchs_own_state(torch, theirs, ours, options):
    def train(x, optimiser):
        for _ in range(3):
            optimiser.zero_grad()
            ((x * x - 1) ** 2).sum().backward()
            optimiser.step()

    x = torch.tensor([2.0, -0.5, 3], dtype=torch.float64, requires_grad=True)
    first = getattr(torch.optim, theirs)([x], lr=0.01, **options)
    train(x, first)
    y = opforge.nn.Parameter(opforge.asarray(x.tolist()))
    second = getattr(opforge.optim, ours)([y], lr=1)
    second.load_state_dict(first.state_dict())
    train(y, second)
    train(x, first)
    np.testing.assert_allclose(y.tolist(), x.tolist(), rtol=1e-13)
    state = second.state_dict()["state"][0]
    assert not any(isinstance(value, torch.Tensor) for value in state.values())


@pytest.mark.parametrize("shape", [(4,), (5, 4), (3, 4, 2)])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("target", ["classes", "some ignored", "probabilities"])
def test_cross_entropy(torch, shape, reduction, target):
    def script(lib):
        random, log = np.random.default_rng(0), []
        for weight, smoothing in itertools.product((None, lib.asarray(random.random(4))), (0, 0.2)):
            x = lib.asarray(random.normal(size=shape)).requires_grad_()
            y = np.array(random.integers(4, size=shape[:1] + shape[2:] if shape[1:] else ()))
            y.flat[1:2] = -100 if target == "some ignored" else 0
            y = lib.asarray(random.random(shape) if target == "probabilities" else y)
            options = {"reduction": reduction, "label_smoothing": smoothing}
            loss = lib.nn.functional.cross_entropy(x, y, weight, **options)
            (loss * loss).sum().backward()
            log += [loss, x.grad, lib.nn.functional.mse_loss(x, x * x, reduction=reduction)]
        return log

    compare(script, torch)


def test_files_move_both_ways(torch, tmp_path):
    from safetensors.torch import load_file, load_model, save_file, save_model

    def tied(lib):
        model = lib.nn.Sequential(lib.nn.Embedding(3, 2), lib.nn.Linear(2, 3)).to(lib.float32)
        model[1].weight = model[0].weight
        return model

    path, ours, theirs = tmp_path / "model.safetensors", tied(opforge), tied(torch)
    ours.save(path)
    load_model(theirs, path)
    assert_same(plain(ours.state_dict()), plain(theirs.state_dict()))
    save_model(theirs := tied(torch), path)
    ours.load_state_dict(opforge.load(path))
    assert_same(plain(ours.state_dict()), plain(theirs.state_dict()))

    tensors = {str(d): torch.arange(3).to(d) for d in (torch.bool, torch.float16, torch.complex64)}
    save_file(tensors, path)
    opforge.save(opforge.load(path), path)
    assert all(torch.equal(tensor, tensors[name]) for name, tensor in load_file(path).items())
    save_file({"w": torch.ones(1, dtype=torch.float8_e5m2)}, path)
    with pytest.raises(ValueError, match="'w' is F8_E5M2"):
        opforge.load(path)
    torch.save(tensors, path)
    with pytest.raises(ValueError, match=r"torch\.save"):
        opforge.load(path)


def test_a_buffer_that_is_a_slice_of_another_is_not_given_the_whole(torch, tmp_path):
    from safetensors.torch import save_model

    def sliced(lib, whole):
        model = lib.nn.Module()
        model.register_buffer("whole", whole)
        model.register_buffer("part", whole[1:3])
        return model

    save_model(sliced(torch, torch.arange(4.0)), tmp_path / "model")
    state, ours = opforge.load(tmp_path / "model"), sliced(opforge, opforge.zeros(4))
    ours.load_state_dict(state)
    assert list(state) == ["whole"] and ours.part.tolist() == [1, 2]


@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize("keep_vars", [False, True])
def test_a_module_loads_pytorchs_tensors(torch, assign, keep_vars):
    ours, theirs = opforge.nn.Linear(2, 3), torch.nn.Linear(2, 3)
    ours.load_state_dict(theirs.state_dict(keep_vars=keep_vars), assign=assign)
    with pytest.raises(RuntimeError, match=r"type mismatch for bias: .*Float8"):
        bias = torch.ones(3, dtype=torch.float8_e5m2)
        ours.load_state_dict({"weight": torch.ones(3, 2), "bias": bias})
    assert ours.weight.tolist() == theirs.weight.tolist() and ours.weight.requires_grad
