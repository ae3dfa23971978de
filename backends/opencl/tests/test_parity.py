"""Every op, dtype and runtime API on the opencl device, against `cpu`.

Of the special functions it takes a sample, unless OPFORGE_TEST_ALL=1.
"""

import os
import re
from pathlib import Path

import pytest

from opforge.backends.testing import checks

SPECS = (Path(__file__).parents[3] / "ops/special").glob("*.yaml")  # private ops have no namespace
SPECIAL = {name for spec in SPECS for name in re.findall(r"(?m)^  (\w+):", spec.read_text("utf-8"))}
LEFT_OUT = set() if os.environ.get("OPFORGE_TEST_ALL") else SPECIAL - {"gammaln", "digamma"}


@pytest.mark.parametrize("check", [each for each in checks("opencl") if each.id not in LEFT_OUT])
def test_opencl(check):
    check()
