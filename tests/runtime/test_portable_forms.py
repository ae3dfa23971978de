"""A plug-in runs an external op by its `portable` form: convolution, and a pack's own."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from opforge_codegen.cli import main

PAGE = (Path(__file__).parents[2] / "docs/devices.md").read_text(encoding="utf-8")
TOY = re.search(r"```py\n(import numpy.*?class Toy.*?)```", PAGE, re.DOTALL)[1]
FUNCTIONS = """
import opforge

def _function(op):
    def run(*views, out, **settings):
        *given, result = (
            np.ndarray(v.shape, v.dtype, v.buffer, v.offset, v.strides) for v in views + out
        )
        names = {opforge.scatter_add: ("x", "indices", "values")}.get(op, ())
        result[...] = op(*given[len(names):], **dict(zip(names, given)), **settings)
    return run

matmul, take, take_along_axis, scatter_add = map(
    _function, (opforge.matmul, opforge.take, opforge.take_along_axis, opforge.scatter_add)
)
"""
DEVICE = """
format: 1
backend: toy
dtypes: [bool, int64, float16, float32]
packs: true
ops: {add: , multiply: , conj: , real: , where: , astype: , full: , zeros: , ones: , sum: ,
      reshape: , broadcast_to: , convolution: , matmul: {function: toy.matmul},
      take: {function: toy.take}, take_along_axis: {function: toy.take_along_axis},
      scatter_add: {function: toy.scatter_add}}
"""
HEAD = """
format: 1
pack: outside
x-op: &op {doc: T, kind: external, args: [x], dtypes: floats, function: numpy.copy, shape: x.shape,
           backward: {x: grad}}
ops:
"""
PACK = """
  copied: {<<: *op, portable: x}
  shortened: {<<: *op, portable: 'x[1:]'}
  host_only: {<<: *op}
"""
PROGRAM = """
import numpy as np, pytest, opforge as of, outside

def orders(function, x, weight, settings, dtype, device):
    random = np.random.default_rng(0)
    drawn = lambda shape: of.asarray(random.integers(-2, 3, shape).astype(dtype), device=device)
    inputs = [drawn(shape).requires_grad_() for shape in (x, weight, weight[0])]
    y = function(*inputs, **settings)
    first = of.autograd.grad(y, inputs, drawn(y.shape), create_graph=True)
    second = of.autograd.grad(first[:2], inputs[:2], [drawn(x), drawn(weight)])
    assert {(each.device, each.dtype) for each in (y, *first, *second)} == {(device, dtype)}
    return [each.tolist() for each in (y, *first, *second)]

for function in (of.convolution, of.transposed_convolution):
    for case in [
        ((2, 4, 6, 5), (4, 2, 3, 2), {"stride": (2, 1), "padding": 1, "groups": 2}, of.float32),
        ((3, 9), (3, 3, 2), {"dilation": 2, "padding": ((-1, 2),)}, of.float16),
    ]:
        assert orders(function, *case, "toy") == orders(function, *case, "cpu")

# float16 can't hold the sum without its bias.
x, weight = of.ones((1, 2049), of.float16, "toy"), of.ones((1, 1, 2049), of.float16, "toy")
assert of.convolution(x, weight, of.full(1, -2048, of.float16, "toy")).item() == 1

x = of.ones(3, device="toy")
assert of.nn.functional.linear(x, x[None], x[:1]).tolist() == [4]
outside.copied(x)[0] = 2
assert x.tolist() == outside.copied(x).tolist() == [1, 1, 1]
with pytest.raises(RuntimeError, match=r"gave shape \\(2,\\)"):
    outside.shortened(x)
with pytest.raises(of.backends.UnsupportedError, match="host_only: not supported"):
    outside.host_only(x)
"""


def test_a_device_with_a_matrix_product_and_indexing(tmp_path):
    (tmp_path / "toy.yaml").write_text(DEVICE)
    assert main(["generate", str(tmp_path / "toy.yaml"), "-o", str(tmp_path / "toy")]) == 0
    (tmp_path / "toy/__init__.py").write_text(TOY + FUNCTIONS)
    (tmp_path / "toy-1.dist-info").mkdir()
    (tmp_path / "toy-1.dist-info/METADATA").write_text("Name: toy\nVersion: 1\n")
    (tmp_path / "toy-1.dist-info/entry_points.txt").write_text("[opforge.backends]\ntoy = toy:Toy")
    (tmp_path / "outside.yaml").write_text(HEAD + PACK)
    assert main(["build", str(tmp_path / "outside.yaml"), "-o", str(tmp_path), "--no-c"]) == 0
    entries = json.loads((tmp_path / "outside/manifest.json").read_text())["ops"]
    assert {name for name in entries if entries[name].get("portable")} == {"copied", "shortened"}
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("portable: f(x)", "call each other without end: f -> f"),
        ("portable: x.ndim", "'portable' must give a tensor"),
        ("portable: x, params: {device: device = None}", "with no length or device parameter"),
    ],
)
def test_a_form_that_cannot_run_is_refused(tmp_path, capsys, keys, message):
    (tmp_path / "p.yaml").write_text(f"{HEAD}  f: {{<<: *op, {keys}}}")
    assert main(["check", str(tmp_path / "p.yaml")]) == 1
    assert message in capsys.readouterr().err
