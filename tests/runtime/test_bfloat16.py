"""What the generated tests can't see of bfloat16: its casts, promotion, and ways in and out."""

import copy
import pickle
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo
from numpy.testing import assert_array_equal

import opforge as of
from opforge import nn
from opforge.nn import functional
from opforge_codegen.diagnostics import CommandError
from opforge_codegen.spec.loader import load_packs, open_spec
from opforge_ops import numpy as ufuncs

SPEC = """
format: 1
pack: brain_floats
x-op: &op {doc: Test., args: [x], dtypes: floats, backward: none}
ops:
  half_only: {<<: *op, kernel: {real: x + eps, float16: x + 2 ** -10}}
  both: {<<: *op, kernel: {real: x + eps, float16: x + 2 ** -10, bfloat16: x + 2 ** -7}}
  alone: {<<: *op, dtypes: [bfloat16], kernel: 2 * x}
  narrowed: {<<: *op, dtypes: [float32], result: bfloat16, kernel: 2 * x}
  running: {<<: *op, kind: external, function: numpy.cumsum, shape: x.shape}
"""
PATTERNS = np.arange(2**16, dtype=np.uint32)
VALUES = (PATTERNS << 16).view(np.float32)


@pytest.fixture(scope="module")
def pack(build_pack):
    return build_pack(SPEC, no_c=True)


def tensor(values, device="cpu"):
    return of.asarray(values, of.bfloat16, device=device)


def bits(x):
    return x.numpy().view(np.uint16)


def nearest(integer):
    step = 2 ** max(abs(integer).bit_length() - 8, 0)
    return round(Fraction(integer, step)) * step


@pytest.mark.parametrize("step", [1, 3])
@pytest.mark.parametrize("wide", [np.float32, np.float64])
def test_every_value_widens_exactly_and_every_tie_rounds_to_even(wide, step):
    narrow = of.asarray(PATTERNS.astype(np.uint16).view(bfloat16)[::step])
    with np.errstate(invalid="ignore"):
        assert_array_equal(narrow.astype(wide), VALUES.astype(wide)[::step], strict=True)
    lower = PATTERNS[np.isfinite(VALUES)]
    ties = (lower << 16 | 0x8000).view(np.float32).astype(wide)
    for values, expected in [
        (ties, lower + lower % 2),
        (np.nextafter(ties, wide(0)), lower),
        (np.nextafter(ties, np.copysign(wide(np.inf), ties)), lower + 1),
    ]:
        assert_array_equal(bits(tensor(values[::step])), expected[::step])


@pytest.mark.parametrize("length", [1, 40])
def test_every_nan_stays_one(length):
    for pattern in (0x7F800001, 0x7FFFFFFF, 0xFFFFFFFF, 0xFF808000):
        assert of.isnan(tensor(np.full(length, pattern, np.uint32).view(np.float32))).all()
    assert of.isnan(tensor(np.full(length, 0x7FF0 << 48 | 1).view(np.float64))).all()
    assert tensor([np.inf, -1e39, 1e-60] * length).tolist() == [np.inf, -np.inf, 0] * length


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_integers_round_once(dtype, device):
    info = np.iinfo(dtype)
    ties = [odd << shift for odd in (257, 259, 511) for shift in range(56)]
    near = [sign * (tie + off) for tie in ties for off in (-1, 0, 1) for sign in (1, -1)]
    given = [n for n in (*near, info.min, info.max) if info.min <= n <= info.max]
    assert of.asarray(given, dtype, device=device).astype("bfloat16").tolist() == [
        *map(nearest, given)
    ]


def test_python_numbers_round_once(device):
    for number, expected in [(1 + 2**-8 + 2**-40, 1 + 2**-7), (2**62 + 2**54 + 1, 2**62 + 2**55)]:
        zero = of.zeros(1, of.bfloat16, device)
        assert tensor([number], device).item() == (zero + number).item() == expected
        assert of.full(1, number, of.bfloat16, device).item() == expected
    zero[:] = [2**70]
    assert zero.item() == tensor([2**70]).item() == 2**70
    assert of.linspace(1 + 2**-8 + 2**-40, 2, 2, of.bfloat16).tolist() == [1 + 2**-7, 2]


def test_its_row_of_the_promotion_table():
    row = {
        "bfloat16": ["bool", "int8", "uint8", "bfloat16", True, 1, 1.0],
        "float32": ["int16", "uint16", "float16", "float32"],
        "float64": ["int32", "uint32", "int64", "uint64", "float64"],
        "complex64": ["complex64", 1j],
        "complex128": ["complex128"],
    }
    for expected, others in row.items():
        for other in others:
            operand = of.ones(1, other) if isinstance(other, str) else other
            assert of.result_type(other, "bfloat16") == (tensor([1]) + operand).dtype == expected
    assert of.can_cast("bfloat16", "float32") and not of.can_cast("bfloat16", "float16")
    assert of.add(of.ones(1, "float16"), 1, out=tensor([0])).item() == 2
    with pytest.raises(TypeError, match="bfloat16"):
        of.add(tensor([1]), 1, out=of.zeros(1, "int64"))


def test_it_is_described():
    assert of.bfloat16 == np.dtype(bfloat16)
    for name in ("bits", "eps", "max", "min", "smallest_normal", "dtype"):
        assert getattr(of.finfo(of.bfloat16), name) == getattr(finfo(bfloat16), name)
    for kind in ("real floating", "numeric", of.bfloat16, ("bool", bfloat16)):
        assert of.isdtype(of.bfloat16, kind)
    for kind in ("integral", "complex floating", of.float32, of.float16):
        assert not of.isdtype(of.bfloat16, kind)
    assert not of.isdtype(of.float32, of.bfloat16)


def test_other_dtypes_of_that_package_and_size_are_refused():
    import ml_dtypes

    for dtype in ("V2", ml_dtypes.float8_e5m2, ml_dtypes.int4):
        with pytest.raises(TypeError, match="not supported"):
            of.asarray(np.zeros(2, dtype))


def test_it_prints_the_fewest_digits():
    assert repr(tensor([0.1, 2.5, np.nan])) == "Tensor([0.1, 2.5, nan], dtype=bfloat16)"
    assert repr(tensor(3.140625)) == "Tensor(3.14, dtype=bfloat16)"
    for shape in [(0, 2), (2000,), (40, 2, 40)]:
        values = np.arange(np.prod(shape)).reshape(shape) % 50
        assert repr(tensor(values)) == repr(of.asarray(values, "float16")).replace(
            "float", "bfloat"
        )
    assert (type(tensor(1).item()), f"{tensor(0.5):.2f}") == (float, "0.50")


def test_it_survives_every_way_of_storing(tmp_path, device):
    x = of.asarray(PATTERNS.astype(np.uint16).view(bfloat16), device=device).reshape((256, 256)).mT
    of.save({"x": x, "scalar": x[1, 1]}, tmp_path / "x")
    buffers = []
    apart = pickle.dumps(x, 5, buffer_callback=buffers.append)
    assert len(apart) < 1000
    for found in [
        of.load(tmp_path / "x")["x"],
        *(pickle.loads(pickle.dumps(x, protocol)) for protocol in (2, 5)),
        pickle.loads(apart, buffers=buffers),
        copy.deepcopy(x),
        of.asarray(pickle.loads(pickle.dumps(x.numpy()))),
    ]:
        assert found.dtype == of.bfloat16
        assert_array_equal(bits(found), bits(x))


def test_dlpack_shares_its_memory():
    class Foreign:
        def __dlpack__(self, **options):
            return x.__dlpack__(**options)

    x = tensor([1, 2, 3, 4])[::2]
    shared = of.from_dlpack(Foreign())
    x[0] = 5
    assert (shared.dtype, shared.tolist()) == (of.bfloat16, [5, 3])
    # NumPy must never take the bits for integers. Its older versions have to refuse them.
    try:
        array = np.from_dlpack(x)
    except (RuntimeError, BufferError) as error:
        assert "dtype" in str(error)
    else:
        assert (array.dtype, array.tolist()) == (of.bfloat16, [5, 3])


def test_sums_are_widened_until_the_end(device, pack):
    ones = of.ones(1024, of.bfloat16, device)
    assert (ones.sum(), ones @ ones, of.einsum("i,i", ones, ones)) == (1024, 1024, 1024)
    assert of.cumulative_sum(ones)[-1] == pack.running(ones)[-1] == 1024
    table = tensor([1], device).requires_grad_()
    of.take(table, of.zeros(1024, of.int64, device)).sum().backward()
    assert table.grad.item() == 1024
    ties = of.ones(257, of.bfloat16, device).requires_grad_()
    ties.max().backward()
    assert ties.grad[0] == tensor(1 / 257, device) != 1 / 256


def test_nextafter_steps_through_every_value(device):
    positive = PATTERNS[:0x7F80].astype(np.uint16)
    x = of.asarray(positive.view(bfloat16), device=device)
    assert_array_equal(bits(of.nextafter(x, np.inf)), positive + 1)
    assert_array_equal(bits(of.nextafter(-of.nextafter(x, np.inf), 1)), positive | 0x8000)


def test_a_kernel_with_only_a_float16_variant_refuses_it(pack):
    assert pack.half_only(of.ones(1, of.float16)).item() == 1 + 2**-10
    with pytest.raises(TypeError, match="bfloat16 is not supported; it supports float16, float32"):
        pack.half_only(tensor([1]))
    assert pack.both(tensor([1])).item() == 1 + 2**-7


def test_ufuncs_take_it(pack):
    x = np.array([1, 2, 300], bfloat16)
    assert_array_equal(ufuncs.multiply(x, 2.0), x + x, strict=True)
    assert_array_equal(ufuncs.hypot(x, x, dtype=bfloat16), of.hypot(x, x).numpy(), strict=True)
    assert_array_equal(ufuncs.floor(np.float32([1.5]), dtype=bfloat16), x[:1], strict=True)
    assert ufuncs.less(x, 2).tolist() == [True, False, False]
    assert ufuncs.add(x, x.astype(np.float16)).dtype == np.float32
    assert ufuncs.maximum.reduce(x) == 300
    assert_array_equal(pack.numpy.alone(x), x + x, strict=True)
    assert_array_equal(pack.numpy.narrowed(x.astype(np.float32)), x + x, strict=True)
    assert isinstance(x + of.asarray(x), of.Tensor)


def test_autograd_carries_it(tmp_path):
    class Doubled(of.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return 2 * x

        @staticmethod
        def backward(ctx, grad):
            return 2 * grad

    x = tensor([1, 2]).requires_grad_()
    with of.autograd.save_on_disk(tmp_path):
        y = x * x
    z = of.autograd.checkpoint(lambda t: t * t, Doubled.apply(y))
    (slope,) = of.autograd.grad(z.sum(), x, create_graph=True)
    slope.sum().backward()
    assert (slope.tolist(), x.grad.tolist(), x.grad.dtype) == ([16, 128], [48, 192], of.bfloat16)


@pytest.mark.parametrize("optimiser", [of.optim.Adam, of.optim.SGD])
def test_a_model_trains_in_it(optimiser):
    of.manual_seed(0)
    layers = nn.Embedding(4, 8, dtype="bfloat16"), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 4)
    model, tokens = nn.Sequential(*layers).to("bfloat16"), of.arange(4)
    steps = optimiser(model.parameters(), lr=0.2)
    for _ in range(80):
        steps.zero_grad()
        loss = functional.cross_entropy(model(tokens), tokens)
        loss.backward()
        steps.step()
    assert loss.item() < 0.1
    assert {x.dtype for x in (loss, *model.parameters())} == {of.bfloat16}
    assert functional.mse_loss(tensor([1]), tensor([3])).dtype == of.bfloat16
    assert functional.mse_loss(tensor([1]), of.ones(1, "float16")).dtype == of.float32


@pytest.mark.parametrize(
    ("word", "hint"),
    [
        *((word, "did you mean 'bfloat16'") for word in ("bf16", "bfloat", "bflaot16")),
        *((word, "did you mean 'float16'") for word in ("half", "fp16", "flaot16")),
        ("torch.double", "did you mean 'float64'"),
        ("float", "did you mean 'floats'"),
        ("float8", "use one of"),
    ],
)
def test_a_misspelt_dtype_gets_a_fitting_suggestion(word, hint, tmp_path):
    spec = tmp_path / "p.yaml"
    spec.write_text(SPEC.replace("[bfloat16]", f"[{word}]"), encoding="utf-8")
    opened = open_spec(spec)
    with pytest.raises(CommandError, match=f"unknown dtype '{word}'; {hint}"):
        load_packs(opened)
        opened.diagnostics.raise_if_any()


def test_its_package_is_imported_only_when_it_is_named():
    code = """if True:
        import sys, numpy as np, opforge as of, opforge_ops.numpy as ufuncs
        x = of.nn.Linear(2, 2).to("float16")(of.ones(2, "float16"))
        x.max().backward()
        repr(x), of.finfo(x), ufuncs.sin(np.ones(2)), ufuncs.sin(1)
        try:
            of.floor(1j)
        except TypeError as error:
            assert "bfloat16" in str(error)
        assert "ml_dtypes" not in sys.modules
        y = x.detach().astype("bfloat16")
        assert y.max().dtype == ufuncs.sin(y.numpy()).dtype == of.bfloat16
    """
    subprocess.run([sys.executable, "-c", code], check=True)
