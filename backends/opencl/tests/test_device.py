"""The opencl device as a user meets it. A missing OpenCL device fails these, and skips none."""

import copy
import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import opforge as of
from opforge import nn, optim
from opforge.backends import UnsupportedError, cpu_fallback
from opforge_codegen.build.compiler import build
from opforge_opencl import registration
from opforge_testing.checks.tables import check_table

MANIFEST = Path(registration.__path__[0], "manifest.json")


def on_device(values, dtype=of.float32, **options):
    return of.asarray(values, dtype, device="opencl", **options)


def table(*arguments, **environment):
    command = [sys.executable, "-m", "opforge_codegen", "support", "--format", "json", *arguments]
    return json.loads(subprocess.check_output(command, env=os.environ | environment))


def test_the_table_is_right_in_both_directions(left_out):
    installed = table("--device", "opencl")
    assert installed == table("--device", "opencl", "--backend", MANIFEST)
    check_table(installed, "opencl", left_out)


def test_a_pack_is_tabulated_and_checked(tmp_path):
    entry = "{doc: T, args: x, dtypes: [float16, float32], kernel: x * x, backward: auto}"
    (spec := tmp_path / "p.yaml").write_text(f"format: 1\npack: checked\nops: {{f: {entry}}}")
    assert table(spec, "--device", "opencl")["ops"]["f"]["opencl"]["dtypes"] == ["float32"]
    command = [sys.executable, "-m", "opforge_codegen", "test", spec, "--no-c", "--check", "device"]

    def tested(device, **variables):
        environment = os.environ | variables
        done = subprocess.run([*command, "--device", device], env=environment, capture_output=True)
        return done.returncode, (done.stdout + done.stderr).decode()

    assert tested("opencl")[0] == 0
    (tmp_path / "spoil.py").write_text(
        "from opforge_opencl import OpenCLBackend as B\ncompile = B.compile\n"
        "B.compile = lambda b, h, s, *r: compile(b, h, s.replace('x * x', 'x + x'), *r)"
    )
    status, text = tested("opencl", PYTHONPATH=str(tmp_path), PYTEST_PLUGINS="spoil")
    assert status == 1 and "device-float32-opencl" in text
    status, text = tested("openvl")
    assert status == 1 and "unknown device 'openvl'" in text


def test_a_model_with_hooks_trains_to_the_same_losses():
    def train(device):
        of.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 3))
        model.to(device, of.float32)
        log, random = [], np.random.default_rng(0)
        model[0].register_forward_hook(lambda module, args, output: output * 0.5)
        model[2].register_full_backward_hook(
            lambda module, grads, _: (of.clip(grads[0], -0.01, 0.01),)
        )
        model[3].register_full_backward_pre_hook(
            lambda _, grads: log.append(abs(grads[0]).max().item())
        )
        x = of.asarray(random.normal(size=(32, 4)), of.float32, device=device)
        classes, adam = x[:, :3].argmax(1), optim.Adam(model.parameters(), 0.02)
        for _ in range(30):
            adam.zero_grad()
            loss = nn.cross_entropy(model(x), classes)
            loss.backward()
            adam.step()
            log.append(loss.item())
        assert all(p.device == p.grad.device == device for p in model.parameters())
        return log

    expected = train("cpu")
    np.testing.assert_allclose(train("opencl"), expected, rtol=1e-4)
    assert expected[-1] < expected[1] / 4


def test_errors_say_what_to_do():
    x = on_device([2, 1])
    with pytest.raises(UnsupportedError, match=r"sort: .*'opencl'.*supported on 'cpu'.*fallback"):
        of.sort(x)
    with pytest.raises(
        UnsupportedError, match=r"add: not supported in int8 .* only in bool, int32"
    ):
        on_device([1], of.int8) + x
    with pytest.raises(UnsupportedError, match="indexing with integer or bool tensors"):
        x[x > 1] = 0
    with pytest.raises(ValueError, match="devices 'opencl' and 'cpu'"):
        x + of.ones(2)
    with pytest.raises(TypeError, match="to_device"):
        np.asarray(x)
    with pytest.raises(ValueError, match="needs a copy"):
        on_device(np.float32([1]), copy=False)
    assert x.tolist() == [2, 1]


def test_the_fallback_keeps_devices_gradients_views_and_out():
    x, out = on_device([3, 1, 2], requires_grad=True), on_device([0] * 6)
    with cpu_fallback():
        assert of.concat([of.sort(x), x[[0, 0, 1]]], out=out) is out
        out[out > 2] = x[2]
        halves = on_device([1, 2], of.float16)
        halves[::-1][0] += 1
    (out * on_device(range(6))).sum().backward()
    assert (out.tolist(), x.grad.tolist()) == ([1, 2, 2, 2, 2, 1], [0, 5, 10])
    assert (halves.tolist(), halves.device, x.grad.device) == ([1, 3], "opencl", "opencl")


def test_the_fallback_converts_for_an_op_with_a_signature():
    def outcome(device):
        x = of.asarray([[1, 2, 4]], of.float16, device=device, requires_grad=True)
        with cpu_fallback():
            y = of.softmax(x)
            y.backward(y.detach())
        return y.dtype, y.tolist(), x.grad.tolist()

    assert outcome("opencl") == outcome("cpu")


def test_overlap_casts_and_copies():
    v = on_device(range(8))
    of.add(v[0:6:2], 10, out=v[2:8:2])
    assert v[2::2].tolist() == [10, 12, 14]
    a = on_device([[1, 2], [3, 4]])
    assert of.matmul(a, a, out=a).tolist() == [[7, 10], [15, 22]]
    edges = np.array([np.nan, np.inf, -1.5, 2.0**31, 1.5 * 2.0**63, -(2.0**64)])
    for dtype in (of.bool, of.int32, of.int64):
        assert on_device(edges).astype(dtype).tolist() == of.astype(edges, dtype).tolist()
    for duplicate in (copy.deepcopy(a.mT), pickle.loads(pickle.dumps(a.mT, 5))):
        duplicate += 1
        assert (duplicate.device, duplicate[0, 1].item(), a[1, 0].item()) == ("opencl", 16, 15)


def test_dlpack_names_the_device_and_copies_to_the_host():
    x = on_device([1, 2])
    assert x.__dlpack_device__() == (4, 0)
    assert of.from_dlpack(x, device="cpu").numpy().tolist() == [1, 2]


def test_long_sums_and_threads():
    x = of.full((2**20, 2), 0.1, of.float32, "opencl")
    np.testing.assert_allclose(x.sum(0).tolist(), 104857.6, rtol=3e-7)
    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda i: (on_device(range(100)) * i).sum().item(), range(40))
    assert list(sums) == [4950 * i for i in range(40)]


def test_a_device_without_double_precision(tmp_path):
    kernel = '\'astype(astype(x, "float64") / 3, "float32")\''
    entry = f"{{doc: T, args: [x], dtypes: [float32], kernel: {kernel}, backward: none}}"
    (tmp_path / "p.yaml").write_text(f"format: 1\npack: within\nops: {{third: {entry}}}")
    build(tmp_path / "p.yaml", tmp_path, no_c=True)
    program = """if True:
        import opforge as of, within
        assert of.supported_dtypes(within.third, "opencl") == ()
        x = of.asarray([1j, 2, 2], of.complex64, device="opencl", requires_grad=True)
        (abs(of.sin(x)).max() + of.log1p(x).real.mean()).backward()
        assert of.supported_dtypes("log", "opencl") == (of.float32, of.complex64)
        assert of.isfinite(x.grad).all() and x.to_device("cpu").astype(complex).shape == (3,)
        defaults = of.__array_namespace_info__().default_dtypes(device="opencl")
        assert of.zeros(1, device="opencl").dtype == defaults["real floating"] == of.float32
        assert of.full(1, 1j, device="opencl").dtype == defaults["complex floating"] == of.complex64
        """
    environment = {"OPFORGE_OPENCL_NO_DOUBLE": "1", "PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], env=os.environ | environment, check=True)
    assert table(**environment)["ops"]["log"]["opencl"]["dtypes"] == ["float32", "complex64"]
