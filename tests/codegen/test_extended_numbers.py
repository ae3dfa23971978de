"""Doubled and widened numbers against mpmath, and the rare branch."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opforge as of

FORMULAS = {
    "arithmetic": "(a * b - 0.1) / (a * a + 2) + -b",
    "exponential": "exp(a) + prim.scaled_exp(b, -3)",
    "growth": "expm1(a * b * 1e-5)",
    "wave": "sin(a * 1000) + 2 * cos(b * b)",
}
KINDS = {"doubled": "prim.doubled({})", "widened": "prim.widened({}, 300)"}
ENTRY = """
  {kind}_{name}:
    <<: *float
    results: [first, second, third, fourth]
    kernel: |
      a, b = {a}, {b}
      in_parts({formula})
"""
SPEC = """
format: 1
pack: extended
x-float: &float {doc: Test., args: [x, y], dtypes: [float32, float64], backward: none}
helpers:
  in_parts(v): |
    p = prim.rounded(v)
    q = prim.rounded(v - p)
    r = prim.rounded(v - p - q)
    p, q, r, prim.rounded(v - p - q - r)
ops:
  widened_sine: {<<: *float, kernel: "sin(prim.widened(x, y))"}
  doubled_sine: {<<: *float, kernel: "sin(prim.doubled(x))"}
  doubled_ratio: {<<: *float, kernel: "expm1(prim.doubled(x)) / y"}
  swapped_if_odd:
    <<: *float
    results: [first, second]
    out: true
    kernel: y if prim.rarely(x % 2 == 1) else x, x if prim.rarely(x % 2 == 1) else y
""" + "".join(
    ENTRY.format(kind=kind, name=name, a=form.format("x"), b=form.format("y"), formula=formula)
    for kind, form in KINDS.items()
    for name, formula in FORMULAS.items()
)


class prim:
    @staticmethod
    def scaled_exp(x, k):
        return mpmath.exp(x) * mpmath.mpf(2) ** k


@pytest.fixture(scope="module")
def pack(build_pack):
    return build_pack(SPEC)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("kind", KINDS)
def test_the_digits_are_there(pack, kind, name, dtype, device):
    x, y = np.random.default_rng(0).uniform(-4, 4, (2, 100)).astype(dtype)
    parts = getattr(pack, f"{kind}_{name}")(*(of.asarray(each, device=device) for each in (x, y)))
    eps = float(np.finfo(dtype).eps)
    with mpmath.workprec(400):
        for a, b, *found in zip(x.tolist(), y.tolist(), *(p.tolist() for p in parts), strict=True):
            names = vars(mpmath) | {"a": mpmath.mpf(a), "b": mpmath.mpf(b), "prim": prim}
            exact = eval(FORMULAS[name], names)
            size = {"arithmetic": 8, "wave": 1000}.get(name, abs(exact))
            allowed = 8 * eps**2 * size if kind == "doubled" else eps**4 * abs(exact)
            assert abs(mpmath.fsum(found) - exact) <= allowed


def test_an_angle_beyond_the_precision_is_nan(pack, device):
    x = of.asarray([1e300, 1e300, 1.0, np.inf], device=device)
    found = pack.widened_sine(x, of.asarray([1100.0, 200, 2400, 200], device=device))
    assert_array_equal(found.numpy(), [float(mpmath.sin(1e300)), np.nan, np.nan, np.nan])
    assert_array_equal(of.isnan(pack.doubled_sine(x, x)).numpy(), [True, True, False, True])


@pytest.mark.parametrize(("dtype", "large"), [("float32", 88.5), ("float64", 709.5)])
def test_doubled_numbers_span_the_range(pack, dtype, large, device):
    small = float(np.finfo(dtype).tiny) / 64
    x, y = (of.asarray(v, dtype, device=device) for v in ([large, small], [3, 2 * small]))
    expected = np.array([float(mpmath.expm1(large) / 3), 0.5], dtype)
    assert_array_equal(pack.doubled_ratio(x, y).numpy(), expected)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("kind: reduction, element: prim.doubled(x), combine: left, backward: none", "state can't"),
        ("kernel: {real: x, float16: 2 * x}, backward: auto", "can't follow the float16 variant"),
    ],
)
def test_refusals(run, write, keys, message):
    write(f"format: 1\npack: p\nops: {{f: {{doc: F, args: x, dtypes: floats, {keys}}}}}")
    assert message in run("check", "p.yaml")[2]


@pytest.mark.parametrize("length", [1, 7, 512, 1301])
def test_a_rare_element_sees_its_inputs_when_they_are_the_outputs(pack, length, device):
    x = np.arange(length, dtype=np.float32)
    first, second = (of.asarray(each, copy=True, device=device) for each in (x, -x))
    pack.swapped_if_odd(first, second, out=(second, first))
    assert_array_equal(second.numpy(), np.where(x % 2, -x, x))
    assert_array_equal(first.numpy(), np.where(x % 2, x, -x))


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("log(prim.doubled(x))", "log takes no doubled float32 numbers"),
        ("prim.sqrt(prim.widened(x, 99))", "prim.sqrt takes real, not widened"),
        ("prim.doubled(x) + prim.widened(x, 99)", "don't mix with doubled float32"),
        ("real(prim.doubled(x) * 1j)", "don't mix with complex"),
        ("prim.scaled_exp(x, 1)", "takes doubled or widened, not float32"),
        ("1 if prim.rarely(x) else 0", "prim.rarely takes bool"),
        ("prim.doubled(x) if prim.rarely(x > 0) else x", "use prim.rounded() first"),
    ],
)
def test_mistakes(run, write, spec, kernel, message):
    write(spec.replace("complex: true", "").replace("2 * x", f"'{kernel}'"))
    status, _, errors = run("check", "p.yaml")
    assert status == 1 and message in errors
