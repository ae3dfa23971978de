"""An op's Python module holds each function and each table row once, for all dtypes."""

import ast
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import opforge

SPEC = """\
format: 1
pack: sharing
ops:
  ping:
    {doc: F, args: x, dtypes: floats, kernel: x * x * x + 0.1, backward: {x: grad * pong(x)}}
  pong:
    {doc: F, args: x, dtypes: floats, kernel: 3 * x * x, backward: {x: grad * ping(x)}}
  count: {doc: F, args: x, dtypes: ints, kernel: 3 * x + 1}
  limit: {doc: F, args: x, dtypes: floats, kernel: x * eps + tiny, backward: auto}
  vast: {doc: F, args: x, dtypes: floats, kernel: 'minimum(x, 1e300)', backward: auto}
  forked:
    {doc: F, args: x, dtypes: floats, kernel: x + 1 if eps < 1e-10 else x * x, backward: auto}
  residue:
    doc: F
    args: x
    dtypes: floats
    kernel: prim.rounded(prim.doubled(x) - 0.1) if prim.rarely(x < 1) else x
    backward: {x: grad}
  builtin: {doc: F, args: x, dtypes: floats, kernel: sigmoid(x) + 1, backward: auto}
  alone: {doc: F, args: x, dtypes: floats, kernel: 2 * x, backward: auto}
"""


@pytest.fixture(scope="module")
def pack(build_pack):
    return build_pack(SPEC)


def module_text(pack, op):
    return (Path(pack.__file__).parent / f"_ops/{op}.py").read_text(encoding="utf-8")


def kernels_in(pack, op):
    nodes = ast.parse(module_text(pack, op)).body
    names = [node.name for node in nodes if isinstance(node, ast.FunctionDef)]
    return [name for name in names if not name.startswith("_formula_")]


def result(op, values, dtype, device):
    found = op(opforge.asarray(np.array(values, dtype), device=device))
    assert found.dtype == dtype
    return found.tolist()


def test_dtypes_share_a_function_and_a_row(pack, device):
    assert kernels_in(pack, "count") == ["_count"]
    assert module_text(pack, "count").count("_op.signature(") == 1
    assert result(pack.count, [100], np.int8, device) == [45]
    assert result(pack.count, [100], np.int64, device) == [301]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_shared_function_has_each_dtypes_constants(pack, device, dtype):
    info = np.finfo(dtype)
    assert kernels_in(pack, "limit") == ["_limit", "_limit_grad_x"]
    assert result(pack.limit, [0, 1], dtype, device) == [info.tiny, info.eps]
    assert result(pack.ping, [0], dtype, device) == [dtype(0.1)]
    assert result(pack.vast, [np.inf], dtype, device) == [1e300 if info.bits == 64 else np.inf]


def test_a_doubled_constant_keeps_its_digits_in_a_shared_slow_path(pack):
    assert kernels_in(pack, "residue") == ["_residue_rare", "_residue"]
    error = np.float32(float(np.float32(0.1)) - 0.1)
    assert result(pack.residue, [0.1, 2], np.float32, "numpy") == [error, 2]
    assert result(pack.residue, [0.1, 2], np.float64, "numpy") == [0, 2]


def test_dtypes_with_other_steps_keep_their_own_functions(pack, device):
    assert {"_forked_f32", "_forked_f64"} <= set(kernels_in(pack, "forked"))
    assert result(pack.forked, [3], np.float32, device) == [9]
    assert result(pack.forked, [3], np.float64, device) == [4]


def test_ops_call_each_others_kernels_and_load_them_only_then(pack):
    assert kernels_in(pack, "ping") == ["_ping", "_ping_grad_x"]
    assert kernels_in(pack, "pong") == ["_pong", "_pong_grad_x"]
    code = """
import sys, opforge, sharing
for device in ("cpu", "numpy"):
    x = opforge.asarray(2.0, device=device, requires_grad=True)
    sharing.ping(x).backward()
    print(x.grad.item(), "sharing._ops.pong" in sys.modules)
print(hasattr(sharing._ops, "missing"))
"""
    folder = Path(pack.__file__).parents[1]
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=folder, text=True)
    assert printed.splitlines() == ["12.0 False", "12.0 True", "False"]


def test_a_pack_keeps_its_own_copy_of_a_built_in_kernel(pack, device):
    assert "_sigmoid" in kernels_in(pack, "builtin")
    assert result(pack.builtin, [0], np.float32, device) == [1.5]


def test_a_new_caller_leaves_the_called_ops_module_alone(run, write, snapshot):
    def modules(spec):
        write(spec)
        assert run("generate", "p.yaml", "-o", "out")[0] == 0
        return snapshot("out/sharing/_ops")

    before = modules(SPEC)
    after = modules(SPEC.replace("kernel: 2 * x,", "kernel: limit(x) * ping(x),"))
    assert [name for name in after if after[name] != before[name]] == ["alone.py"]
