import os
import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def command(tmp_path_factory):
    """Runs `opforge`. `startup` is code that each of its processes runs first."""

    def run(*arguments, startup="", **environment):
        folder = tmp_path_factory.mktemp("startup")
        (folder / "sitecustomize.py").write_text(startup)
        environment = os.environ | {"PYTHONPATH": str(folder)} | environment
        del environment["OPFORGE_TEST_FACES"]
        words = [sys.executable, "-m", "opforge_codegen", *map(str, arguments)]
        done = subprocess.run(words, capture_output=True, text=True, env=environment, check=False)
        assert "Traceback" not in done.stdout + done.stderr, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def without_frameworks():
    """As `startup`, it makes them look as if they weren't installed."""
    return "import sys; sys.modules.update(torch=None, jax=None)"
