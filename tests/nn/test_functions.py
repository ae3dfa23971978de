"""Activations, losses and distances: beside PyTorch's, and at the ends of the range."""

import math

import numpy as np
import pytest

import opforge
from opforge import nn
from opforge.nn import functional as F

INF, NAN = math.inf, math.nan
X = np.array([[-25.0, -1.0, 0.0, 1.0], [0.3, 21.0, -0.4, 2.0], [0.0, 0.0, 0.0, 0.0]])
random = np.random.default_rng(0)
Y, CUBE, SHARES = random.normal(size=(3, 4)), random.normal(size=(3, 4, 2)), random.random((3, 4))
CLASSES, WEIGHTS = np.array([[0, -100], [3, 1], [1, 2]]), random.random(4)

# A function, its layer, the operands, and the settings.
CALLS = [
    ("silu", "SiLU", [X], {}),
    ("silu", "SiLU", [X], {"inplace": True}),
    ("elu", "ELU", [X], {"alpha": 0.5}),
    ("elu", "ELU", [X], {"alpha": 2.0, "inplace": True}),
    ("leaky_relu", "LeakyReLU", [X], {"negative_slope": -0.5}),
    ("leaky_relu", "LeakyReLU", [X], {"inplace": True}),
    ("hardtanh", "Hardtanh", [X], {}),
    ("hardtanh", "Hardtanh", [X], {"min_val": 0.0, "max_val": 6.0, "inplace": True}),
    ("sigmoid", "Sigmoid", [X], {}),
    ("tanh", "Tanh", [X], {}),
    ("softplus", "Softplus", [X], {}),
    ("softplus", "Softplus", [X], {"beta": -2.0, "threshold": 1.0}),
    ("softmax", "Softmax", [CUBE], {"dim": 1}),
    ("softmax", "Softmax", [np.array(2.0)], {"dim": 0}),
    ("log_softmax", "LogSoftmax", [CUBE], {"dim": -1}),
    ("normalize", None, [CUBE], {}),
    ("normalize", None, [Y], {"eps": 1.2, "dim": 0}),
    ("normalize", None, [CUBE], {"p": 1, "dim": (0, 2)}),
    ("normalize", None, [Y], {"p": 3.5, "eps": 1.2}),
    ("normalize", None, [Y], {"p": INF, "dim": -1}),
    ("normalize", None, [Y + 1j * X], {}),
    ("cosine_similarity", "CosineSimilarity", [Y, SHARES], {}),
    ("cosine_similarity", "CosineSimilarity", [Y[:, None], SHARES[None, :2]], {"dim": -1}),
    ("cosine_similarity", "CosineSimilarity", [Y, WEIGHTS], {"dim": 0}),
    ("pairwise_distance", "PairwiseDistance", [X, Y], {}),
    ("pairwise_distance", "PairwiseDistance", [X, WEIGHTS], {"p": 3.0, "keepdim": True}),
]
LOSSES = [
    ("l1_loss", "L1Loss", [X, Y * (Y > 0)], {}),
    ("l1_loss", "L1Loss", [X + 1j * Y, Y + 0j], {}),
    ("l1_loss", None, [X, Y], {"weight": SHARES}),
    ("mse_loss", "MSELoss", [X, Y], {}),
    ("mse_loss", None, [X, Y], {"weight": SHARES}),
    ("smooth_l1_loss", "SmoothL1Loss", [X, Y], {"beta": 0.7}),
    ("smooth_l1_loss", "SmoothL1Loss", [X, Y], {"beta": 0.0}),
    ("huber_loss", "HuberLoss", [X, Y], {"delta": 0.7}),
    ("huber_loss", None, [X, Y], {"weight": SHARES}),
    ("binary_cross_entropy_with_logits", "BCEWithLogitsLoss", [X, SHARES], {}),
    (
        "binary_cross_entropy_with_logits",
        "BCEWithLogitsLoss",
        [X, SHARES],
        {"weight": SHARES[:, :1], "pos_weight": WEIGHTS * 3},
    ),
    ("nll_loss", "NLLLoss", [CUBE, CLASSES], {"weight": WEIGHTS}),
    ("nll_loss", "NLLLoss", [Y, CLASSES[:, 0]], {"ignore_index": 3}),
    ("nll_loss", "NLLLoss", [Y[0], np.array(2)], {"weight": WEIGHTS}),
    ("cross_entropy", "CrossEntropyLoss", [CUBE, CLASSES], {"weight": WEIGHTS}),
    ("cross_entropy", "CrossEntropyLoss", [Y, CLASSES[:, 0]], {"label_smoothing": 0.25}),
    ("cross_entropy", None, [CUBE, CLASSES], {"weight": WEIGHTS, "label_smoothing": 0.25}),
    ("cross_entropy", None, [Y, SHARES], {"weight": WEIGHTS, "label_smoothing": 0.25}),
    ("cross_entropy", None, [CUBE, abs(CUBE)], {}),
]
CALLS += [
    (*call, {**settings, "reduction": reduction})
    for *call, settings in LOSSES
    for reduction in ("mean", "sum", "none")
]
each_call = pytest.mark.parametrize(
    ("function", "layer", "arrays", "settings"), CALLS, ids=[call[0] for call in CALLS]
)


def converted(settings, make):
    return {k: make(v.copy()) if isinstance(v, np.ndarray) else v for k, v in settings.items()}


def derivatives(lib, function, layer, arrays, settings):
    settings = converted(settings, lib.asarray)
    operands = [lib.asarray(x.copy(), requires_grad=x.dtype.kind != "i") for x in arrays]
    leaves = [x for x in operands if x.requires_grad]
    first, *rest = operands
    result = getattr(lib.nn.functional, function)(given := first * 1, *rest, **settings)
    assert (result is given) == settings.get("inplace", False)
    again = getattr(lib.nn, layer)(**settings)(first * 1, *rest) if layer else result
    gradients = lib.autograd.grad(lib.sin(result).real.sum(), leaves, create_graph=True)
    seconds = lib.autograd.grad(sum(lib.sin(x).real.sum() for x in gradients), leaves)
    return [np.array(x.tolist()) for x in (result, again, *gradients, *seconds)]


@pytest.mark.peers
@each_call
def test_values_and_derivatives_are_pytorchs(function, layer, arrays, settings):
    import torch

    found = (derivatives(lib, function, layer, arrays, settings) for lib in (opforge, torch))
    for ours, theirs in zip(*found, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-9, 1e-12, equal_nan=False, strict=True)


@each_call
def test_half_precision_is_rounded_once_and_meta_agrees(function, layer, arrays, settings):
    def call(dtype, device="cpu"):
        def make(x):
            x = opforge.asarray(x.real, device=device)
            return x.astype("float16").astype(dtype) if x.dtype.kind == "f" else x

        return getattr(F, function)(*map(make, arrays), **converted(settings, make))

    half, meta = call("float16"), call("float16", "meta")
    assert (half.dtype, meta.dtype, meta.shape) == ("float16", "float16", half.shape)
    assert half.tolist() == call("float32").astype("float16").tolist()


@pytest.mark.parametrize(("dtype", "unit"), [("float32", 8e37), ("float64", 4e307), ("f2", 16e3)])
def test_rows_whose_length_overflows(dtype, unit):
    x = opforge.asarray([[3 * unit, 4 * unit], [0, 0]], dtype)
    found = F.normalize(x)[0], F.normalize(x, 1)[0], F.cosine_similarity(x, x[:, ::-1])
    expected = [[0.6, 0.8], [3 / 7, 4 / 7], [0.96, 0]]
    np.testing.assert_allclose([each.tolist() for each in found], expected, 4 * np.finfo(dtype).eps)
    assert F.normalize(x)[1].tolist() == F.normalize(x, 1)[1].tolist() == [0, 0]


def test_normalize_fills_out_and_takes_empty_rows():
    out = opforge.zeros((1, 2))
    assert F.normalize(opforge.asarray([[0.0, -2]]), out=out) is out and out.tolist() == [[0, -1]]
    empty = opforge.zeros((2, 0))
    assert F.normalize(empty).shape == F.normalize(empty, 1).shape == (2, 0)
    assert F.cosine_similarity(empty, empty).tolist() == [0, 0]


def test_pdist_goes_through_the_pairs_in_order():
    assert F.pdist(opforge.asarray([[0.0, 0], [3, 4], [0, 1]]), 1).tolist() == [7, 1, 6]


def test_the_logistic_loss_curves_at_zero():
    def loss(x):
        return F.binary_cross_entropy_with_logits(x, opforge.ones(()))

    assert opforge.autograd.hessian(loss, opforge.zeros(())).item() == 0.25


def test_an_ignored_target_takes_no_weight_and_no_smoothing():
    x = opforge.asarray([[NAN, -INF], [0.0, 0.0]], requires_grad=True)
    target = opforge.asarray([-100, 1])
    assert F.cross_entropy(x, target, opforge.asarray([INF, 3.0])).item() == math.log(2)
    F.cross_entropy(x, target, label_smoothing=0.5).backward()
    assert x.grad.tolist() == [[0, 0], [0.25, -0.25]]


def test_the_operands_of_a_soft_loss_may_be_overwritten_before_backward():
    leaf = opforge.zeros((1, 2)).requires_grad_()
    operands = leaf * 1, opforge.asarray([[0.25, 0.75]]), opforge.ones(2)
    loss = F.cross_entropy(*operands)
    for each in operands:
        each[...] = NAN
    loss.backward()
    assert leaf.grad.tolist() == [[0.25, -0.25]]


def test_an_ignored_target_adds_nothing_whatever_its_row_holds():
    x = opforge.asarray([[NAN, -INF], [-INF, -2.0]], requires_grad=True)
    loss = F.nll_loss(x, opforge.asarray([-100, 1]), opforge.asarray([INF, 3.0]))
    loss.backward()
    assert loss.item() == 2 and x.grad.tolist() == [[0, 0], [0, -1]]
    assert math.isnan(F.nll_loss(x, opforge.asarray([1, 1]), ignore_index=1).item())


def test_deprecated_arguments_warn_and_work():
    x, zero = opforge.asarray([[1.0, 3.0]]), opforge.zeros((1, 2))
    with pytest.warns(UserWarning, match="reduction='sum'"):
        assert F.l1_loss(x, zero, False).item() == 4
    with pytest.warns(UserWarning, match="reduction='none'"):
        assert nn.MSELoss(None, False)(x, zero).tolist() == [[1, 9]]
    with pytest.warns(UserWarning, match="pass dim=1"):
        assert F.softmax(zero, dtype="float32").tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: F.l1_loss(x, x[:, :1]), ValueError, "l1_loss: the input has shape"),
        (lambda x: F.l1_loss(x, x, "sum"), TypeError, "l1_loss: .* by keyword"),
        (lambda x: F.mse_loss(x, x, weight=x[0]), ValueError, "mse_loss: .* the weight"),
        (lambda x: F.smooth_l1_loss(x, x, beta=-1), ValueError, "smooth_l1_loss: beta"),
        (lambda x: F.huber_loss(x, x, delta=0), ValueError, "huber_loss: delta"),
        (lambda x: F.huber_loss(x * 1j, x), TypeError, "huber_loss: takes real"),
        (lambda x: F.binary_cross_entropy_with_logits(x, x, x[None]), ValueError, "broadcast"),
        (lambda x: F.nll_loss(x, [0, 3]), IndexError, "nll_loss: the target 3"),
        (lambda x: F.nll_loss(x, [0, -1]), IndexError, "nll_loss: the target -1"),
        (lambda x: F.nll_loss(x, x), ValueError, "nll_loss: .* integer classes"),
        (lambda x: F.nll_loss(x, [0, 1], x[:, 0]), ValueError, "nll_loss: weight"),
        (lambda x: nn.L1Loss(reduction="max"), ValueError, "L1Loss: reduction"),
        (lambda x: F.hardtanh(x, 1, 0), ValueError, "hardtanh: min_val"),
        (lambda x: F.cosine_similarity(x, x, 2), IndexError, "cosine_similarity: dim"),
        (lambda x: nn.Unflatten(1, (2, -1))(x), ValueError, "Unflatten: .* length 3"),
        (lambda x: nn.Unflatten(1, (-1, -1))(x), ValueError, "Unflatten: .* length 3"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call(opforge.ones((2, 3)))


@pytest.mark.parametrize("batch", [0, 2])
def test_layers_that_change_no_value(batch):
    x = opforge.arange(batch * 12).reshape((batch, 3, 4))
    assert nn.Identity(3, unused=True)(x) is x
    assert nn.Flatten()(x).shape == (batch, 12) and nn.Flatten(0, 1)(x).shape == (batch * 3, 4)
    y = nn.Sequential(nn.Flatten(), nn.Unflatten(-1, (-1, 4)))(x)
    assert y.shape == x.shape and y.tolist() == x.tolist()


def test_a_module_dict_registers_its_modules_in_order():
    model = nn.ModuleDict({"b": nn.Linear(1, 1, False), "a": nn.ReLU()})
    model.update([("c", nn.Linear(1, 1))])
    assert list(model.state_dict()) == ["b.weight", "c.weight", "c.bias"]
    assert model["a"] is model.a and model.pop("a") is not None and "a" not in model
    assert list(nn.ModuleDict(model).items()) == [("b", model.b), ("c", model.c)]
    del model["b"]
    assert len(model) == 1 and list(model) == list(model.keys()) == ["c"]
    with pytest.raises(KeyError, match="already exists"):
        model["keys"] = nn.ReLU()
    with pytest.raises(TypeError, match="must be a Module"):
        model["d"] = F.relu
