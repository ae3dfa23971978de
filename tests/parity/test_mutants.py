"""A few dozen of the mutants of `make mutate`, in entries that are quick to test."""

import importlib.util
import itertools
import sys
from pathlib import Path

import pytest

TOOL = Path(__file__).resolve().parents[2] / "tools" / "mutate.py"
module_spec = importlib.util.spec_from_file_location("mutate", TOOL)
mutate = sys.modules["mutate"] = importlib.util.module_from_spec(module_spec)
module_spec.loader.exec_module(mutate)

# Fixed by name, so that a new entry changes nothing here.
OPS = """add divide reciprocal log1p sqrt tan atan2 relu maximum xlogy sum max logsumexp
    cumulative_sum inv outer soft_threshold log1p_ratio""".split()
MUTANTS = list(itertools.islice(mutate.drawn(0, OPS), 2 * len(OPS)))
FUSED = ["rms_norm", "quaternion_product", "lookup", "fake_quantize"]
MUTANTS += itertools.islice(mutate.drawn(0, FUSED), len(FUSED))


@pytest.mark.harness
@pytest.mark.parametrize("number", range(len(MUTANTS)), ids=lambda number: str(MUTANTS[number]))
def test_the_generated_tests_kill(number):
    assert mutate.killer(MUTANTS[number], f"mutant{number}")
