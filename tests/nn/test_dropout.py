"""Dropout, its replay in a checkpoint, and the initialisers."""

import math
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge import nn
from opforge.autograd import checkpoint, grad, gradcheck, gradgradcheck, saved_tensors_hooks
from opforge.nn import functional as F


def leaf(*shape, dtype=of.float64):
    generator = of.Generator().manual_seed(1)
    return of.randn(shape, dtype=dtype, generator=generator, requires_grad=True)


@pytest.mark.parametrize("device", ["cpu", "numpy"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "complex64"])
@pytest.mark.parametrize("shape", [(), (0, 3), (7, 5), (3, 100, 64), (8209,), (9000, 1)])
def test_the_mask_is_where_rand_reaches_p(shape, dtype, device):
    of.manual_seed(3)
    noise = of.rand(shape, dtype=of.float64 if dtype == "float64" else of.float32)
    backwards = of.flip(of.ones(shape[::-1], dtype, device))
    for x in (of.ones(shape, dtype, device), of.permute_dims(backwards, range(len(shape))[::-1])):
        of.manual_seed(3)
        found = F.dropout(x, 0.75)
        assert found.dtype == dtype and found.tolist() == (4.0 * (noise >= 0.75)).tolist()


def test_backward_has_the_same_mask_and_saves_nothing_large():
    for shape in [(64, 1024), (65536,), (32768, 2), (16, 64, 8, 8)]:
        x, sizes = leaf(*shape), []
        with saved_tensors_hooks(lambda t, sizes=sizes: sizes.append(t.size) or t, lambda t: t):
            y = nn.Dropout(0.5)(x)
        assert sum(sizes) < 20
        assert_array_equal(grad(y.sum(), x)[0], 2.0 * (y != 0))


@pytest.mark.parametrize("dtype", [of.float64, of.complex128])
def test_two_derivatives(dtype):
    def squared(x):
        return of.dropout(x * x, 0.4, key=5) * x

    assert gradcheck(squared, [leaf(3, 4, dtype=dtype)])
    assert gradgradcheck(squared, [leaf(3, 4, dtype=dtype)])


def test_the_ends_of_p_and_evaluation():
    x, state = leaf(4, 5), of.get_rng_state().tolist()
    assert F.dropout(x, 0) is x and F.dropout(x, 0.5, False) is x and nn.Dropout().eval()(x) is x
    assert of.get_rng_state().tolist() == state
    y = F.dropout(x, 1)
    assert not y.any() and not grad(y.sum(), x)[0].any()
    for p in (-0.1, 1.1, math.nan):
        for call in (nn.Dropout, lambda p: F.dropout(x, p, False), lambda p: of.dropout(x, p)):
            with pytest.raises(ValueError, match=r"ropout: .*\bp\b"):
                call(p)
    with pytest.raises(TypeError, match="dropout"):
        F.dropout(of.arange(3))


@pytest.mark.parametrize("layer", [nn.Dropout, nn.Dropout1d, nn.Dropout2d])
def test_in_place(layer):
    x, found = leaf(4, 5, 6), []
    for inplace in (False, True):
        of.manual_seed(0)
        y = layer(0.3, inplace)(hidden := x * 2)
        assert (y is hidden) == inplace
        found.append([y.tolist(), grad((y * y).sum(), x)[0].tolist()])
    assert found[0] == found[1]


def test_a_key_is_an_integer_or_two_words():
    x, key = of.ones(200), of.manual_seed(3).next_key()
    of.manual_seed(3)
    expected = of.dropout(x).tolist()
    words = np.array(divmod(key % 2**64, 2**32), np.uint32)
    assert key < 0
    for given in (
        key,
        of.asarray(key),
        np.uint64(key % 2**64),
        of.asarray(words),
        of.asarray(words.view(np.int32)),
    ):
        assert of.dropout(x, key=given).tolist() == expected
    assert of.dropout(x).tolist() != expected
    with pytest.raises(ValueError, match="dropout: a key is"):
        of.dropout(x, key=of.arange(3))
    with pytest.raises(TypeError, match="dropout"):
        of.dropout(x, 0.5, True)  # PyTorch's `train`


@pytest.mark.peers
@pytest.mark.filterwarnings("ignore:dropout2d")
@pytest.mark.parametrize(
    ("name", "ndim"),
    [("Dropout", 2), *((f"Dropout{n}d", n + extra) for n in (1, 2, 3) for extra in (1, 2))],
)
def test_what_is_dropped_together_is_as_in_pytorch(name, ndim):
    torch = pytest.importorskip("torch")
    x = np.ones((9, 8, 3, 3, 3)[:ndim])
    ours, theirs = getattr(nn, name)(0.25), getattr(torch.nn, name)(0.25)
    assert repr(ours) == repr(theirs)
    of.manual_seed(0), torch.manual_seed(0)
    a, b = ours(of.asarray(x)).numpy(), theirs(torch.from_numpy(x)).numpy()
    assert_allclose(np.unique(a), np.unique(b))
    for axis in range(ndim):
        assert np.diff(a, axis=axis).any() == np.diff(b, axis=axis).any()
    assert (
        of.isnan(ours(of.asarray(x * np.nan))).all()
        and theirs(torch.tensor(x) * np.nan).isnan().all()
    )


# ---- checkpoint


def plainly(function, *args):
    return function(*args)


def step(run, block):
    """The result, two derivatives, and where the generators were left."""
    of.manual_seed(0)
    own, x = of.Generator().manual_seed(1), leaf(6, 7)
    y = run(block, x, own, run)
    of.rand(1)
    (first,) = grad(y.sum(), x, create_graph=True)
    (second,) = grad((first * first).sum(), x)
    return [each.tolist() for each in (y, first, second, of.get_rng_state(), own.get_state())]


def noisy(x, own, run):
    x = F.dropout(of.sin(x), 0.3) * of.randn_like(x, generator=own)
    return of.sin(x[of.randperm(6)] * of.randint(1, 4, (7,)))


def nested(x, own, run):
    return noisy(run(noisy, run(noisy, F.dropout(x), own, run), own, run), own, run)


def reseeding(x, own, run):
    x = noisy(x, own, run)
    of.manual_seed(7)
    return noisy(x, of.Generator().manual_seed(8), run)


def differentiating(x, own, run):
    (slope,) = grad(run(noisy, x, own, run).sum(), x, create_graph=True)
    return noisy(slope, own, run)


@pytest.mark.parametrize("block", [noisy, nested, reseeding, differentiating])
def test_a_checkpoint_draws_as_a_plain_call_does(block):
    assert step(checkpoint, block) == step(plainly, block)


def test_another_thread_may_draw_during_either_run():
    theirs = []

    def block(x):
        x = F.dropout(x)
        thread = threading.Thread(target=lambda: theirs.append(of.default_generator.next_key()))
        thread.start()
        thread.join()
        return F.dropout(x * x)

    of.manual_seed(0)
    y = checkpoint(block, x := leaf(50))
    assert_allclose(grad(y.sum(), x)[0], (2 * y / x).detach())
    again = of.Generator().manual_seed(0)
    assert theirs == [again.next_key() for _ in range(4)][1::2]


def test_a_key_may_be_changed_in_place_before_backward():
    for key in (np.array(3), of.asarray(3)):
        y = of.dropout(x := leaf(50), key=key)
        key += 1
        assert_allclose(grad(y.sum(), x)[0], (y / x).detach())


def test_meta_takes_no_key():
    state, x = of.get_rng_state().tolist(), of.ones(3, device="meta")
    for function in (F.dropout, of.rand_like, nn.init.uniform_, nn.init.normal_):
        assert function(x).device == "meta"
    assert of.get_rng_state().tolist() == state


def test_without_the_state_other_draws_are_an_error():
    y = checkpoint(F.dropout, leaf(9), preserve_rng_state=False)
    with pytest.raises(RuntimeError, match="preserve_rng_state"):
        y.sum().backward()


# ---- nn.init


@pytest.mark.peers
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("uniform_", (-2, 5)),
        ("normal_", (1, 3)),
        ("xavier_uniform_", (2.0,)),
        ("xavier_normal_", ()),
        ("kaiming_uniform_", (math.sqrt(5),)),
        ("kaiming_uniform_", (0, "fan_out", "tanh")),
        ("kaiming_normal_", ()),
        ("kaiming_normal_", (0, "fan_out", "relu")),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_initialisers_have_pytorchs_distributions(name, arguments, dtype):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    shape, generator = (300, 50, 3, 4), of.Generator().manual_seed(0)
    weight = nn.Parameter(of.zeros(shape, dtype))
    assert getattr(nn.init, name)(weight, *arguments, generator=generator) is weight
    theirs = getattr(torch.nn.init, name)(
        torch.zeros(shape, dtype=getattr(torch, dtype)), *arguments
    )
    a, b = (
        np.quantile(each.detach().numpy().real, [0.01, 0.3, 0.5, 0.9]) for each in (weight, theirs)
    )
    assert_allclose(a, b, atol=0.015 * np.ptp(b))


@pytest.mark.peers
def test_gains_are_pytorchs():
    torch = pytest.importorskip("torch")
    names = "linear conv2d conv_transpose1d sigmoid tanh relu selu leaky_relu".split()
    for call in [*((name,) for name in names), ("leaky_relu", 0.3)]:
        assert nn.init.calculate_gain(*call) == pytest.approx(torch.nn.init.calculate_gain(*call))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "complex64"])
def test_uniform_stays_below_its_upper_end(dtype):
    of.manual_seed(0)
    end = 1 + 4 * float(of.finfo(dtype).eps)
    values = nn.init.uniform_(of.zeros(999, dtype), 1, end)
    assert sorted(set(np.real(values.tolist()))) == np.linspace(1, end, 5)[:-1].tolist()
    assert nn.init.uniform_(values, 2, 2).tolist() == [2 + 2j * (dtype == "complex64")] * 999


@pytest.mark.parametrize(("dtype", "end"), [("float32", 3e38), ("complex128", 1.7e308)])
def test_uniform_spans_more_than_the_largest_number(dtype, end):
    shares = nn.init.uniform_(of.zeros(999, dtype), -end, end).real / end
    assert -1 <= shares.min() < -0.98 and 0.98 < shares.max() < 1 and abs(shares.mean()) < 0.1


def test_initialisers_refuse_what_has_no_meaning():
    for call, words in [
        (lambda: nn.init.calculate_gain("gelu"), "not 'gelu'"),
        (lambda: nn.init.kaiming_normal_(of.zeros(3)), "at least 2 axes"),
        (lambda: nn.init.kaiming_normal_(of.zeros((3, 3)), mode="fan"), "mode"),
        (lambda: nn.init.uniform_(of.zeros(3), 1, 0), "a <= b"),
        (lambda: nn.init.uniform_(of.zeros(3, of.float16), 0, 1e5), "float16 can hold"),
        (lambda: nn.init.normal_(of.zeros(3), 0, -1), "negative"),
        (lambda: nn.init.normal_(of.zeros(3), 0, math.nan), "NaN"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
    assert nn.init.xavier_uniform_(of.zeros((0, 0))).shape == (0, 0)


# ---- Tensor's methods


@pytest.mark.parametrize("device", ["cpu", "numpy"])
def test_the_methods_fill_a_view_from_the_documented_stream(device):
    def seeded(function, *arguments):
        return function(*arguments, generator=of.Generator().manual_seed(5))

    uniform, normal = seeded(of.rand, 4, 30), seeded(of.randn, 4, 30)
    x, chances = of.zeros((30, 4), device=device).T, of.asarray([[0], [0.2], [0.9], [1]])
    assert seeded(x.uniform_, -1, 3) is x and x.tolist() == (4 * uniform - 1).tolist()
    assert seeded(x.normal_, 1, 2) is x and x.tolist() == (2 * normal + 1).tolist()
    for target in (x, x.bool(), x.int()):
        assert seeded(target.bernoulli_, chances).tolist() == (uniform < chances).tolist()
    assert seeded(x.bernoulli_).tolist() == (uniform < 0.5).tolist()
    with pytest.raises(ValueError, match="from 0 to 1"):
        x.bernoulli_(math.nan)
    with pytest.raises(TypeError, match=r"normal_: .* int32"):
        x.int().normal_()


@pytest.mark.parametrize("name", ["uniform_", "normal_", "bernoulli_"])
def test_the_methods_are_writes_to_autograd(name):
    x = leaf(4)
    with pytest.raises(RuntimeError, match="a leaf that requires grad"):
        getattr(x, name)()
    y = 3 * x
    getattr(y[:2], name)()
    assert grad(y.sum(), x)[0].tolist() == [0, 0, 3, 3]
    assert getattr(of.ones(3, device="meta"), name)().device == "meta"
