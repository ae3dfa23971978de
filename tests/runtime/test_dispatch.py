"""Arguments, promotion, devices and casts."""

import inspect
import itertools
import operator
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opforge as of

DTYPES = of.supported_dtypes("astype")
NUMPYS = [dtype for dtype in DTYPES if dtype != of.bfloat16]


def test_promotion_is_numpys(device):
    for first, second in itertools.product(NUMPYS, [*NUMPYS, True, 2, 2.5, 1j]):
        a = np.ones(3, first)
        b = np.ones(3, second) if isinstance(second, np.dtype) else second
        for op in ("add", "divide", "maximum"):
            if op == "maximum" and np.result_type(a, b).kind == "c":
                continue
            want = getattr(np, op)(a, b)
            if op == "divide" and np.result_type(a, b).kind in "biu":
                want = want.astype(np.float64)
            got = getattr(of, op)(of.asarray(a, device=device), b)
            np.testing.assert_allclose(got, want, rtol=1e-7, strict=True)


def test_numpy_scalars_are_strong_and_python_ones_weak():
    x = of.ones(2, of.float32)
    assert (x * 2.0).dtype == (2 * x).dtype == of.float32
    assert (x * np.float64(2)).dtype == (np.ones(2) * x).dtype == of.float64
    assert isinstance(np.ones(2) * x, of.Tensor)
    assert [of.add(v, v).dtype for v in (True, 1, 1.0, 1j)] == ["?", "i8", "f8", "c16"]


def test_a_python_int_must_fit():
    small = of.ones(2, of.uint8)
    for number in (256, -1, 2**70):
        with pytest.raises(OverflowError, match="out of bounds for uint8"):
            small + number
    assert (small / 400).tolist() == [0.0025] * 2


@pytest.mark.parametrize(
    "compare", [operator.lt, operator.le, operator.eq, operator.ne, operator.gt]
)
def test_integers_compare_exactly_whatever_their_dtypes(device, compare):
    signed, unsigned = [2**63 - 1, -1, 5], [2**63, 2**64 - 1, 5]
    a, b = of.asarray(signed, device=device), of.asarray(unsigned, of.uint64, device=device)
    assert compare(a, b).tolist() == list(map(compare, signed, unsigned))
    for number in (-1, 2**70):
        assert compare(b, number).tolist() == [compare(v, number) for v in unsigned]
        assert compare(number, b > 5).tolist() == [compare(number, v > 5) for v in unsigned]


def test_integers_wrap(device):
    low = of.asarray([-(2**63)], device=device)
    assert (low - 1).tolist() == [2**63 - 1]
    assert (-low).tolist() == abs(low).tolist() == [-(2**63)]
    assert (of.asarray([65535], of.uint16, device=device) ** 2).tolist() == [1]


@pytest.mark.parametrize(("source", "target"), list(itertools.product(DTYPES, DTYPES)), ids=str)
def test_casts_are_numpys(source, target):
    values = np.array([0, 1, 2.75, 100.5, 127] * 7).astype(source)[::-1]
    if source.kind == "c" and target.kind not in "bc":
        with pytest.raises(TypeError, match="imaginary part"):
            of.astype(values, target)
    else:
        assert_array_equal(of.astype(values, target), values.astype(target), strict=True)


@pytest.mark.parametrize("wide", [np.float32, np.float64])
def test_float16_rounds_once(wide):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        exact = halves.astype(wide)
        ties = (exact[1:] + exact[:-1]) / 2
        values = np.concatenate([exact, ties, np.nextafter(ties, 9), np.nextafter(ties, -9)])
        values = np.append(values, wide([65519.99, 65520, 1e30, 1e-30]))
        assert_array_equal(of.astype(halves, wide), exact)
        assert_array_equal(of.astype(values, of.float16), values.astype(np.float16))


def test_floats_beyond_every_integer_cast_to_zero(device):
    x = of.asarray([np.nan, np.inf, 1e30, -1.5, 257.0], device=device)
    assert of.astype(x, of.uint8).tolist() == [0, 0, 0, 255, 1]


def test_astype_copies_unless_told_not_to():
    x = of.ones(2)
    assert of.astype(x, of.float64, copy=False) is x
    assert not np.shares_memory(of.astype(x, of.float64).numpy(), x.numpy())


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: of.maximum(x, 1j), TypeError, "maximum: dtype complex128 .* bool, int8"),
        (lambda x: of.add(x), TypeError, "missing required argument 'x2'"),
        (lambda x: of.add(x, x, x), TypeError, "at most 2 positional"),
        (lambda x: of.add(x, x1=x), TypeError, "multiple values"),
        (lambda x: of.log(x, base=2), TypeError, "unexpected keyword argument 'base'"),
        (lambda x: of.log("2"), TypeError, "argument 'x' must be a tensor"),
        (lambda x: x + None, TypeError, "unsupported operand"),
        (lambda x: x + of.ones(2), ValueError, r"add: shapes \(3,\) and \(2,\)"),
        (lambda x: x + of.ones(3, device="numpy"), ValueError, "'cpu' and 'numpy'"),
        (lambda x: of.ones(3, device="gpu"), ValueError, "unknown device"),
        (lambda x: of.ones(-1), ValueError, "negative"),
        (lambda x: of.ones((2**40, 2**40)), ValueError, "too large"),
        (lambda x: of.ones(2**58), MemoryError, "cannot allocate"),
        (lambda x: of.ones(2, "U1"), TypeError, "not supported"),
        (lambda x: of.sum(x, axis=1), np.exceptions.AxisError, "sum: axis 1"),
        (lambda x: of.sum(x, axis=(0, -1)), ValueError, "repeated"),
        (lambda x: of.sum(x, keepdims="no"), TypeError, "'keepdims' must be True or False"),
        (lambda x: x @ of.ones(2), ValueError, "matmul: shapes"),
        (lambda x: of.arange(0, 5, 0), ValueError, "step"),
        (lambda x: of.arange(300, dtype=of.uint8), OverflowError, "uint8"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        call(of.ones(3))


def test_an_op_is_a_function():
    assert (
        str(inspect.signature(of.sum)) == "(x, axis=None, dtype=None, keepdims=False, *, out=None)"
    )
    assert of.log1p.__name__ == "log1p"
    assert inspect.getdoc(of.log1p).startswith("log(1 + x)")
    assert pickle.loads(pickle.dumps(of.log1p)) is of.log1p
    assert of.complex(imag=2.0, real=1.0).item() == 1 + 2j


def test_supported_dtypes():
    assert of.supported_dtypes("log", device="cpu") == of.supported_dtypes(of.log, "meta") == DTYPES
    assert of.complex64 not in of.supported_dtypes("maximum")
    with pytest.raises(ValueError, match="no imported pack"):
        of.supported_dtypes("nothing")


def test_meta_computes_nothing():
    x = of.ones((2**20, 2**20), of.float32, "meta").requires_grad_()
    (gradient,) = of.autograd.grad(of.log(x @ x)[::2].sum(), x)
    assert (gradient.shape, gradient.dtype, gradient.device) == (x.shape, of.float32, "meta")
    with pytest.raises(TypeError, match="no values"):
        gradient.numpy()


def test_arange():
    assert of.arange(2**62, 2**62 + 3).tolist() == [2**62, 2**62 + 1, 2**62 + 2]
    assert_array_equal(of.arange(1, 0, -0.25), np.arange(1, 0, -0.25), strict=True)
    assert of.arange(1e6, 1e6 + 1, 0.01, dtype=of.float32)[-1].item() == np.float32(1e6 + 0.99)
