"""The generated tests pass reductions and scans whose gradients are `auto`."""

from pathlib import Path

import pytest

from opforge_codegen.build.testing import run_tests


@pytest.mark.harness
def test_every_way_of_carrying_a_gradient():
    assert run_tests(Path(__file__).with_name("folds.yaml"), [], no_c=False) == 0
