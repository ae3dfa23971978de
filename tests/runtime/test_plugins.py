"""The plug-in interface, with the small device that docs/devices.md shows."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from opforge_codegen.cli import main

PAGE = (Path(__file__).parents[2] / "docs/devices.md").read_text(encoding="utf-8")
SPEC = re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1]
CODE = re.search(r"```py\n(import numpy.*?class Toy.*?)```", PAGE, re.DOTALL)[1]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "toy.yaml").write_text(SPEC)
    assert main(["generate", str(folder / "toy.yaml"), "-o", str(folder / "toy")]) == 0
    (folder / "toy/__init__.py").write_text(CODE)
    (folder / "broken.py").write_text("raise SystemExit('no driver')")
    (folder / "toy-1.dist-info").mkdir()
    (folder / "toy-1.dist-info/METADATA").write_text("Name: toy\nVersion: 1\n")
    points = "[opforge.backends]\ntoy = toy:Toy\nbroken = broken:Any\nmisnamed = toy:Toy\n"
    (folder / "toy-1.dist-info/entry_points.txt").write_text(points)
    return folder


def python(site, *arguments):
    environment = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=site, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr
    return done.stdout


@pytest.mark.harness
def test_it_passes_its_generated_tests(site):
    python(site, "-m", "pytest", "-q", "-x", "--tb=short", "toy/registration")


@pytest.mark.harness
def test_they_fail_a_wrong_kernel(site):
    (site / "spoil.py").write_text(
        "import toy\nlaunch = toy.Toy.launch\n"
        "swapped = lambda k, v: v[1::-1] + v[2:] if 'divide' in k.name else v\n"
        "toy.Toy.launch = lambda self, k, v: launch(self, k, swapped(k, v))"
    )
    with pytest.raises(AssertionError, match="divide: wrong result on toy"):
        python(site, "-m", "pytest", "-q", "-p", "spoil", "-k", "divide", "toy/registration")


def test_plug_ins_load_when_named_and_a_broken_one_harms_no_other(site):
    program = """
        import sys, pytest, opforge as of
        assert {"toy", "broken"} <= set(of.backends.devices())
        assert not {"toy", "broken"} & sys.modules.keys()
        for _ in range(2):
            with pytest.raises(of.backends.DeviceError, match="'broken' .* no driver"):
                of.ones(1, device="broken")
        with pytest.raises(of.backends.DeviceError, match="for 'toy', not .* 'misnamed'"):
            of.ones(1, device="misnamed")
        with pytest.raises(ValueError, match="unknown device 'tyo'.*'toy'"):
            of.ones(1, device="tyo")
        assert (of.ones(1, of.float32, "toy") * 3).tolist() == [3]
        """
    python(site, "-c", textwrap.dedent(program))
    table = python(site, "-m", "opforge_codegen", "support")
    assert "`broken` is left out" in table and " toy |" in table


def test_a_registration_for_other_kernels_is_refused(site):
    program = """
        import pytest, opforge as of, toy
        toy.registration.OPS["add"] = ("float32", "0" * 16, None)
        with pytest.raises(of.backends.DeviceError, match="another version of add"):
            of.ones(1, of.float32, "toy") + 1
        """
    python(site, "-c", textwrap.dedent(program))


def test_every_mistake_in_a_spec_is_reported(tmp_path, capsys):
    spec = """\
        format: 1
        backend: cpu
        dtypes: [bool, complex64, float32]
        ops:
          exq:
          log:
          less: {dtypes: complex64}
          matmul:
          nonzero: {function: a.b}
          floor: {dtype: float32}
        """
    (tmp_path / "b.yaml").write_text(textwrap.dedent(spec))
    assert main(["check", str(tmp_path / "b.yaml")]) == 1
    errors = capsys.readouterr().err
    for expected in (
        "2:10: error: 'cpu' is a built-in",
        "also need int64",
        "did you mean 'exp'",
        "log: it or its derivatives call conj, divide",
        "can compute only in bool, float32",
        "matmul: an op has a 'function' exactly if",
        "nonzero: the op computes in none",
        "did you mean 'dtypes'",
    ):
        assert expected in errors


def test_without_float64_the_default_is_float32(site):
    program = """
        import numpy as np, opforge as of
        defaults = of.__array_namespace_info__().default_dtypes(device="toy")
        made = [of.zeros(1, device="toy"), of.full(1, 0.5, device="toy")]
        made += [of.asarray([[0.5]], device="toy"), of.nn.Linear(1, 1, device="toy").weight]
        with of.backends.cpu_fallback():
            made += [of.linspace(0, 1, 3, device="toy"), of.arange(0.5, device="toy")]
            typed = [of.zeros(1, float, "toy"), of.full(1, np.float64(1), device="toy")]
        typed += [of.asarray(np.ones(1), device="toy"), of.asarray([1.0], float, device="toy")]
        assert {x.dtype for x in made} == {defaults["real floating"]} == {of.float32}
        assert {x.dtype for x in typed} == {of.float64}
        assert of.full(1, 2, device="toy").dtype == defaults["integral"] == of.int64
        """
    python(site, "-c", textwrap.dedent(program))


def test_dlpack_gives_a_copy_to_those_who_ask_for_the_host(site):
    program = """
        import numpy as np, pytest, opforge as of
        x = of.asarray([1, 2], device="toy")[::-1]
        class Foreign:
            __dlpack__ = x.__dlpack__
        assert x.__dlpack_device__() == (12, 0)
        for source in (x, Foreign()):
            for copy in (None, True):
                y = of.from_dlpack(source, device="cpu", copy=copy)
                assert (y.tolist(), y.device) == ([2, 1], "cpu")
            y[0] = 7
            with pytest.raises(BufferError, match="needs a copy"):
                of.from_dlpack(source, device="cpu", copy=False)
            with pytest.raises(BufferError, match="isn't in host memory"):
                of.from_dlpack(source)
        assert x.tolist() == [2, 1] and of.from_dlpack(np.ones(1), device="toy").device == "toy"
        """
    python(site, "-c", textwrap.dedent(program))
