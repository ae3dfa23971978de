import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.peers


def run(name, *arguments):
    command = [sys.executable, Path(__file__).parents[2] / "examples" / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_digits():
    output = run("digits.py")
    assert float(re.search(r"accuracy: (.*)%", output)[1]) >= 95
    assert "resumed bit for bit: True" in output


def test_phase_retrieval(tmp_path):
    output = run("phase_retrieval.py", tmp_path / "picture.png")
    assert float(re.search(r"relative error: (.*)", output)[1]) < 1e-2
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")
