import os
from functools import cache
from pathlib import Path

import pytest
import yaml

OPS = Path(__file__).parents[3] / "ops"
LAYERS = "activations distances losses normalisation pooling random resampling".split()
SAMPLE = {"gammaln", "digamma", "_channel_norm", "_window_peaks", "_normal"}


def entries(specs):
    documents = (yaml.safe_load(spec.read_text("utf-8")) for spec in specs)
    return {name for document in documents for name in document.get("ops", ())}


@pytest.fixture(scope="session")
def device():
    return "opencl"


@cache
def left_out_ops():
    """Compiling takes most of the time. So the tests take a sample of the special functions, and
    of the private ops that public ones and the layers call, unless OPFORGE_TEST_ALL=1."""
    if os.environ.get("OPFORGE_TEST_ALL"):
        return set()
    private = {name for name in entries(OPS / f"{each}.yaml" for each in LAYERS) if name[0] == "_"}
    return (entries(OPS.glob("special/*.yaml")) | private) - SAMPLE


@pytest.fixture(scope="session")
def left_out():
    return left_out_ops()


def pytest_generate_tests(metafunc):
    if "parity_check" in metafunc.fixturenames:
        from opforge.backends.testing import checks

        omitted = left_out_ops()
        metafunc.parametrize("parity_check", [c for c in checks("opencl") if c.id not in omitted])
