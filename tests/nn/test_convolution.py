"""Convolution and its layers, against PyTorch."""

import numpy as np
import pytest

import opforge
from opforge import nn

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore:Using padding='same'")]


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


def drawn(random, shape, dtype):
    values = random.standard_normal(shape)
    is_complex = np.dtype(dtype).kind == "c"
    return (values + 1j * random.standard_normal(shape) if is_complex else values).astype(dtype)


def derivatives(library, name, arrays, settings, order):
    """The result, its gradients, and with an order of 2 theirs."""
    random = np.random.default_rng(1)
    inputs = [library.asarray(array).requires_grad_() for array in arrays]
    found = last = [getattr(library.nn.functional, name)(*inputs, **settings)]
    for _ in range(order):
        upstream = [library.asarray(drawn(random, tuple(y.shape), arrays[0].dtype)) for y in last]
        last = library.autograd.grad(last, inputs, upstream, create_graph=True)
        found, inputs, last = [*found, *last], inputs[:2], last[:2]
    return [np.array(each.detach().tolist()) for each in found]


def compare(torch, name, shapes, settings, dtype="float64", order=1):
    random = np.random.default_rng(0)
    arrays = [drawn(random, shape, dtype) for shape in shapes]
    ours, theirs = (derivatives(each, name, arrays, settings, order) for each in (opforge, torch))
    for got, want in zip(ours, theirs, strict=True):
        bound = 100 * np.finfo(dtype).eps * np.abs(want).max(initial=1)
        np.testing.assert_allclose(got, want, 0, bound, err_msg=f"{shapes} {settings}", strict=True)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_random_settings_to_second_order(torch, rank, transposed, dtype):
    random = np.random.default_rng(rank)
    for _ in range(15):
        groups, inputs, outputs = random.integers(1, 4, 3).tolist()
        kernel, stride, dilation = random.integers(1, 4, (3, rank))
        padding, lengths = random.integers(0, 4, (2, rank))
        settings = {"stride": stride, "dilation": dilation, "padding": padding}
        if transposed:
            settings["output_padding"] = random.integers(np.maximum(stride, dilation))
            channels, lengths = (inputs * groups, outputs), lengths + 2 * padding // stride + 2
        else:
            channels, lengths = (outputs * groups, inputs), lengths + (kernel - 1) * dilation + 1
        settings = {"groups": groups} | {key: value.tolist() for key, value in settings.items()}
        x = (*[2] * random.integers(2), inputs * groups, *lengths)
        name = f"conv{'_transpose' * transposed}{rank}d"
        compare(torch, name, [x, (*channels, *kernel), outputs * groups], settings, dtype, 2)


# Between them and their gradients, these take every way through the contraction.
LARGER = {
    "several panels and blocks": ((2, 20, 25, 24), (70, 20, 3, 3), {"padding": 1}),
    "several chunks": ((3, 4, 200, 190), (2, 4, 2, 2), {"padding": 1, "stride": 3}),
    "few channels": ((2, 3, 30, 31), (17, 3, 7, 7), {"padding": 3, "stride": 2}),
    "strided gather": ((2, 9, 14, 15), (20, 9, 3, 4), {"padding": 1, "stride": 2}),
    "strided scatter": ((2, 9, 8, 8), (100, 9, 3, 3), {"padding": 1, "stride": 2}),
    "many phases": ((2, 9, 23, 24), (4, 9, 7, 6), {"padding": 2, "stride": 5}),
    "pointwise": ((3, 170, 7, 7), (33, 170, 1, 1), {}),
    "depthwise": ((2, 85, 9, 10), (85, 1, 3, 3), {"padding": 1, "groups": 85}),
    "many groups": ((2, 38, 18, 17), (57, 2, 3, 2), {"stride": 2, "groups": 19}),
    "kernel as large as the input": ((2, 9, 6, 6), (9, 9, 6, 5), {}),
    "only padding": ((1, 2, 1, 1), (3, 2, 1, 1), {"padding": 1, "stride": 2}),
    "same": ((1, 2, 6, 7), (3, 2, 4, 2), {"padding": "same", "dilation": (1, 3)}),
    "long signal": ((1, 1, 3000), (1, 1, 200), {"padding": "valid"}),
    "no images": ((0, 2, 5), (3, 2, 2), {}),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("case", LARGER)
def test_larger_shapes(torch, case, dtype):
    x, weight, settings = LARGER[case]
    compare(torch, f"conv{len(x) - 2}d", [x, weight, weight[0]], settings, dtype)


@pytest.mark.parametrize("name", ["conv2d", "conv_transpose2d"])
@pytest.mark.parametrize("groups", [1, 24])
def test_the_layout_changes_no_value(name, groups):
    random, function = np.random.default_rng(0), getattr(nn.functional, name)
    x, weight = drawn(random, (2, 24, 15, 16), "f"), drawn(random, (24, 24 // groups, 3, 3), "f")

    def unaligned(array):
        return np.frombuffer(bytearray(1) + array.tobytes(), "f", offset=1).reshape(array.shape)

    layouts = [
        lambda array: array,
        lambda array: array.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2),
        lambda array: np.flip(np.flip(array).copy()),
        unaligned,
    ]
    first, *others = (
        function(*(opforge.asarray(layout(a)) for a in (x, weight)), padding=1, groups=groups)
        for layout in layouts
    )
    for other in others:
        np.testing.assert_array_equal(other.numpy(), first.numpy())


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("spoilt", [0, 1])
def test_an_infinity_reaches_only_its_own_terms(stride, spoilt):
    """Also in a transposed convolution's weight, which meets no zeros by definition."""
    arrays = [np.ones((2, 9, 6, 7), "f"), np.ones((9, 9, 3, 3), "f")]
    for function in (opforge.convolution, opforge.transposed_convolution):
        marked, infinite = ([array.copy() for array in arrays] for _ in range(2))
        marked[spoilt][1, 2, 0, -1], infinite[spoilt][1, 2, 0, -1] = 2, np.inf
        padding = 1 - spoilt if function is opforge.convolution else 0
        plain, changed, result = (
            function(*map(opforge.asarray, each), stride=stride, padding=padding).numpy()
            for each in (arrays, marked, infinite)
        )
        assert (changed != plain).any()
        np.testing.assert_array_equal(result, np.where(changed == plain, plain, np.inf))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_is_summed_in_float32(dtype):
    x, weight = (opforge.ones((1, 1, n), dtype).requires_grad_() for n in (8191, 4096))
    result = nn.functional.conv1d(x, weight, opforge.full(1, -4095 + 1023, dtype))
    result.backward(opforge.ones_like(result))
    assert (result.dtype, set(result.tolist()[0][0])) == (x.dtype, {1024})
    assert x.grad[0, 0, 4095].item() == weight.grad[0, 0, 0].item() == 4096


LAYERS = [
    ("Conv1d", (4, 6, 3), {"stride": 2, "groups": 2, "bias": False}),
    ("Conv1d", (4, 2, 4), {"padding": "same", "padding_mode": "circular"}),
    ("Conv2d", (4, 2, (2, 3)), {"padding": (1, 2), "dilation": 2, "padding_mode": "reflect"}),
    ("Conv2d", (4, 2, 2), {"padding": "valid"}),
    ("Conv3d", (4, 2, 2), {"padding": (1, 0, 2), "padding_mode": "replicate"}),
    ("ConvTranspose1d", (4, 6, 3, 2, 1, 1, 2), {}),
    ("ConvTranspose2d", (4, 2, 2), {"stride": (2, 1), "dilation": 2, "bias": False}),
    ("ConvTranspose3d", (4, 2, 2), {"padding": 1}),
]


@pytest.mark.parametrize(("name", "arguments", "keywords"), LAYERS)
def test_a_layer_is_pytorchs(torch, name, arguments, keywords):
    ours = getattr(nn, name)(*arguments, **keywords)
    theirs = getattr(torch.nn, name)(*arguments, **keywords, dtype=torch.float64)
    assert repr(ours) == repr(theirs)
    bound = theirs.weight[0].numel() ** -0.5
    assert bound / 2 < abs(ours.weight).max().item() <= bound
    ours.load_state_dict({k: opforge.asarray(v.numpy()) for k, v in theirs.state_dict().items()})
    batch = drawn(np.random.default_rng(0), (2, 4, *[5] * int(name[-2])), "float64")
    for x in (batch, batch[0]):
        got, want = ours(opforge.asarray(x)).detach(), theirs(torch.asarray(x)).detach()
        np.testing.assert_allclose(got.numpy(), want.numpy(), 0, 1e-13, strict=True)


@pytest.mark.parametrize(("kind", "sizes"), [(nn.Conv1d, (2, 3, 3)), (nn.Linear, (2, 3))])
def test_a_reset_leaves_the_parameters_that_a_subclass_adds(kind, sizes):
    layer = kind(*sizes)
    layer.gain = nn.Parameter(opforge.ones(3))
    layer.reset_parameters()
    assert layer.gain.tolist() == [1, 1, 1]


def test_output_size_picks_among_the_lengths_that_a_stride_allows():
    layer, x = nn.ConvTranspose2d(1, 2, 3, stride=3, padding=1), opforge.ones((1, 1, 4, 4))
    assert layer(x, output_size=(12, 10)).shape == layer(x, (1, 2, 12, 10)).shape == (1, 2, 12, 10)
    with pytest.raises(ValueError, match=r"from \(10, 10\) to \(12, 12\), not \(13, 10\)"):
        layer(x, (13, 10))
    with pytest.raises(ValueError, match="output_size must have 2 lengths"):
        layer(x, (2, 12, 10))


@pytest.mark.parametrize(
    ("name", "x", "weight", "settings", "message"),
    [
        ("conv2d", (1, 2, 5), (3, 2, 2), {}, "conv2d: the weight must have 4 axes"),
        ("conv1d", (1, 1, 2, 5), (3, 2, 2), {}, "convolution: .* an input of 3 axes, or 2"),
        ("conv1d", (1, 3, 5), (3, 2, 2), {}, "needs 2 input channels, but .* has 3"),
        ("conv1d", (1, 4, 5), (3, 2, 2), {"groups": 2}, "groups must be a positive divisor"),
        ("conv1d", (1, 2, 5), (3, 2, 2), {"groups": 0}, "groups must be a positive divisor"),
        ("conv1d", (1, 2, 5), (3, 2, 0), {}, "a kernel that isn't empty"),
        ("conv1d", (1, 2, 5), (3, 2, 3), {"dilation": 3}, r"spans \(7,\), but .* only \(5,\)"),
        ("conv1d", (1, 2, 5), (3, 2, 2), {"stride": 0}, "stride must be at least 1"),
        ("conv1d", (1, 2, 5), (3, 2, 2), {"stride": (1, 1)}, "stride must have one value"),
        ("conv1d", (1, 2, 5), (3, 2, 2), {"padding": -1}, "padding must be at least 0"),
        ("conv1d", (1, 2, 5), (3, 2, 2), {"padding": "full"}, "padding must be 'same'"),
        ("conv1d", (1, 2, 5), (3, 2, 2), {"padding": "same", "stride": 2}, "a stride of 1"),
        ("conv1d", (1, 2, 5), (3, 2, 2), {"bias": opforge.ones(1)}, r"bias must have shape \(3,\)"),
        ("conv_transpose1d", (1, 3, 5), (3, 2, 2), {"output_padding": 1}, "must be less than"),
        ("conv_transpose1d", (1, 3, 2), (3, 2, 2), {"padding": 2}, "would leave the result"),
        ("conv_transpose1d", (1, 3, 0), (3, 2, 2), {}, "an empty spatial axis"),
    ],
)
def test_what_does_not_fit_is_refused(name, x, weight, settings, message):
    with pytest.raises(ValueError, match=message):
        getattr(nn.functional, name)(opforge.ones(x), opforge.ones(weight), **settings)


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("Conv2d", {"groups": 3}, "Conv2d: groups must be a positive divisor"),
        ("Conv2d", {"padding": "same", "stride": 2}, "Conv2d: padding='same' needs a stride of 1"),
        ("Conv1d", {"padding_mode": "wrap"}, "padding_mode must be 'zeros' or 'reflect'"),
        ("ConvTranspose1d", {"padding_mode": "reflect"}, "padding_mode must be 'zeros', not"),
    ],
)
def test_a_layer_refuses_its_settings_at_once(name, keywords, message):
    with pytest.raises(ValueError, match=message):
        getattr(nn, name)(4, 4, 3, **keywords)
