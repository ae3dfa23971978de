from pathlib import Path

import pytest

import opforge_ops

# The shapes of op that the example pack lacks.
ASSORTED = """
format: 1
pack: assorted

ops:
  mix:
    doc: Two results from one loop.
    args: [x, y]
    results: [product, growth]
    dtypes: [floats]
    complex: true
    kernel: (x * y, exp(x))
    backward: auto

  leaky:
    doc: x where it is positive, else slope * x.
    args: [x]
    params: [slope: float = 0.25]
    dtypes: [floats]
    kernel: x if x > 0 else slope * x
    backward: auto

  offset:
    doc: A parameter that comes before the tensor.
    args: [x]
    params: [by: float]
    order: [by, x]
    dtypes: [float32, float64]
    kernel: x - by
    backward: auto

  keep:
    doc: x squared where the mask is set.
    args: [mask: bool, x]
    dtypes: [float32, float64]
    kernel: x * x if mask else 0
    backward: auto

  above:
    doc: The threshold's gradient is zero everywhere.
    args: [x, threshold]
    dtypes: [float64]
    kernel: x * x if x > threshold else 0
    backward: auto

  total:
    doc: Not elementwise.
    kind: composite
    args: [x]
    dtypes: [float64]
    kernel: sum(x)
"""


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    torch.compiler.reset()
    return torch


@pytest.fixture
def builtins(torch):
    return opforge_ops.torch


@pytest.fixture(scope="session")
def assorted(build_pack):
    return build_pack(ASSORTED)


@pytest.fixture(scope="session")
def fused_face(build_pack):
    spec = Path(__file__).parents[2] / "examples" / "example-fused.yaml"
    return build_pack(spec.read_text(encoding="utf-8")).torch
