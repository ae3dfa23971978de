import copy
import dataclasses
import gc
import pickle
import weakref
from collections import OrderedDict, namedtuple

import numpy as np
import pytest

import opforge as of
from opforge import nn, optim


class Lambda(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


class Counted(nn.Linear):
    steps = 0

    def get_extra_state(self):
        return {"steps": self.steps}

    def set_extra_state(self, state):
        self.steps = state["steps"]

    def note(self, *arguments):
        self.noted = [arguments[0]]


def leaf(*values):
    return of.asarray(values, of.float64, requires_grad=True)


def values_of(model):
    return {k: v.tolist() if isinstance(v, of.Tensor) else v for k, v in model.state_dict().items()}


def watched(function):
    module, seen = Lambda(function), []
    module.register_full_backward_hook(lambda _, *grads: seen.append(grads))
    return module, seen


def add_one(y):
    y += 1


def scale_first(y):
    y[0] *= 3


@pytest.mark.parametrize("write", [add_one, scale_first])
@pytest.mark.parametrize("function", [lambda x: x * x, lambda x: x[::-1], lambda x: x.__imul__(2)])
def test_a_backward_hook_changes_no_gradient_under_writes(function, write):
    def gradient(module):
        x = leaf(2, -3)
        h = x * 1
        y = module(h)
        write(y)
        ((y * y).sum() + (h * h).sum()).backward()
        return x.grad.tolist()

    assert gradient(watched(function)[0]) == gradient(Lambda(function))


def test_the_hook_sees_the_whole_gradient_after_a_partial_write():
    module, seen = watched(lambda x: x * 2)
    y = module(leaf(1, 1))
    scale_first(y)
    y.sum().backward()
    assert [[grads[0].tolist() for grads in call] for call in seen] == [[[6, 2], [3, 1]]]


Pair = namedtuple("Pair", "a b")
Frozen = dataclasses.make_dataclass("Frozen", ["a", "b"], frozen=True)


@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (lambda a, b: {"a": a, "b": b}, lambda y: y.values()),
        (lambda a, b: OrderedDict(a=a, b=[b]), lambda y: (y["a"], *y["b"])),
        (lambda a, b: [a, b], iter),
        (Pair, lambda y: (y.a, y.b)),
        (Frozen, lambda y: (y.a, y.b)),
    ],
)
def test_a_backward_hook_fires_once_for_any_container(pack, unpack):
    module, seen = watched(lambda x: pack(x * 2, x * 3))
    a, b = unpack(module(leaf(1)))
    (a + 10 * b).backward()
    ((grad_input, grad_output),) = seen
    assert [g.item() for g in (*grad_input, *grad_output)] == [32, 1, 10]


def test_backward_hooks_keep_no_graph_alive_and_allow_higher_orders():
    module, _ = watched(lambda x: x**3)
    x = leaf(2)
    (first,) = of.autograd.grad(module(x), x, create_graph=True)
    assert of.autograd.grad(first, x)[0].item() == 12
    gc.disable()
    try:
        h = x * 1
        memory, y = weakref.ref(h), module(h)
        del h, y
        assert memory() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_keeps_ties_and_gives_its_hooks_the_copy(duplicate):
    model = Counted(2, 2)
    model.tied, model.weight.tag = model.weight, "mine"
    model.register_state_dict_post_hook(model.note)  # a bound method
    model.handle = model.register_load_state_dict_pre_hook(model.note)
    other = duplicate(model)
    other.load_state_dict(model.state_dict())
    assert other.noted == [other] and model.noted == [model]
    assert other.tied is other.weight is not model.weight
    assert type(other.weight) is nn.Parameter and other.weight.tag == "mine"
    other.handle.remove()
    assert not other._load_state_dict_pre_hooks and model._load_state_dict_pre_hooks


@pytest.mark.parametrize("assign", [False, True])
def test_a_failed_load_names_every_key_and_changes_nothing(assign):
    model = nn.Sequential(Counted(2, 2), nn.LayerNorm(2), nn.Linear(2, 1))
    before, parameters = values_of(model), list(model.parameters())
    state = {
        k: v + 1 if isinstance(v, of.Tensor) else {"steps": 9}
        for k, v in model.state_dict().items()
    }
    del state["1.weight"], state["1.bias"]
    state |= {"2.weight": of.ones(3), "2.bias": "text", "3.weight": of.ones(1), "0.x.y": 1}
    with pytest.raises(RuntimeError) as caught:
        model.load_state_dict(state, assign=assign)
    for key in ("1.weight", "1.bias", "2.weight", "2.bias", "3.weight", "0.x.y"):
        assert key in str(caught.value)
    assert values_of(model) == before
    assert all(a is b for a, b in zip(model.parameters(), parameters, strict=True))


def test_an_error_in_a_load_hook_restores_the_tensors():
    model = nn.Linear(2, 2)
    before = values_of(model)
    model.register_load_state_dict_post_hook(lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model.load_state_dict(nn.Linear(2, 2).state_dict())
    assert values_of(model) == before


def test_loading_swaps_a_modules_own_tensors_and_refuses_to_drop_parts():
    model = nn.LayerNorm(2)
    model.load_state_dict({"weight": model.bias, "bias": model.weight})
    assert values_of(model) == {"weight": [0, 0], "bias": [1, 1]}
    with pytest.raises(RuntimeError, match="dtype mismatch for bias"):
        model.load_state_dict({"bias": model.bias * 1j}, strict=False)


def test_registration():
    model = nn.Module()
    model.slot = None
    model.slot = nn.Parameter(of.ones(1))
    model.register_buffer("count", of.arange(1))
    model.count = model.count + 1
    assert values_of(model) == {"slot": [1], "count": [1]}
    with pytest.raises(TypeError, match="'slot' must be a Parameter"):
        model.slot = model.slot * 2
    with pytest.raises(KeyError, match="already exists"):
        model.register_buffer("train", None)
    with pytest.raises(KeyError, match="contain"):
        model.register_module("a.b", None)
    with pytest.raises(AttributeError, match="before Module"):
        nn.Module.__new__(nn.Module).weight = model.slot
    with pytest.raises(NotImplementedError, match="no forward"):
        model()
    del model.slot
    assert not list(model.parameters())


def test_containers():
    a, b, c = nn.ReLU(), nn.GELU(), nn.Linear(1, 1)
    model = nn.Sequential(a, b, c)
    assert list(model[1:].append(a)) == [b, c, a] and model[-1] is c
    del model[0]
    assert list(model.insert(0, a).eval().state_dict()) == ["2.weight", "2.bias"]
    assert not c.training
    visited = []
    nn.ModuleList([model, a]).apply(visited.append)
    assert visited[:4] == [a, b, c, model]


def test_to_keeps_identity_integers_and_imaginary_parts():
    model = nn.Linear(2, 2, dtype=of.complex128)
    model.register_buffer("count", of.arange(1))
    weight, adam = model.weight, optim.Adam(model.parameters())
    model(of.ones(2)).real.sum().backward()
    adam.step()
    model.to("numpy", of.float32)
    assert model.weight is weight and weight.requires_grad and weight.imag.any()
    assert (weight.grad.device, weight.grad.dtype, model.count.dtype) == ("numpy", "complex64", int)
    adam.step()


def test_seeding_repeats_the_weights():
    def build(seed):
        of.manual_seed(seed)
        return values_of(nn.Sequential(nn.Embedding(3, 2), nn.Linear(2, 2)))

    assert build(1) == build(1) != build(2)


def test_losses_refuse_what_would_be_silently_wrong():
    logits = of.zeros((2, 3))
    for classes in ([0, 3], [-1, 0]):
        with pytest.raises(IndexError, match="not one of 3 classes"):
            nn.cross_entropy(logits, classes)
    with pytest.raises(ValueError, match="shape"):
        nn.cross_entropy(logits, [[0], [1]])
    with pytest.raises(ValueError, match="shape"):
        nn.mse_loss(logits[:, :1], logits[:, 0])
    with pytest.raises(IndexError, match="negative"):
        nn.Embedding(3, 2)([-1])


def test_ignored_and_impossible_classes_spoil_nothing():
    x = leaf([0, -np.inf], [np.nan, np.inf])
    loss = nn.cross_entropy(x, [0, -100])
    loss.backward()
    assert loss.item() == 0 and x.grad.tolist() == [[0, 0], [0, 0]]
    assert nn.mse_loss(of.asarray([3 + 4j]), [0]).item() == 25


def test_adam_trains_float16_and_a_failed_load_changes_nothing():
    x = nn.Parameter(of.ones(1, of.float16))
    adam = optim.Adam([x], lr=0.125)
    x.grad = of.full(1, 1e-4, of.float16)
    adam.step()
    assert x.item() == 0.875
    state = copy.deepcopy(adam.state_dict())
    state["param_groups"][0]["lr"], state["state"][0]["exp_avg"] = 1, of.ones(2)
    with pytest.raises(ValueError, match="exp_avg of parameter 0"):
        adam.load_state_dict(state)
    with pytest.raises(ValueError, match="another optimiser's"):
        adam.load_state_dict(optim.SGD([x]).state_dict())
    assert adam.param_groups[0]["lr"] == 0.125 and adam.state[x]["exp_avg"].shape == (1,)


def test_a_backward_hook_keeps_outputs_that_share_memory():
    module, _ = watched(lambda x: ((y := x * 2), y[:1]))
    x = leaf(1, 2)
    whole, first = module(x)
    first *= 10
    whole.sum().backward()
    assert (whole.tolist(), x.grad.tolist()) == ([20, 4], [20, 2])


def test_a_backward_hook_keeps_an_output_that_the_module_holds():
    def keep(x):
        module.kept = x * 2
        return module.kept

    module, _ = watched(keep)
    x = leaf(1, 2)
    y = module(x)
    y *= 10
    module.kept.sum().backward()
    assert x.grad.tolist() == [20, 20]


def test_cross_entropy_has_gradients_where_a_share_is_zero():
    logits = leaf([1, 2, -np.inf])
    assert np.isfinite(nn.cross_entropy(logits, leaf([1, 0, 0])).item())
    assert of.autograd.gradcheck(nn.cross_entropy, (leaf([1, 2]), leaf([1, 0])))
    assert of.autograd.gradcheck(nn.cross_entropy, (leaf([1, 2]), leaf([0.5, 0.5]), leaf(1, 0)))


@pytest.mark.parametrize("weight", [None, of.ones(2, of.float16)])
def test_cross_entropy_counts_more_rows_than_float16_holds(weight):
    logits, classes = of.zeros((70_000, 2), of.float16).requires_grad_(), of.zeros(70_000, of.int64)
    classes[0] = -100
    loss = nn.cross_entropy(logits, classes, weight)
    loss.backward()
    assert (loss.dtype, loss.item()) == (of.float16, np.float16(np.log(2)))
    assert logits.grad[1].tolist() == np.float16([-0.5 / 69_999, 0.5 / 69_999]).tolist()


def test_an_optimiser_of_ones_own_gets_its_state_back():
    x = of.ones((2, 3), of.float32).requires_grad_()
    own = optim.Optimizer([x], {})
    for _ in range(2):
        own.state[x].update(step=0.5, counts=of.asarray([2**24 + 1, 1]))
        own.load_state_dict(own.state_dict())
        assert (own.state[x]["step"], own.state[x]["counts"].tolist()) == (0.5, [2**24 + 1, 1])
        own.state.clear()
