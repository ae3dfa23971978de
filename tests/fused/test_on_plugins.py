"""On a plug-in, an op with a signature runs op by op, and a composite brings what it calls."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from opforge_codegen.cli import main

pytestmark = pytest.mark.fused

PAGE = (Path(__file__).parents[2] / "docs/devices.md").read_text(encoding="utf-8")
TOY = re.search(r"```py\n(import numpy.*?class Toy.*?)```", PAGE, re.DOTALL)[1]
# As it was written for 0.1.0, where roll was external. It has no float64.
DEVICE = """
format: 1
backend: toy
dtypes: [bool, int64, float32]
ops: {add: , subtract: , multiply: , divide: , negative: , conj: , real: , where: , astype: ,
      full: , zeros: , ones: , sum: , reshape: , broadcast_to: , softmax: , log_softmax: , arange: ,
      linspace: , eye: , roll: {function: toy.roll}, mean: , rsqrt: , equal: }
"""
PACK = """
format: 1
pack: rows
ops:
  picked: {doc: T, signature: '(n),()->()', args: [x, i: int], dtypes: floats, backward: auto,
           kernel: 'sum(x * x) / n - x[i]'}
  running: {doc: T, signature: (n)->(n), args: [x], dtypes: floats, backward: auto,
            kernel: cumulative_sum(x)}
"""
PROGRAM = """
import numpy as np, pytest, opforge as of, rows
from opforge import nn
from opforge.autograd import grad

def orders(function, device):
    x = of.asarray(np.sin(np.arange(6)).reshape(2, 3), of.float32, device=device)
    y = function(x.requires_grad_(), of.asarray([2, 0], device=device))
    (plain,) = grad((y * y * x[0, 1]).sum(), x, retain_graph=True)
    (first,) = grad((y * y * x[0, 1]).sum(), x, create_graph=True)
    found = y, plain, first, grad((first * first).sum(), x)[0]
    assert {(each.device, each.dtype) for each in found} == {(device, of.float32)}
    return [each.tolist() for each in found]

for function in (
    rows.picked,
    lambda x, i: of.softmax(x, 0),
    lambda x, i: of.log_softmax(x, (0, 1)),
    lambda x, i: of.roll(x, (1, 2), (0, 1)),
    lambda x, i: of.concat([x, x[:1]], None),
    lambda x, i: nn.functional.layer_norm(x, [3]),
    lambda x, i: nn.functional.layer_norm(x, [3], x[0], x[1]),
    lambda x, i: nn.cross_entropy(x, i),
    lambda x, i: nn.cross_entropy(x, i, x[1] + 2, ignore_index=0),
):
    for found, expected in zip(orders(function, "toy"), orders(function, "cpu")):
        np.testing.assert_allclose(found, expected, 1e-4, 1e-4)

for make, arguments in [(of.arange, (0.1, 2, 0.3)), (of.linspace, (0, 1, 7)), (of.eye, (2, 3, 1))]:
    made = make(*arguments, device="toy")
    assert (made.device, made.tolist()) == ("toy", make(*arguments, dtype=of.float32).tolist())

norm = nn.BatchNorm1d(1, momentum=0.25, device="toy")
norm(of.asarray([[1.0], [3.0]], device="toy"))
assert (norm.running_mean.tolist(), norm.running_var.tolist()) == ([0.5], [1.25])

x = of.ones(3, device="toy")
with pytest.raises(IndexError):
    rows.picked(x, 3)
with pytest.raises(of.backends.UnsupportedError, match="cumulative_sum: not supported"):
    rows.running(x)
with of.backends.cpu_fallback():
    assert rows.running(x).tolist() == [1, 2, 3]
"""


def test_a_device_without_float64_or_gathers(tmp_path, capsys):
    (tmp_path / "toy.yaml").write_text(DEVICE)
    assert main(["generate", str(tmp_path / "toy.yaml"), "-o", str(tmp_path / "toy")]) == 0
    assert "roll: it is a composite, so its function is unused" in capsys.readouterr().err
    (tmp_path / "toy/__init__.py").write_text(TOY)
    (tmp_path / "toy-1.dist-info").mkdir()
    (tmp_path / "toy-1.dist-info/METADATA").write_text("Name: toy\nVersion: 1\n")
    (tmp_path / "toy-1.dist-info/entry_points.txt").write_text("[opforge.backends]\ntoy = toy:Toy")
    (tmp_path / "rows.yaml").write_text(PACK)
    assert main(["build", str(tmp_path / "rows.yaml"), "-o", str(tmp_path), "--no-c"]) == 0
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
