"""The fused loops behind the layers and losses."""

import math
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge import nn
from opforge.autograd import grad, hessian, jacobian
from opforge.nn.functional import layer_norm

LENGTH = 40


def padded(*rows):
    """With classes that have no share."""
    return np.array([[*row, *[-np.inf] * (LENGTH - len(row))] for row in rows])


def derivatives(function, arrays, device):
    """The value, and two orders of gradients."""
    tensors = [of.asarray(each, device=device, requires_grad=True) for each in arrays]
    value = function(*tensors)
    fused = grad((value**3).sum(), tensors, retain_graph=True)
    first = grad((value**3).sum(), tensors, create_graph=True)
    second = grad(sum((each**2).sum() for each in first), tensors)
    orders = [value], fused, first, second
    return [np.concatenate([each.data.numpy().ravel() for each in order]) for order in orders]


def assert_as_on_numpy(function, *arrays):
    """That device runs the formula op by op."""
    on_cpu, on_numpy = (derivatives(function, arrays, device) for device in ("cpu", "numpy"))
    for found, expected in zip(on_cpu, on_numpy, strict=True):
        assert_allclose(found, expected, rtol=0, atol=1e-12 * abs(expected).max(), strict=True)


@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize(
    ("target", "options"),
    [
        ([3, 39, 0], {}),
        (7, {}),
        ([3, -100, 0], {}),
        ([3, 5, 0], {"ignore_index": 5}),
        ([3, 99, 0], {"ignore_index": 99, "label_smoothing": 0.25}),
    ],
)
def test_cross_entropy(target, options, reduction):
    random = np.random.default_rng(0)
    logits, weight = 3 * random.normal(size=(*np.shape(target), LENGTH)), random.random(LENGTH)
    logits[..., 1] = logits[..., 2] = np.where(np.equal(target, 0), 9, -1)  # one row has a tie

    def loss(x, *weights):
        return nn.cross_entropy(x, target, *weights, reduction=reduction, **options)

    assert_as_on_numpy(loss, logits)
    assert_as_on_numpy(loss, logits, weight)


@pytest.mark.parametrize("target", [0, 1])
def test_a_leading_logit_keeps_the_digits_of_two_orders(target):
    def loss(x):
        return nn.cross_entropy(x, [target])

    x, rest = of.asarray(padded([50, 0])), math.exp(-50)
    assert_allclose(loss(x), [rest, 50][target], rtol=1e-15)
    assert_allclose(jacobian(loss, x)[0, :2], np.array([-1, 1]) * [rest, -1][target], rtol=1e-15)
    assert_allclose(hessian(loss, x)[0, :2, 0, :2], [[rest, -rest], [-rest, rest]], rtol=1e-15)


def test_losses_beside_infinities():
    logits = padded([0, 1.5e308], [np.inf, 0], [0, np.inf], [-np.inf, 0], [], [0, np.nan])
    losses = nn.cross_entropy(of.asarray(logits), [0] * 6, reduction="none")
    assert_array_equal(losses, [1.5e308, np.nan, np.inf, np.inf, np.nan, np.nan])


@pytest.mark.parametrize("row", [[], [np.inf, 0], [np.nan]])
@pytest.mark.parametrize("label", [0, -100])
def test_an_unused_or_ignored_row_adds_nothing_at_either_order(row, label):
    def loss(x):
        losses = nn.cross_entropy(x, [1, label][: len(x)], reduction="none")
        return losses.sum() if label else losses[0]

    x = of.asarray(padded([0, 1], row))
    for derivative in (jacobian, hessian):
        found, alone = derivative(loss, x).numpy(), derivative(loss, x[:1]).numpy()
        expected = np.zeros(found.shape)
        expected[tuple(map(slice, alone.shape))] = alone
        assert_array_equal(found, expected)


@pytest.mark.parametrize("wrong", [-1, LENGTH])
def test_a_target_that_is_no_class(wrong):
    with pytest.raises(IndexError, match=f"target {wrong} is not one of {LENGTH} classes"):
        nn.cross_entropy(of.zeros((3, LENGTH)), [0, -100, wrong])


def test_the_targets_may_be_overwritten_before_backward():
    logits, target = of.zeros((1, LENGTH)).requires_grad_(), of.asarray([0])
    loss = nn.cross_entropy(logits, target)
    target += 1
    assert_allclose(grad(loss, logits)[0][0, :2], [1 / LENGTH - 1, 1 / LENGTH])


@pytest.mark.parametrize(
    ("dtype", "target", "weight"),
    [("float16", [0, 0], None), ("float32", [0, -100], None), ("float32", [0, 0], [1.0, 3.0])],
)
def test_the_logits_may_be_overwritten_where_they_are_copied(dtype, target, weight):
    x = of.zeros((2, 2), dtype).requires_grad_()
    logits = x * 1
    loss = nn.cross_entropy(logits, target, weight and of.asarray(weight), reduction="sum")
    logits[:, 0] += 5
    assert grad(loss, x)[0][0].tolist() == [-0.5, 0.5]


def test_cross_entropy_of_images():
    random = np.random.default_rng(0)
    target = random.integers(0, 5, (2, 7, 11))
    assert_as_on_numpy(
        lambda x, weight: nn.cross_entropy(x, target, weight, ignore_index=3),
        random.normal(size=(2, 5, 7, 11)),
        random.random(5),
    )


def test_float16_logits_get_float32_losses_and_shares():
    logits = of.zeros((70_000, 32), of.float16).requires_grad_()
    loss = nn.cross_entropy(logits, of.zeros(70_000, of.uint8))
    assert (loss.dtype, loss.item()) == (of.float16, np.float16(math.log(32)))
    expected = np.float16([-31 / 32 / 70_000, 1 / 32 / 70_000])
    assert_array_equal(grad(loss, logits)[0][1, :2], expected)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_cross_entropy_needs_only_its_gradient_and_a_number_for_each_row(dtype):
    logits, target = of.ones((64, 32001), dtype).requires_grad_(), of.ones(64, "int64")
    grad(nn.cross_entropy(logits[:2], target[:2]), logits)  # loads the ops
    size = logits.size * logits.dtype.itemsize
    tracemalloc.start()
    try:
        loss = nn.cross_entropy(logits, target)
        assert tracemalloc.get_traced_memory()[1] < size / 10
        grad(loss, logits)
        assert size <= tracemalloc.get_traced_memory()[1] < 1.1 * size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("batch", "shape"), [((3,), (LENGTH,)), ((), (LENGTH,)), ((2, 2), (5, 8))])
@pytest.mark.parametrize("has_bias", [False, True])
def test_layer_norm(batch, shape, has_bias):
    random = np.random.default_rng(0)
    arrays = [random.normal(size=each) for each in (batch + shape, shape, shape)]
    assert_as_on_numpy(lambda x, *parts: layer_norm(x, shape, *parts), *arrays[: 2 + has_bias])


def plain_norm(x, eps=1e-5):
    return layer_norm(x, x.shape, of.ones_like(x), eps=eps)


@pytest.mark.parametrize("level", [123456.7, 0.1, 3e38, 1e-44])
def test_layer_norm_of_equal_elements(level):
    x = of.full(100, level, of.float32)
    assert_array_equal(plain_norm(x), 0)
    found = jacobian(lambda a: plain_norm(a)[0], x)
    assert_allclose(found, (np.eye(100)[0] - 0.01) / math.sqrt(1e-5), rtol=1e-6)


@pytest.mark.parametrize("eps", [0, 1e-5])
@pytest.mark.parametrize("size", [1e-30, 1, 1e25, 1e38])
@pytest.mark.parametrize(
    "pattern", [[-3, 3, 1, 2] * 10, [-3] + [3] * 39, [1, 1 + 2**-22, 1, 1 + 2**-21] * 10]
)
def test_layer_norm_at_every_size(pattern, size, eps):
    x = of.asarray(np.array(pattern) * size, of.float32)
    centred = x.numpy().astype(float) - x[0].item()
    centred -= centred.mean()
    spread = math.sqrt(np.mean(centred**2) + eps)
    expected = centred / spread
    assert_allclose(plain_norm(x, eps), expected, rtol=2e-6)
    slopes = (np.eye(LENGTH) - (1 + np.outer(expected, expected)) / LENGTH) / spread
    assert_allclose(jacobian(lambda a: plain_norm(a, eps), x), slopes, atol=2e-6 / spread)


def test_layer_norm_of_subnormals_and_of_what_is_not_finite():
    assert_array_equal(plain_norm(of.asarray([0, 5e-324] * 20), 0), [-1, 1] * 20)
    for value in (np.inf, np.nan):
        for row in ([value] + [1] * 39, [1] * 39 + [value], [value] * 40):
            assert of.isnan(plain_norm(of.asarray(row))).all()


def test_backward_of_layer_norm_needs_neither_the_input_nor_the_result():
    def in_place(x):
        h = x * 1
        y = plain_norm(h)
        y *= 2
        h += y
        return h

    x = of.linspace(1, 4, LENGTH) ** 2
    assert_allclose(jacobian(in_place, x), jacobian(lambda a: a + 2 * plain_norm(a), x))


def test_float16_layer_norm_rounds_once():
    x, weight = of.asarray([0, 0, 0, 0, 5] * 8, of.float16), of.full(LENGTH, 40000, of.float16)
    found = layer_norm(x, [LENGTH], weight, -weight / 2)
    assert found.dtype == of.float16
    assert_allclose(found, ([-40000] * 4 + [60000]) * 8, rtol=1e-3)
