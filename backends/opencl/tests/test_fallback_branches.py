"""A branch not taken adds nothing to a gradient, also where part of it falls back to cpu."""

import importlib

import pytest
from numpy.testing import assert_array_equal

import opforge as of
from opforge.backends import cpu_fallback
from opforge_codegen.build.compiler import build

SPEC = """
format: 1
pack: falling_back
ops:
  largest_log:
    doc: Test.
    kind: composite
    args: [x]
    dtypes: [float32]
    kernel: sort(log(x), -1)[:, -1] if min(x, -1) > 0 else sum(x, -1)
"""


@pytest.mark.filterwarnings("ignore")  # each fallback is announced
def test_a_row_not_taken_has_the_other_branchs_gradient(tmp_path, monkeypatch):
    (tmp_path / "pack.yaml").write_text(SPEC)
    package = build(tmp_path / "pack.yaml", tmp_path, no_c=True)
    monkeypatch.syspath_prepend(tmp_path)
    x = of.asarray([[0, 0], [4, 2]], of.float32, device="opencl", requires_grad=True)
    with cpu_fallback():
        importlib.import_module(package.name).largest_log(x).sum().backward()
    assert_array_equal(x.grad.to_device("cpu"), [[1, 1], [0.25, 0]])
