"""opforge as users get it: from a wheel, in a new environment, away from the checkout."""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.peers


def test_a_wheel_builds_packs_and_projects(tmp_path):
    def run(*command, folder=tmp_path):
        # pip would compile all of NumPy to bytecode, for each environment that it builds in.
        environment = os.environ | {"PYTHONPATH": "build", "PIP_COMPILE": "false"}
        # With other versions of its libraries, the harness would delete what other tests are using.
        environment.pop("OPFORGE_TEST_CACHE", None)
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    python, opforge = tmp_path / "env/bin/python", tmp_path / "env/bin/opforge"
    run(sys.executable, "-m", "venv", "env")
    # Compiled as the checkout is, and as deep within it, so that ccache can help if it is there.
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as build:
        werror = os.environ.get("OPFORGE_WERROR", "false")
        settings = f"build-dir={build}", f"setup-args=-Dwerror={werror}"
        options = [f"--config-settings={each}" for each in settings]  # Debian 12's pip has no -C
        run(python, "-m", "pip", "wheel", "--no-deps", *options, ROOT)
    (wheel,) = tmp_path.glob("opforge-*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    packages = {name.split("/")[0] for name in names if ".dist-info" not in name}
    assert packages == {
        "opforge",
        *(f"opforge_{part}" for part in ("codegen", "core", "ops", "testing")),
    }
    assert not [name for name in names if "__pycache__" in name]
    run(python, "-m", "pip", "install", f"{wheel}[test]")

    shutil.copy(ROOT / "examples/example-pack.yaml", tmp_path)
    run(opforge, "build", "example-pack.yaml", "-o", "build")
    call = (
        "import shrink; print(shrink.soft_threshold(3.0, 1).item(), shrink.numpy.log1p_ratio(0, 1))"
    )
    assert run(python, "-c", call) == "2.0 0.0\n"

    run(opforge, "init", "my_ops")
    run(opforge, "test", "ops.yaml", folder=tmp_path / "my_ops")
    run(python, "-m", "pip", "wheel", ".", folder=tmp_path / "my_ops")
    run(python, "-m", "pip", "install", ".", folder=tmp_path / "my_ops")
    call = "import my_ops; print(my_ops.softsign(3).item())"
    assert run(python, "-c", call, folder=tmp_path / "env") == "0.75\n"
