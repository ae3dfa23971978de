"""The benchmark's catalogue reaches every public op, and its calls are the same in each library."""

import importlib
from pathlib import Path

import pytest

pytestmark = pytest.mark.peers


@pytest.fixture
def catalogue(monkeypatch):
    jax = importlib.import_module("jax")
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    was_enabled = jax.config.jax_enable_x64
    yield importlib.import_module("catalogue")
    jax.config.update("jax_enable_x64", was_enabled)  # the benchmarks set it on import


def test_every_public_op_has_a_workload(catalogue):
    timed = {workload.op for workload in catalogue.workloads()}
    assert importlib.import_module("peers").OPS.keys() - timed == set()


def test_each_listed_call_agrees_with_a_peer(catalogue):
    for workload in catalogue.listed.workloads():
        if workload.is_tiny:
            assert len(catalogue.measuring.agreeing_contenders(workload, False)) > 1, workload.calls
