"""The float32 and complex64 variants of an elementwise kernel."""

import numpy as np
import pytest

import opforge as of

SPEC = """
format: 1
pack: dtype_variants
x-op: &op {doc: Test., args: [x], dtypes: floats, complex: true, backward: none}
ops:
  gap:
    <<: *op
    kernel:
      default: (x + eps) - x
      float32: gap(astype(x, "float64")) * 2 ** 52
      complex64: gap(astype(x, "complex128")) * 2 ** 53
  caller: {<<: *op, kernel: 3 * gap(x)}
"""


@pytest.fixture(scope="module")
def pack(build_pack):
    return build_pack(SPEC, no_c=True)


@pytest.mark.parametrize(
    ("dtype", "gap"), [("float16", 1), ("float32", 1), ("complex64", 2), ("float64", 2.0**-52)]
)
def test_every_caller_gets_the_variant_of_its_dtype(pack, dtype, gap):
    x = of.asarray(np.ones(1, dtype))
    assert (pack.gap(x).item(), pack.caller(x).item()) == (gap, 3 * gap)
    assert pack.gap(x).dtype == x.dtype


@pytest.mark.parametrize(
    ("variants", "backward", "message"),
    [
        ("real: x, float32: 2 * x", "auto", "'auto' can't follow the float32 variant"),
        ("default: x, complex64: 2 * x", "auto", "'auto' can't follow the complex64 variant"),
        ("real: x, float32: f(x)", "none", "without end: f -> f"),
        ("real: f(x), float32: 'f(astype(x, \"float64\"))'", "none", "without end: f -> f -> f"),
    ],
)
def test_mistakes(run, write, variants, backward, message):
    entry = f"doc: Test., args: [x], dtypes: floats, kernel: {{{variants}}}, backward: {backward}"
    write(f"format: 1\npack: mistaken\nops:\n  f: {{{entry}}}\n")
    assert message in run("check", "p.yaml")[2]
