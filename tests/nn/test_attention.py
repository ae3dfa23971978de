"""scaled_dot_product_attention, whole and in blocks."""

import tracemalloc

import numpy as np
import pytest

import opforge
from opforge.nn import _attention_blocks
from opforge.nn.functional import scaled_dot_product_attention as attention
from opforge_core import _C


@pytest.fixture(params=["whole", "in blocks"])
def schedule(request, monkeypatch):
    if request.param == "in blocks":
        monkeypatch.setattr(_attention_blocks, "_HOST_BLOCK", 24)
        monkeypatch.setattr(_attention_blocks, "_FEWEST_QUERIES", 2)
    _C.forget_calls()  # a replayed call would keep to the other schedule
    yield
    _C.forget_calls()


def normal(*shapes, dtype="float64", device="cpu"):
    random = np.random.default_rng(0)
    return [opforge.asarray(random.normal(size=s), dtype, device=device) for s in shapes]


def derivatives(lib, arrays, **options):
    """The result, its gradients without and with a graph, and theirs."""
    operands = [lib.asarray(x.copy(), requires_grad=x.dtype != bool) for x in arrays]
    leaves = [x for x in operands if x.requires_grad]
    result = lib.nn.functional.scaled_dot_product_attention(*operands, **options)
    loss = lib.sin(result).sum()
    plain = lib.autograd.grad(loss, leaves, retain_graph=True)
    first = lib.autograd.grad(loss, leaves, create_graph=True)
    second = lib.autograd.grad(sum(lib.sin(each).sum() for each in first), leaves)
    return [x.detach().numpy() for x in (result, *plain, *first, *second)]


HEADS = (2, 3, 5, 4), (2, 3, 6, 4), (2, 3, 6, 2)
CALLS = {
    "plain": (HEADS, None, {}),
    "causal": (HEADS, None, {"is_causal": True, "scale": 0.3}),
    "more queries than keys": (((7, 3), (4, 3), (4, 2)), None, {"is_causal": True}),
    "bool mask": (HEADS, ((5, 6), bool), {}),
    "padding": (HEADS, ((2, 1, 1, 6), bool), {}),
    "bias": (HEADS, ((3, 5, 6), float), {"scale": -1.5}),
    "bias of keys": (HEADS, ((1, 6), float), {}),
    "mask of queries": (HEADS, ((5, 1), bool), {}),
    "broadcast": (((2, 1, 5, 4), (3, 6, 4), (4, 1, 1, 6, 2)), None, {"is_causal": True}),
    "groups": (
        ((2, 6, 5, 4), (2, 2, 6, 4), (2, 2, 6, 3)),
        ((6, 5, 6), float),
        {"enable_gqa": True},
    ),
    "unlike groups": (((6, 5, 4), (2, 6, 4), (3, 6, 3)), ((5, 6), bool), {"enable_gqa": True}),
    "one group": (((2, 4, 5, 4), (2, 1, 6, 4), (2, 1, 6, 3)), None, {"enable_gqa": True}),
}


@pytest.mark.peers
@pytest.mark.parametrize(("shapes", "mask", "options"), CALLS.values(), ids=CALLS)
def test_values_and_derivatives_are_pytorchs(schedule, shapes, mask, options):
    import torch

    random = np.random.default_rng(1)
    arrays = [random.normal(size=shape) for shape in shapes]
    if mask:
        bias = random.normal(size=mask[0])
        bias[bias < -0.5] = -np.inf
        if bias.shape[-2] > 1:
            bias[..., 1, :] = -np.inf
        arrays.append(np.isfinite(bias) if mask[1] is bool else bias)
    # Its fused kernel has no second derivative.
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        expected = derivatives(torch, arrays, **options)
    for ours, theirs in zip(derivatives(opforge, arrays, **options), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-10, 1e-12, equal_nan=False, strict=True)


@pytest.mark.parametrize("device", ["cpu", "numpy"])
def test_a_mask_and_is_causal_both_apply(schedule, device):
    q, k, v, bias = normal(*HEADS, (5, 6), device=device)
    both = opforge.tril(bias > 0)
    found = attention(q, k, v, bias > 0, is_causal=True)
    np.testing.assert_allclose(found.numpy(), attention(q, k, v, both).numpy(), 1e-13, 1e-15)


@pytest.mark.parametrize("wanted", range(4))
def test_each_gradient_alone_and_one_tensor_in_three_roles(schedule, wanted):
    operands = normal((2, 5, 2), (2, 5, 2), (2, 5, 2), (5, 5))
    x = operands[wanted].requires_grad_()

    def alone(x):
        return attention(*operands[:wanted], x, *operands[wanted + 1 :], is_causal=True)

    for function in (alone, lambda x: attention(x, x, x)):
        assert opforge.autograd.gradcheck(function, [x], fast_mode=True)
        assert opforge.autograd.gradgradcheck(function, [x], fast_mode=True)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_is_rounded_once(schedule, dtype):
    q, k, v = normal(*HEADS, dtype=dtype)
    q, k = q * 300, k * 300  # the scores overflow float16
    expected = attention(*(x.astype("float32") for x in (q, k, v))).astype(dtype)
    assert attention(q, k, v).dtype == dtype and attention(q, k, v).tolist() == expected.tolist()


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("empty", "BLSEV")
def test_empty_operands(schedule, empty, device):
    b, n, s, e, w = (0 if name == empty else 4 for name in "BLSEV")
    shapes = (b, n, e), (b, s, e), (b, s, w)
    operands = [opforge.ones(shape, device=device).requires_grad_() for shape in shapes]
    result = attention(*operands, is_causal=True)
    result.sum().backward()
    assert result.shape == (b, n, w) and tuple(x.grad.shape for x in operands) == shapes
    if device == "cpu":
        np.testing.assert_allclose(result.detach().numpy(), float(s > 0))


def test_dropout_zeroes_weights_and_scales_the_rest():
    q, k = normal((40, 4), (30, 4))
    identities = opforge.broadcast_to(opforge.eye(30), (2, 30, 30))
    weights = attention(q, k, identities).numpy()
    opforge.manual_seed(0)
    dropped = attention(q, k, identities, dropout_p=0.25).numpy()
    kept = dropped != 0
    np.testing.assert_allclose(dropped[kept], weights[kept] / 0.75, 1e-14)
    assert 0.7 < kept.mean() < 0.8 and (kept[0] != kept[1]).any()
    assert not attention(q, k, identities, dropout_p=1).numpy().any()


def test_no_matrix_of_weights_exists():
    operands = [x.requires_grad_() for x in normal(*[(2, 2048, 4)] * 3, dtype="float32")]
    tracemalloc.start()
    try:
        attention(*operands, is_causal=True).sum().backward()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 2048 * 128 * 4 < peak < 2048 * 2048 * 4 / 2


@pytest.mark.parametrize(
    ("shapes", "options", "error", "message"),
    [
        (((4,), (4,), (4,)), {}, ValueError, "need the shapes"),
        (((5, 4), (6, 3), (6, 2)), {}, ValueError, "need the shapes"),
        (((5, 4), (6, 4), (5, 2)), {}, ValueError, "need the shapes"),
        (((4, 5, 4), (2, 6, 4), (2, 6, 2)), {}, ValueError, "pass enable_gqa"),
        (((4, 5, 4), (3, 6, 4), (3, 6, 2)), {"enable_gqa": True}, ValueError, "must divide"),
        ((*HEADS, (6, 5)), {}, ValueError, "attn_mask of shape"),
        (HEADS, {"attn_mask": opforge.ones((5, 6), "int64")}, TypeError, "bool or real"),
        (HEADS, {"dropout_p": 1.5}, ValueError, "dropout_p"),
    ],
)
def test_refusals(shapes, options, error, message):
    with pytest.raises(error, match=f"scaled_dot_product_attention: .*{message}"):
        attention(*normal(*shapes), **options)
