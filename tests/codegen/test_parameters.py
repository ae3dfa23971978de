"""What depends only on parameters is computed as Python would, and only then meets a tensor."""

import math
import operator
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge.autograd import grad

BETA = 1 - 1e-8
COMPARISONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "gt": ">", "ge": ">="}
SPEC = """
format: 1
pack: parameters
x-op: &op
  doc: Test.
  args: [x]
  params: {beta: float = 0.99999999}
  dtypes: [float16, float32, float64]
  backward: auto
x-narrow: &narrow {<<: *op, dtypes: [float32]}
x-whole: &whole {doc: Test., kind: composite, args: [x], params: {beta: float}, dtypes: floats}
ops:
  decayed: {<<: *op, complex: true, kernel: (1 - beta) * x * x}
  logged: {<<: *narrow, out: true, kernel: -log(beta) * x * x}
  chosen: {<<: *narrow, kernel: (1 - beta) * x * x if x > 0 and beta < 1 else x}
  written: {<<: *narrow, kernel: "logged(x, beta)", backward: {x: 2 * grad * x * (1 - beta)}}
  calling: {<<: *narrow, kernel: "logged(x, beta)", backward: {x: "2 * grad * logged(x, beta) / x"}}
  passed_on: {<<: *narrow, kernel: "logged(x, beta) + 0 * x"}
  by_default: {<<: *narrow, kernel: logged(x)}
  with_constants: {<<: *narrow, kernel: (log(2) - log(2 * beta)) * (eps * 2**23) * x * x}
  composed: {<<: *whole, kernel: -log(beta) * x * x}
  composed_with_constants:
    <<: *whole
    kernel: |
      two = log(2)
      (two - log(2 * beta) * (x * two).ndim) * x * x * (two / two) if x > 0 else x
  composed_call: {<<: *whole, kernel: "logged(x, exp(beta - 1))"}
  summed:
    <<: *narrow
    kind: reduction
    params: {left: float = 0.5}
    element: -log(left) * x * x
    combine: left + right
    backward: {x: 2 * (1 - left) * grad * x}
  finished:
    <<: *narrow
    kind: scan
    element: x * x, x
    combine: right
    finish: (1 - beta) * state[0]
    backward: {x: 2 * grad * x * -log(beta)}
  corrected:
    <<: *narrow
    params: {beta: float, step: int}
    kernel: x / (1 - beta ** step)
  by_count:
    <<: *narrow
    kind: reduction
    combine: left + right
    finish: state * (1 - beta ** count)
    backward: none
  by_integer: {<<: *narrow, params: {n: int}, kernel: (1 - (n - 1) / n) * x}
  above: {<<: *narrow, kernel: x * (1 - beta) if x > beta else 0}
  scaled: {<<: *narrow, kernel: -beta * x}
""" + "".join(
    f"""
  {name}:
    doc: Test.
    args: [x]
    params: {{n: int}}
    dtypes: [int8, uint64]
    results: [forward: bool, reverse: bool]
    kernel: x {symbol} n, n {symbol} x"""
    for name, symbol in COMPARISONS.items()
)
ELEMENTWISE = "decayed logged chosen written calling passed_on by_default with_constants".split()
OTHERS = "composed composed_with_constants composed_call summed finished".split()
X = np.float32([1, 2, 3])
DERIVATIVES = (2e-8 * X, np.full(3, 2e-8))


@pytest.fixture(scope="module")
def pack(build_pack):
    return build_pack(SPEC)


@pytest.mark.parametrize("name", ELEMENTWISE + OTHERS)
def test_float32_keeps_a_small_difference_of_parameters(pack, device, name):
    x = of.asarray(X, device=device, requires_grad=True)
    y = getattr(pack, name)(x, **{"left" if name == "summed" else "beta": BETA})
    assert y.dtype == np.float32
    assert_allclose(y.detach(), 14e-8 if name == "summed" else 1e-8 * X * X, rtol=3e-7)
    assert_allclose(grad(y.sum(), x, retain_graph=True)[0], DERIVATIVES[0], rtol=3e-7)
    for expected in DERIVATIVES:
        (y,) = grad(y.sum(), x, create_graph=True)
        assert_allclose(y.detach(), expected, rtol=3e-7)


def test_other_dtypes_and_meta(pack, device):
    half = pack.decayed(of.asarray([1e3], of.float16, device=device), BETA)
    assert_array_equal(half, np.float16([1e-2]))
    turned = pack.decayed(of.asarray([1j], of.complex64, device=device), BETA)
    assert_allclose(turned, [-1e-8], rtol=2e-7)
    x = of.zeros(3, of.float32, device="meta")
    assert pack.composed_with_constants(x, BETA).dtype == np.float32


def test_integer_parameters_and_count_take_part(pack, device):
    x = of.asarray(X, device=device)
    assert_allclose(pack.corrected(x, BETA, 3), X / (1 - BETA**3), rtol=2e-7)
    assert_allclose(pack.by_count(x), 6 * (1 - BETA**3), rtol=2e-7)
    assert_allclose(pack.by_integer(x, 10**8), 1e-8 * X, rtol=2e-7)


@pytest.mark.parametrize("create_graph", [False, True])
def test_a_parameter_that_meets_a_tensor_is_rounded_as_in_numpy(pack, device, create_graph):
    x = of.asarray([0.1, 0.2], of.float32, device=device, requires_grad=True)
    (found,) = grad(pack.above(x, 0.1).sum(), x, create_graph=create_graph)
    assert_array_equal(found.detach(), np.float32([0, 0.9]))


def test_only_a_parameter_that_is_computed_with_needs_float64(pack):
    assert pack.numpy.scaled.types == ["ff->f"]
    assert pack.numpy.logged.types == ["fd->f"]


@pytest.mark.parametrize("size", [0, 1, 255, 256, 257, 5000])
def test_costly_work_on_parameters_is_right_whether_or_not_they_vary(pack, size):
    x, betas = np.linspace(1, 2, size, dtype=np.float32), np.full(size, BETA)
    for name in ("logged", "passed_on"):
        ufunc = getattr(pack.numpy, name)
        assert_allclose(ufunc(x, BETA), -math.log(BETA) * x * x, rtol=3e-7)
        betas[-1:] = 0.5
        assert_allclose(ufunc(x, betas), -np.log(betas) * x * x, rtol=3e-7)
    in_place = of.asarray(x.copy())
    assert_array_equal(pack.logged(in_place, BETA, out=in_place), pack.numpy.logged(x, BETA))


def test_hoisted_work_beside_operands_of_any_layout(pack):
    x = np.random.default_rng(0).uniform(1, 2, (300, 700)).astype(np.float32)
    for view in (x, x[:, ::2], x[:, :3], x.T, np.broadcast_to(x[0, 0], (5000,))):
        expected = np.float32(-math.log(0.5)) * view * view
        assert_array_equal(pack.logged(view, 0.5), expected)
        assert_array_equal(pack.numpy.logged(view, 0.5), expected)
    betas = np.linspace(0.1, 0.9, 700)
    assert_allclose(pack.numpy.logged(np.float32(2), betas), -4 * np.log(betas), rtol=3e-7)


@pytest.mark.parametrize("name", ["logged", "passed_on", "corrected"])
def test_costly_work_on_parameters_leaves_the_loop(pack, name):
    source = (Path(pack.__file__).parent / "_c" / f"{name}.c").read_text()
    each = source.partition(f" {name}_f32_each(")[2].partition("}")[0]
    assert "return" in each and "log" not in each and "pow" not in each


@pytest.mark.parametrize("name", COMPARISONS)
@pytest.mark.parametrize("n", [2**62 + 1, 2**63 - 1, 0, -1, -(2**63)])
def test_uint64_is_compared_exactly_with_an_integer_parameter(pack, device, name, n):
    values, compare = [0, 2**62, 2**62 + 1, 2**63 - 1, 2**63, 2**64 - 1], getattr(operator, name)
    expected = [[compare(v, n) for v in values], [compare(n, v) for v in values]]
    x = np.array(values, np.uint64)
    assert_array_equal(getattr(pack, name)(of.asarray(x, device=device), n), expected)
    assert_array_equal(getattr(pack.numpy, name)(x, n), expected)


@pytest.mark.peers
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_the_torch_face_keeps_a_small_difference_of_parameters(pack, name):
    import torch

    x = torch.tensor(X, requires_grad=True)
    y = getattr(pack.torch, name)(x, BETA)
    for expected in DERIVATIVES:
        (y,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        assert y.dtype == torch.float32
        assert_allclose(y.detach(), expected, rtol=3e-7)
    large = torch.tensor([2**62], dtype=torch.uint64)
    assert pack.torch.lt(large, 2**62 + 1)[0].item()


def test_an_int_parameter_beside_a_float_one_leaves_the_loop_in_float32(pack, device):
    x = np.random.default_rng(0).uniform(1, 2, 3000).astype(np.float32)
    found = pack.corrected(of.asarray(x, device=device), 0.9, 7)
    assert_array_equal(found, x / np.float32(1 - 0.9**7), strict=True)


STATED = {
    'full((), n, "int64")': lambda n: n,
    'astype(n, "int64")': lambda n: n,
    'astype(maximum(n, 0) + 2, "int64")': lambda n: n + 2,
    'astype(n if sum(x) > 0 else 0, "int64")': lambda n: n,
    'full((), 8 * n, "uint64")': lambda n: 8 * n,
    'astype(full((), n, None if is_plain else "int64"), "int64")': lambda n: n,
    'full((), n / 7, "float64")': lambda n: n / 7,
    'astype(sqrt(n), "float64")': lambda n: np.sqrt(float(n)),
    'full((), n + 0.5, "int64")': lambda n: int(n + 0.5),
    'astype(eps * n, "float64")': lambda n: n * 2.0**-23,
}


@pytest.fixture(scope="module")
def stated(build_pack):
    entries = (
        f"""
  f{i}:
    doc: Test.
    kind: composite
    args: x
    params: {{n: int, is_plain: bool = False}}
    dtypes: float32
    result: {kernel.split('"')[1]}
    kernel: {kernel}"""
        for i, kernel in enumerate(STATED)
    )
    return build_pack(f"format: 1\npack: stated\nops:\n{''.join(entries)}")


@pytest.mark.parametrize("n", [2**24 + 1, 2**60 + 1])
@pytest.mark.parametrize("kernel", STATED)
def test_numbers_keep_the_digits_of_the_dtype_that_a_call_states(stated, kernel, n, device):
    op = getattr(stated, f"f{list(STATED).index(kernel)}")
    found = op(of.ones(2, "float32", device), n)
    assert (found.item(), found.device) == (STATED[kernel](n), device)


def test_numbers_take_the_ops_precision_if_the_stated_dtype_is_none(stated):
    assert stated.f5(of.ones(2, "float32"), 2**24 + 1, True).item() == 2**24
