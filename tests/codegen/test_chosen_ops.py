"""With `--op`, `opforge test` and `opforge bench` compile only what those ops need."""

import re
import subprocess
import sys

import numpy as np
import pytest

from opforge_codegen.build import scratch
from opforge_codegen.passes.planning import analyse

SPEC = """
format: 1
pack: p
helpers:
  costly(x): exp(-x * x) + log1p(x * x) * atan(x)
x-usual: &usual {doc: A case., args: [x], dtypes: float64, backward: none}
ops:
  small: {<<: *usual, kernel: 2 * x}
  large: {<<: *usual, kernel: costly(x) if x > 0 else costly(x + 1) + sinh(x)}
  inlining: {<<: *usual, kernel: small(x) + 1}
  linking: {<<: *usual, kernel: large(x) + 1}
  slope: {<<: *usual, kernel: 3 * x * x}
  cube: {<<: *usual, kernel: x * x * x, backward: {x: grad * slope(x)}}
  whole: {doc: A case., kind: composite, args: [x], dtypes: float64, kernel: cube(x) + linking(x)}
"""
WITH_LOOPS = {"small", "large", "inlining", "linking", "slope", "cube"}


@pytest.fixture
def path(write, tmp_path):
    write(SPEC)
    return tmp_path / "p.yaml"


@pytest.mark.parametrize(
    ("ops", "needed"),
    [
        ([], WITH_LOOPS),
        (["inlining"], {"inlining"}),
        (["linking"], {"linking", "large"}),
        (["cube", "small"], {"cube", "slope", "small"}),
        (["whole"], {"cube", "slope", "linking", "large"}),
    ],
)
def test_an_op_needs_what_it_and_its_gradients_call(path, ops, needed):
    assert set(scratch.unneeded(analyse(path), ops)) == WITH_LOOPS - needed


def test_the_others_are_not_compiled_but_still_work(path, monkeypatch, capsys):
    monkeypatch.delenv("OPFORGE_TEST_CACHE", raising=False)
    left_out = scratch.unneeded(analyse(path), ["linking"])
    with scratch.built(path, left_out=left_out) as (_, environment):
        command = [sys.executable, "-c", "import p; print(p.linking(1.).item(), p.cube(2.).item())"]
        values = map(float, subprocess.check_output(command, env=environment).split())
    assert list(values) == pytest.approx([np.exp(-1) + np.log(2) * np.pi / 4 + 1, 8])
    counts, files = zip(
        *re.findall(r"\[(.*)\] compiled (\w+)", capsys.readouterr().err), strict=True
    )
    assert counts == ("1/4", "2/4", "3/4", "4/4")
    assert set(files) == {"linking", "large", "uncompiled", "_kernels"}
