from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"

# The kinds and shapes of op that the examples lack.
KINDS = """
format: 1
pack: jax_kinds
x-floats: &floats {doc: Test., dtypes: [float32, float64], backward: auto}
ops:
  root_and_cube:
    <<: *floats
    args: [x]
    results: [root, cube]
    kernel: sqrt(x), x * x * x
  leaky:
    <<: *floats
    args: [x]
    params: {slope: float = 0.25}
    requires: 0 <= slope < 1
    aliases: {names: [rectify]}
    inplace: true
    kernel: x * x if x > 0 else slope * x
  power_sum:
    <<: *floats
    kind: reduction
    args: [x, weight]
    params: {power: float = 2}
    start: 0
    element: weight * x ** power
    combine: left + right
    finish: sqrt(state)
  spread:
    doc: Test.
    namespace: stats
    kind: composite
    args: [x]
    params: {axis: axis = -1, scale: float = 1}
    dtypes: [float32, float64]
    kernel: scale * (max(x, axis=axis) - mean(x * x, axis=axis))
  affine:
    <<: *floats
    signature: (n),(n)->(n)
    args: [x, scale: optional]
    params: {cap: float = None}
    kernel: |
      y = sin(x) if scale is None else sin(x) / scale
      y if cap is None else cap * tanh(y)
  powers:
    <<: *floats
    signature: ()->(k)
    args: [x]
    params: {k: int}
    kernel: exp(x * arange(k))
  pick:
    <<: *floats
    signature: (n),()->(),()
    args: [x, i: int]
    results: [value, best: int64]
    kernel: x[i], argmax(x)
  halve:
    <<: *floats
    args: [x]
    dtypes: [float64]
    kernel: x / 2
"""


@pytest.fixture(scope="session")
def jax():
    import jax
    import jax.test_util

    return jax


@pytest.fixture(scope="session")
def jnp(jax):
    return jax.numpy


@pytest.fixture
def x64(jax):
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session")
def ops():
    import opforge_ops.jax

    return opforge_ops.jax


@pytest.fixture(scope="session")
def fused(build_pack):
    return build_pack((EXAMPLES / "example-fused.yaml").read_text(encoding="utf-8"))


@pytest.fixture(scope="session")
def kinds(build_pack):
    return build_pack(KINDS)
