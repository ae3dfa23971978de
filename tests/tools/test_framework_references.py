"""A `reference` may be a function of PyTorch's or JAX's, or be written with either."""

import re
from pathlib import Path

import pytest
import yaml

from opforge_testing.description import Op, resolve
from opforge_testing.oracles.framework_references import reference_of

SPEC = Path(__file__).with_name("framework_references.yaml")


@pytest.mark.peers
def test_right_ops_pass_and_wrong_ones_fail(command):
    done = command("test", SPEC, "--no-c", "--faces=none")
    verdicts = dict(re.findall(r"^(\w+): (passed|FAILED)", done.stdout, re.M))
    ops = yaml.safe_load(SPEC.read_text(encoding="utf-8"))["ops"]
    assert verdicts == {op: "FAILED" if op.startswith("wrong") else "passed" for op in ops}
    failures = re.findall(r"failure: (\w+ \w+)", done.stdout)
    assert sorted(set(failures)) == ["wrong gradient", "wrong result"]


@pytest.mark.harness
def test_a_missing_framework_is_a_failure_that_names_it(command, without_frameworks):
    ops = {"torch_silu": "torch", "jax_rows": "jax", "torch_overflows": "torch", "late": "PyTorch"}
    options = [f"--op={op}" for op in ops]
    done = command("test", SPEC, "--no-c", "--faces=none", *options, startup=without_frameworks)
    assert done.returncode == 1
    for op, framework in ops.items():
        assert re.search(
            rf"^{op}: FAILED.*\n(  .*\n)*  failure: .*: .*{framework}", done.stdout, re.M
        )


@pytest.mark.peers
def test_a_reference_in_another_library_is_left_as_it_is(monkeypatch):
    monkeypatch.syspath_prepend(SPEC.parent)
    for name in ("in_scipy.sigmoid", "scipy.special.logsumexp", "sklearn.metrics.log_loss"):
        assert reference_of(Op("p", "f", "composite", (), "f64", reference=name)) is resolve(name)
