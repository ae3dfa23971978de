"""Selection, scattering, bags and distances, against PyTorch and where they differ from it."""

import re
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge import nn

inf, nan = np.inf, np.nan
_rng = np.random.default_rng(0)
ARRAYS = {
    "x": _rng.standard_normal((4, 5)),
    "y": _rng.standard_normal((6, 5)),
    "i": _rng.integers(0, 4, (5, 4)),
    "unique": np.argsort(_rng.random((4, 5)))[:3, :2],
    "mask": _rng.random(5) < 0.5,
    "offsets": np.array([0, 3, 3, 7, 20]),
}
BAG = "F.embedding_bag(i.flatten(), x, offsets"
# Each is evaluated with m as opforge and as torch.
SNIPPETS = [
    "x.topk(3).values",
    "m.topk(y, 2, dim=0, largest=False)[0]",
    "x.topk(2, 0).indices",
    "x.scatter(1, unique, 2.5)",
    "(x * 1).scatter_(dim=1, index=unique, value=2)",
    "i.bool().scatter_(1, i[:, :1], 0)",
    "i.scatter(0, i[:1], 2.5)",
    "(x * 1).scatter_add_(0, i, y[:5, :4])",
    "x.scatter_add(dim=0, index=i[:, :1].expand(5, 5), src=y[:5])",
    "m.scatter(x, 1, unique, y[:3, :2])",
    *(
        f"x.scatter_reduce(0, {operands}, '{reduce}', include_self={keeps})"
        for operands in ("i, y[:5, :4]", "i[:, :1].expand(5, 5), y[:5]")
        for reduce in ("sum", "prod", "mean", "amax", "amin")
        for keeps in (True, False)
    ),
    "(i - 9).scatter_reduce(0, i, i * 3, 'mean')",
    "(x * 1).scatter_reduce_(0, i, y[:5, :1].expand(5, 4), reduce='amax')",
    "x.masked_scatter(mask, y)",
    "(x * 1).masked_scatter_(x > 0, y.mT)",
    "x.index_put([i[0], i[1]], y[0, :4], accumulate=True)",
    "m.index_put(y, [offsets[:2], offsets[:2]], x[0, 0])",
    "(x * 1).index_put_((x > 0,), y[0, :1])",
    "y.slice_scatter(x[:2], 0, 1, 5, 2)",
    "m.select_scatter(y, x[0], dim=0, index=-2)",
    "x.as_strided((3, 4), (2, 3), 1)",
    "x.cummax(1).values + x.cummin(dim=0).values",
    "x[0, 0].topk(1).values * x[0, 1].cummax(0).values * x[0, 2].logcumsumexp(dim=-1)",
    "x[0, 0].cummin(0).indices",
    "x.masked_fill(mask, m.nan).nan_to_num(None, None, None)",
    "m.cummax(i, 0).indices * 9 + i.cummin(1).indices",
    "(x * 50).logcumsumexp(dim=1)",
    "m.logcumsumexp(m.complex(x, y[:4]), 0).real",
    "x.masked_fill(mask, m.nan).nansum(dim=1, keepdim=True)",
    "x.masked_fill(mask, m.nan).masked_fill(x > 1, m.inf).nan_to_num(1.0, posinf=2.0)",
    "m.fmod(x * 5, y[:4]) + (x * 1).fmod_(0.3)",
    "(i * 7 - 9).fmod(-4)",
    "x.isclose(y[:4], rtol=0.5, atol=0.3)",
    "F.one_hot(i)",
    "F.one_hot(i[:0], 3)",
    "F.embedding_bag(i, x, padding_idx=-1)",
    f"{BAG}[:-1], mode='sum', per_sample_weights=y[:4].flatten(), padding_idx=1)",
]
# PyTorch has no second derivative of these.
FIRST_ORDER = [
    *(f"m.cdist(x, y, {p}) * m.cdist(y, x[None], {p}).mT" for p in (0, 0.5, 1, 2, 3, "m.inf")),
    "m.cdist(x, x)",
    *(f"m.pdist(y, {p})" for p in (1, 2, 3.5)),
    *(f"{BAG}, mode='{mode}', include_last_offset=True)" for mode in ("sum", "mean", "max")),
    f"{BAG}[:2], mode='max', padding_idx=2)",
    *SNIPPETS[-2:],
]


def evaluate(module, make, snippet, orders):
    """The value, then the gradients of a loss, then those of a loss of the gradients."""
    names = {name: make(array.copy()) for name, array in ARRAYS.items()}
    leaves = [names[name].requires_grad_() for name in "xy"]
    found = [eval(snippet, {"m": module, "F": module.nn.functional, **names})]
    latest = found
    for _ in range(orders if found[0].requires_grad else 0):
        loss = sum(each.sin().sum() for each in (*latest, *leaves))
        latest = module.autograd.grad(loss, leaves, create_graph=orders > 1)
        found = [*found, *latest]
    return [each.detach().numpy() for each in found]


@pytest.mark.peers
@pytest.mark.parametrize("snippet", dict.fromkeys(SNIPPETS + FIRST_ORDER))
def test_pytorch_agrees(snippet):
    import torch

    for orders in (1,) if snippet in FIRST_ORDER else (1, 2):
        ours = evaluate(of, of.asarray, snippet, orders)
        theirs = evaluate(torch, torch.from_numpy, snippet, orders)
        for found, expected in zip(ours, theirs, strict=True):
            assert_allclose(found, expected, rtol=1e-9, atol=1e-10, strict=True)


@pytest.mark.peers
def test_running_extremes_treat_nan_as_pytorch_does():
    import torch

    values = _rng.choice([nan, -inf, inf, 0.0, 1, 2], (50, 40), p=[0.05, *[0.19] * 5])
    for name in ("cummax", "cummin"):
        ours, theirs = getattr(of, name)(values, 1), getattr(torch, name)(torch.tensor(values), 1)
        assert_array_equal(ours.values, theirs.values)
        assert_array_equal(ours.indices, theirs.indices)


@pytest.mark.peers
def test_the_layer_is_pytorchs():
    import torch

    options = {"mode": "max", "padding_idx": -2}
    ours, theirs = nn.EmbeddingBag(4, 5, **options), torch.nn.EmbeddingBag(4, 5, **options).double()
    assert repr(ours) == repr(theirs) and not ours.weight[2].any()
    ours.load_state_dict({key: of.asarray(t.numpy()) for key, t in theirs.state_dict().items()})
    assert ours(ARRAYS["i"]).tolist() == theirs(torch.tensor(ARRAYS["i"])).tolist()
    assert not nn.EmbeddingBag.from_pretrained(ours.weight.data).weight.requires_grad


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_topk_is_the_start_of_a_stable_sort(largest, dtype):
    values = _rng.choice([nan, -inf, inf, 0.0, -0.0, 1, 2], (3000, 24)).astype(dtype)
    order = of.argsort(values, descending=largest).numpy()
    for k in (1, 2, 5, 21, 24):
        assert_array_equal(of.topk(values, k, largest=largest).indices, order[:, :k])
        unsorted = of.topk(values.T, k, 0, largest, sorted=False).indices
        assert_array_equal(unsorted.T, np.sort(order[:, :k]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_median_is_numpys_unless_it_is_the_lower():
    values = _rng.choice([nan, inf, *_rng.random(40)], (9000, 2, 4))
    for axis in (None, 1, (1, 2), ()):
        assert_array_equal(of.median(values, axis, True), np.median(values, axis, keepdims=True))
    assert of.median([4, 1, 2, 9]).item() == 3 and of.median([4, 1, 2, 9], method="lower") == 2
    assert of.median(np.ones((2, 0)), 1).isnan().tolist() == [True, True]


def test_only_the_last_of_repeated_writes_counts():
    values = of.asarray([1.0, 2, 3, 4], requires_grad=True)
    for write in (
        lambda: of.scatter(of.zeros(3), 0, [2, 0, -1], values),
        lambda: of.index_put(of.zeros(3), [[2, 0, -1]], values[:3]),
    ):
        assert write().tolist() == [2, 0, 3]
        assert of.autograd.grad(write().sum(), values)[0].tolist() == [0, 1, 1, 0]


def test_none_among_index_puts_indices_is_a_whole_axis():
    assert of.index_put(of.zeros((2, 2)), [None, [1]], [[3], [4]]).tolist() == [[0, 3], [0, 4]]


def test_a_scattered_product_has_its_derivatives_at_zeros_and_underflow():
    def product(values):
        return of.scatter_reduce(of.ones(2) * 2, 0, [0, 0, 0, 1, 1], values, "prod").sum()

    values = of.asarray([0, 3, 0, 1e-200, 1e-300], requires_grad=True)
    (slopes,) = of.autograd.grad(product(values), values, create_graph=True)
    assert slopes.tolist() == [0, 0, 0, 2e-300, 2e-200]
    assert of.autograd.grad(slopes[0], values)[0].tolist() == [0, 0, 6, 0, 0]


@pytest.mark.parametrize(("keeps", "own", "each"), [(True, 1 / 3, 1 / 3), (False, 0, 1 / 2)])
def test_only_what_took_part_shares_a_tie(keeps, own, each):
    x, values = (of.asarray(a, requires_grad=True) for a in ([-inf, 1.0], [-inf, -inf]))
    of.scatter_reduce(x, 0, [0, 0], values, "amax", keeps).backward(of.ones(2))
    assert (x.grad.tolist(), values.grad.tolist()) == ([own, 1], [each, each])


@pytest.mark.parametrize("mode", ["mean", "max"])
def test_a_half_precision_table_gives_what_its_rounded_rows_do(mode):
    table = of.asarray(_rng.standard_normal((30, 3)).astype("float16"), requires_grad=True)
    few = nn.functional.embedding_bag(ARRAYS["i"].astype("uint64"), table, mode=mode, padding_idx=1)
    whole = of.embedding_bag(table, ARRAYS["i"], mode=mode, padding_idx=1)
    assert_array_equal(few.detach(), whole.detach(), strict=True)
    assert_allclose(*(of.autograd.grad(each.sum(), table)[0] for each in (few, whole)), rtol=2e-3)


def test_distances_and_bags_need_no_temporary_for_each_pair():
    x = of.asarray(_rng.standard_normal((2, 100, 400)), requires_grad=True)
    indices = of.asarray(_rng.integers(0, 100, (100, 100)))
    for call in (lambda: of.cdist(x, x), lambda: of.embedding_bag(x[0], indices)):
        call().sum().backward()
        tracemalloc.start()
        call().sum().backward()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 100 * 100 * 400 * 8 / 2


def hard_points(dtype):
    """Ordinary ones with an offset, a tight cluster, copies, and some that are far out."""
    points = (_rng.standard_normal((400, 6)) + 100).astype(dtype)
    points[:128] = points[0] + points[:128] * np.finfo(dtype).eps * _rng.integers(0, 9, (128, 6))
    points[300:303] = np.nextafter(points[310], np.array([[0], [0], [999]], dtype))
    points[320:324] *= np.finfo(dtype).max ** np.array([[-1], [-0.9], [0.6], [0.9]])
    return points


@pytest.mark.parametrize("device", ["cpu", "numpy"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_many_distances_keep_the_digits_of_near_points(dtype, device):
    points, eps = hard_points(dtype), np.finfo(dtype).eps
    points[330, 1] = inf
    x1, x2 = points[[*range(300), *range(310, 325), *range(331, 400)]], points[100:]
    weights = _rng.standard_normal((len(x1), len(x2))).astype(dtype)
    gaps = x1.astype(np.longdouble)[:, None] - x2
    lengths = np.hypot.reduce(gaps, -1)
    passes = (lengths != 0) & (lengths != inf)
    pulls = np.zeros_like(gaps)
    pulls[passes] = gaps[passes] * (weights[passes] / lengths[passes])[:, None]

    leaves = [of.asarray(x, device=device, requires_grad=True) for x in (x1[None], x2)]
    found = of.cdist(*leaves)[0]
    assert_allclose(found.detach(), lengths, rtol=2 * eps)
    first, second = of.autograd.grad(found, leaves, of.asarray(weights, device=device))
    assert_allclose(first[0], pulls.sum(1), rtol=4 * eps, atol=1e3 * eps)
    assert_allclose(second, -pulls.sum(0), rtol=4 * eps, atol=1e3 * eps)


def test_many_distances_have_the_derivatives_of_few():
    x = of.asarray(_rng.standard_normal((256, 3)), requires_grad=True)
    found = []
    for distances in (of.cdist(x, x), of.concat([of.cdist(few, x) for few in x.split(31)])):
        (slopes,) = of.autograd.grad(distances.sin().sum(), x, create_graph=True)
        found.append([slopes.detach(), *of.autograd.grad(slopes.sin().sum(), x)])
    assert_allclose(*found, rtol=1e-9, atol=1e-9)


def test_a_point_with_a_nan_spoils_only_its_own_distances():
    points = _rng.standard_normal((300, 3)).astype("float32")
    points[0, 0] = nan
    x = of.asarray(points, requires_grad=True)
    found = of.cdist(x, x)
    assert found.isnan().sum() == 2 * 300 - 1
    assert of.autograd.grad(found[1:, 1:].sum(), x)[0].isfinite().all()


def test_numpy_still_computes_its_own_functions_of_these_names():
    values = np.array([[1, nan, 4, inf], [2, 3, 5, 9]])
    for function in (np.nansum, np.nan_to_num, np.median, lambda x: np.isclose(x, 4)):
        assert_array_equal(function(of.asarray(values)), function(values), strict=True)


@pytest.mark.parametrize(
    ("snippet", "kind", "words"),
    [
        ("x.topk(6)", ValueError, "topk: k must be from 0 to the axis's length, 5, but is 6"),
        ("x.scatter(0, i + 1, 1.0)", IndexError, "index 4 is out of bounds for axis 0"),
        ("x.scatter(0, i, x)", ValueError, "must lie within the values' shape"),
        ("x.scatter_add(0, (i - 9)[:, :1].expand(5, 5), y)", IndexError, "is out of bounds"),
        ("x.scatter_reduce(0, i, y, 'max')", ValueError, "must be one of 'sum'"),
        ("m.scatter_reduce(x * 1j, 0, i, y, 'amax')", TypeError, "have no order"),
        ("x.masked_scatter(x == x, y[0])", ValueError, "20 places, but source has 5"),
        ("x.slice_scatter(y[:1], 0, 2)", ValueError, "shapes (2, 5) and (1, 5) differ"),
        ("x.select_scatter(y[0], 0, 4)", IndexError, "out of bounds"),
        ("x.index_put(i, 1.0)", TypeError, "must be a list or tuple"),
        ("x.as_strided((3, 3), (9, 1))", ValueError, "0 to 20, but there are 20"),
        ("x.as_strided((2,), (-1,))", ValueError, "reach the elements -1 to 0"),
        ("x.as_strided((2,), (1,)).zero_()", ValueError, "read-only"),
        ("m.median(x, dim=1)", TypeError, 'write axis=. It gives only the values; method="lower"'),
        ("x.median()", AttributeError, 'use opforge.median(x, axis, method="lower")'),
        ("m.cdist(x, i)", ValueError, "cdist: needs matrices whose rows are equally long"),
        ("m.pdist(x, -1)", ValueError, "pdist: requires p >= 0"),
        ("m.isclose(x, x, -1)", ValueError, "requires rtol >= 0"),
        (f"{BAG}[1:])", ValueError, "the first offset must be 0, not 3"),
        (f"{BAG} * 2)", ValueError, "offset 40 is past the end of the 20 indices"),
        (f"{BAG} % 7)", ValueError, "must not decrease"),
        (f"{BAG}, per_sample_weights=x.flatten())", ValueError, "needs mode='sum'"),
        ("F.embedding_bag(i, x, offsets)", ValueError, "or 2-d indices without"),
        ("F.embedding_bag(i - 1, x)", IndexError, "index -1 is out of bounds for 4 rows"),
        ("F.embedding_bag(i + 1, x, mode='max')", IndexError, "index 4 is out of bounds"),
        ("F.one_hot(i, 3)", ValueError, "class 3 is not one of the 3 classes"),
        ("F.one_hot(i - 1)", ValueError, "class -1 is negative"),
        ("F.one_hot(i, 4.5)", TypeError, "num_classes must be an int"),
        ("F.one_hot(x)", TypeError, "must be integers"),
    ],
)
def test_a_mistake_is_named(snippet, kind, words):
    names = {name: of.asarray(array.copy()) for name, array in ARRAYS.items()}
    with pytest.raises(kind, match=re.escape(words)):
        eval(snippet, {"m": of, "F": nn.functional, **names})
