"""What expressions mean, shown on a built pack."""

import ast
import inspect
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge_codegen.spec.keys import PARAMETER_TYPES
from opforge_core._registration import types

DOC = 'a */ """ \\N{x} \\ {{ 7 * 7 }} | <script>é𝄞\u2028</script>\n  "'

SPEC = f"""
format: 1
pack: language
x-float: &float {{doc: Test., dtypes: floats, out: true, backward: auto}}
helpers:
  half: 0.5
  halved(v): v * half
ops:
  root_or_zero:
    <<: *float
    args: [x]
    kernel: |
      root = sqrt(x)
      root * x if x > 0 else 0
  root_where: {{<<: *float, args: [x], kernel: "where(x > 0, x * sqrt(x), 0)"}}
  root_called: {{<<: *float, args: [x], kernel: 2 * halved(root_or_zero(x))}}
  root_composite:
    doc: Test.
    kind: composite
    args: [x]
    dtypes: floats
    kernel: x * sqrt(x) if x > 0 else 0
  twist:
    <<: *float
    args: [z, t: real]
    complex: true
    result: complex
    kernel: conj(z) * exp(1j * t) * abs(z) + z.real ** 2 * maximum(log(2), 0) + log(z * 0 - t)
  leaky:
    <<: *float
    args: [x, keep: bool]
    params: {{slope: float = 1e-2}}
    kernel: x * keep + slope * x * (not keep)
  split: {{<<: *float, args: [x], results: [low, high], kernel: "x * eps, modf(x).fraction * x"}}
  decimal_shift: {{<<: *float, args: [x], params: {{n: int = -2}}, kernel: x * 10 ** n}}
  over_count:
    doc: Test.
    kind: reduction
    args: [x]
    dtypes: floats
    combine: left + right
    finish: state / (count * (count - 1) * count ** 2)
    backward: none
  step: {{<<: *float, args: [x, unused], kernel: 1 if x > 0 else 0}}
  wave:
    doc: Test.
    args: [x]
    dtypes: floats
    kernel: prim.sin(x)
    backward: none
  int:
    doc: {json.dumps(DOC, ensure_ascii=False).replace(chr(0x2028), chr(92) + "u2028")}
    args: [double, errno, np, on, no, i, NAN, of_abs_f32, result_2]
    dtypes: [int8, float32]
    kernel: |
      n = double + errno + np
      float = on + no + i
      n + float + NAN + of_abs_f32 + result_2
    backward: auto
  variance:
    doc: Test.
    kind: reduction
    args: [x]
    params: {{correction: float = 0}}
    dtypes: floats
    start: 0, 0, 0
    element: 1, x, 0
    combine: |
      n = left[0] + right[0]
      step = right[1] - left[1]
      share = right[0] / n
      n, left[1] + step * share, left[2] + right[2] + step * step * left[0] * share
    finish: state[2] / (count - correction)
    backward:
      x: |
        n = shapes.count(x.shape, axis)
        2 * grad * (x - mean(x, axis, keepdims=True)) / (n - correction)
  power_mean:
    doc: Test.
    kind: reduction
    args: [x]
    params: {{p: float = 2}}
    dtypes: floats
    element: x ** p
    combine: left + right
    finish: (state / count) ** (1 / p)
    backward:
      x: grad * ones(x.shape) * x ** (p - 1) / (result ** (p - 1) * shapes.count(x.shape, axis))
  positives:
    doc: Test.
    kind: reduction
    args: [x]
    dtypes: float32
    result: int64
    element: 1 if x > 0 else 0
    combine: left + right
  twice: {{doc: Test., kind: composite, args: x, results: [a, b], dtypes: floats, kernel: "x, x"}}
  dot:
    doc: Test.
    kind: reduction
    args: [a, b]
    dtypes: floats
    start: 0
    element: a * b
    combine: left + right
    backward: {{a: grad * b, b: grad * a}}
  recurrence:
    doc: Test.
    kind: scan
    args: [a, b]
    dtypes: floats
    combine: left[0] * right[0], left[1] * right[0] + right[1]
    finish: state[1]
    backward: none
"""


@pytest.fixture(scope="module")
def pack(build_pack):
    return build_pack(SPEC)


@pytest.mark.parametrize("op", ["root_or_zero", "root_where", "root_called", "root_composite"])
def test_the_branch_not_taken_adds_nothing_at_any_order(pack, device, op):
    x = of.asarray([-4.0, 0.0, 4.0], device=device, requires_grad=True)
    y = getattr(pack, op)(x)
    assert of.autograd.grad(y.sum(), x, retain_graph=True)[0].tolist() == [0, 0, 3]
    for expected in (8, 3, 3 / 8, -3 / 64):
        assert y.tolist() == [0, 0, expected]
        (y,) = of.autograd.grad(y.sum(), x, create_graph=True)


@pytest.mark.parametrize("create_graph", [False, True])
def test_auto_on_a_kernel_that_is_not_holomorphic(pack, device, create_graph):
    def loss(z, t):
        value = np.conj(z) * np.exp(1j * t) * abs(z) + z.real**2 * np.log(2) + np.log(0j - t)
        return (np.conj(upstream) * value).real

    z, t, upstream, h = 0.3 - 1.2j, 0.7, 0.4 + 0.9j, 1e-6
    inputs = [of.asarray(v, device=device, requires_grad=True) for v in (z, t)]
    seed = of.asarray(upstream, device=device)
    dz, dt = of.autograd.grad(pack.twist(*inputs), inputs, seed, create_graph=create_graph)
    slopes = [(loss(z + a, t + b) - loss(z - a, t - b)) / (2 * h) for a, b in np.diag([h, h])]
    along_imag = (loss(z + 1j * h, t) - loss(z - 1j * h, t)) / (2 * h)
    assert_allclose([dz.item(), dt.item()], [slopes[0] + 1j * along_imag, slopes[1]], rtol=1e-8)
    assert dt.dtype == of.float64


def test_a_real_argument_shares_the_precision_and_refuses_complex(pack):
    z = of.asarray([1j], dtype=of.complex64)
    assert pack.twist(z, 0.5).dtype == of.complex64
    assert pack.twist(z, of.asarray(0.5)).dtype == of.complex128
    with pytest.raises(TypeError, match="'t' must be real"):
        pack.twist(z, 1j)


@pytest.mark.parametrize("create_graph", [False, True])
def test_masks_and_parameters(pack, device, create_graph):
    x = of.asarray([2.0, 3.0], dtype=of.float32, device=device, requires_grad=True)
    assert_allclose(pack.leaky(x, [True, False]).tolist(), [2, 0.03], rtol=1e-7)
    y = pack.leaky(x, [True, False], slope=4)
    assert of.autograd.grad(y.sum(), x, create_graph=create_graph)[0].tolist() == [1, 4]
    assert str(inspect.signature(pack.leaky)) == "(x, keep, slope=0.01, *, out=None)"
    with pytest.raises(TypeError, match="'keep' must be bool"):
        pack.leaky(x, x)


@pytest.mark.parametrize("create_graph", [False, True])
def test_several_results_and_limits(pack, device, create_graph):
    x = of.asarray(2.5, dtype=of.float32, device=device, requires_grad=True)
    result = pack.split(x)
    assert (result.low.item(), result.high.item()) == (2.5 * 2.0**-23, 1.25)
    assert of.autograd.grad(result.high, x, create_graph=create_graph)[0].item() == 3


@pytest.mark.parametrize("create_graph", [False, True])
def test_a_gradient_that_is_zero(pack, create_graph):
    inputs = [of.ones(shape).requires_grad_() for shape in (2, ())]
    gradients = of.autograd.grad(pack.step(*inputs).sum(), inputs, create_graph=create_graph)
    assert [gradient.tolist() for gradient in gradients] == [[0, 0], 0]


def test_rare_inputs_take_the_slow_path_in_place(pack):
    values = np.linspace(-9, 9, 2000)
    ordinary = pack.wave(values).numpy()
    values[700] = 1e22
    mixed = pack.wave(values).numpy()
    assert mixed[700] == -0.8522008497671888
    assert_array_equal(np.delete(mixed, 700), np.delete(ordinary, 700))
    assert not pack.wave(of.asarray(1.0, requires_grad=True)).requires_grad


def test_names_that_c_or_yaml_would_misread(pack, device):
    ones = [of.ones(3, of.int8, device)] * 8
    assert pack.int(*ones, result_2=2).tolist() == [10] * 3


def test_stubs_have_a_name_for_each_type_of_parameter():
    annotated_otherwise = {"one_of", "key"}
    assert {name for name in PARAMETER_TYPES if not hasattr(types, name.title())} == (
        annotated_otherwise
    )


def test_text_stays_text(pack):
    folder = Path(pack.__file__).parent
    assert pack.int.__doc__.startswith(DOC + "\n")
    stubs = ast.parse((folder / "__init__.pyi").read_bytes()).body
    (stub,) = (node for node in stubs if getattr(node, "name", "") == "int")
    assert ast.get_docstring(stub).startswith(DOC + "\n")
    page = (folder / "reference.md").read_text(encoding="utf-8")
    assert "&#123;&#123; 7 \\* 7 &#125;&#125; \\| &lt;script&gt;é𝄞" in page


@pytest.mark.parametrize("axis", [None, 0, 1, (0, 2)])
def test_a_reduction_with_a_tuple_state(pack, device, axis):
    values = np.random.default_rng(0).normal(1e6, 1, (37, 5, 70))
    x = of.asarray(values, device=device, requires_grad=True)
    y = pack.variance(x, axis, correction=1)
    assert_allclose(y.detach(), values.var(axis, ddof=1), rtol=1e-8)
    y.sum().backward()
    centred = values - values.mean(axis, keepdims=True)
    assert_allclose(x.grad, 2 * centred / (values.size / y.size - 1), atol=1e-8)


def test_a_reduction_reads_its_parameters_and_widens_float16_both_ways(pack, device):
    assert_allclose(
        pack.power_mean(of.asarray([1.0, 0], device=device), p=3).item(), 0.5 ** (1 / 3)
    )
    x = of.full(1024, 100, of.float16, device).requires_grad_()
    assert set(of.autograd.grad(pack.power_mean(x), x)[0].tolist()) == {1 / 1024}


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("n", [-2, 0, 3, 19, 40])
def test_integer_powers_in_a_float_op_are_pythons(pack, device, create_graph, n):
    x = of.asarray(2.0, device=device, requires_grad=True)
    y = pack.decimal_shift(x, n)
    (slope,) = of.autograd.grad(y, x, create_graph=create_graph)
    assert_allclose([y.item(), slope.item()], [2.0 * 10**n, 1.0 * 10**n], rtol=3e-16)


def test_products_of_a_count_do_not_wrap(pack, device):
    got = pack.over_count(of.ones(60_000, device=device)).item()
    assert_allclose(got, 1 / (59_999 * 60_000**2), rtol=5e-16)


def test_a_float_op_counts_in_integers(pack, device):
    ones = of.broadcast_to(of.ones(1, of.float32, device), (2**24 + 1,))
    assert pack.positives(ones).item() == 2**24 + 1


def test_a_composites_results_are_its_own(pack):
    x = of.ones(2)
    first, second = pack.twice(x)
    first += 1
    assert x.tolist() == second.tolist() == [1, 1]


def test_a_reduction_of_broadcast_arguments(pack, device):
    a = of.asarray([[1.0, 2.0], [3.0, 4.0]], device=device, requires_grad=True)
    b = of.asarray([10.0, 100.0], device=device, requires_grad=True)
    y = pack.dot(a, b, axis=-1)
    y.sum().backward()
    assert (y.tolist(), a.grad.tolist(), b.grad.tolist()) == ([210, 430], [[10, 100]] * 2, [4, 6])


def test_a_scan_keeps_the_order_of_its_operands(pack, device):
    digits = [3.0, 1, 4, 1, 5, 9, 2]
    got = pack.recurrence(10.0, of.asarray(digits, device=device))
    assert got.tolist() == [3, 31, 314, 3141, 31415, 314159, 3141592]
