"""The generated tests follow loops: they pass the right ops of loops.yaml, and fail the wrong."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

pytestmark = pytest.mark.harness

SPEC = Path(__file__).with_name("loops.yaml")
FAULTS = {
    "wrong_count": "wrong result",
    "wrong_equation": "wrong residual",
    "wrong_gradient": "wrong gradient",
    "wrong_early_exit": "wrong result",
}


@pytest.fixture(scope="module")
def reports():
    command = [sys.executable, "-m", "opforge_codegen", "test", str(SPEC)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return dict(re.findall(r"^(\w+): ((?:passed|FAILED) .*\n(?: .*\n)*)", done.stdout, re.M))


@pytest.mark.parametrize("op", yaml.safe_load(SPEC.read_text(encoding="utf-8"))["ops"])
def test_verdict(reports, op):
    assert reports[op].startswith("FAILED" if op in FAULTS else "passed"), reports[op]
    assert FAULTS.get(op, "") in reports[op]
