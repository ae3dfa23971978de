"""`opforge build --native`, and choosing among the instruction sets that a pack has."""

import os
import subprocess
import sys

import pytest

from opforge_codegen.build import instruction_sets
from opforge_core import _C

HERE = _C.instruction_sets()
REPORT = "import p; print(p.f(1.0).item(), p._kernels.instruction_sets)"
needs_a_choice = pytest.mark.skipif(len(HERE) == 1, reason="this CPU has one instruction set")


@pytest.fixture(autouse=True)
def written_spec(write, spec, monkeypatch):
    write(spec)
    monkeypatch.delenv("OPFORGE_CPU", raising=False)


def python(code, **variables):
    environment = os.environ | {"PYTHONPATH": "out"} | variables
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    return (done.stdout + done.stderr).decode().strip().splitlines()[-1]


def test_the_compiler_and_the_runtime_see_the_same_cpu():
    assert tuple(instruction_sets.runnable(["cc"])) == HERE


def test_it_compiles_the_best_instruction_set_and_a_plain_build_restores_the_rest(run):
    assert run("build", "p.yaml", "-o", "out", "--native")[0] == 0
    assert python(REPORT) == f"2.0 {HERE[-1]}"
    assert run("build", "p.yaml", "-o", "out")[0] == 0
    assert python(REPORT) == f"2.0 {' '.join(instruction_sets.portable())}"


@needs_a_choice
def test_it_follows_opforge_cpu_and_still_runs_without(run, monkeypatch):
    monkeypatch.setenv("OPFORGE_CPU", "baseline")
    run("build", "p.yaml", "-o", "out", "--native")
    monkeypatch.delenv("OPFORGE_CPU")
    assert python(REPORT) == "2.0 baseline"


@needs_a_choice
def test_it_is_refused_where_its_instruction_set_is_not_to_be_had(run):
    run("build", "p.yaml", "-o", "out", "--native")
    refusal = f"ImportError: the pack 'p' is compiled for {HERE[-1]} only, which"
    forced = python(REPORT, OPFORGE_CPU="baseline")
    assert forced.startswith(f"{refusal} OPFORGE_CPU=baseline rules out")
    older_cpu = (
        "from opforge_core._devices import loops; loops.ALLOWED = ('baseline',); "
        "loops._C.instruction_sets = lambda: ('baseline',); "
    )
    assert python(older_cpu + REPORT).startswith(f"{refusal} this CPU can't run")


def test_an_unknown_opforge_cpu_stops_the_build(run, monkeypatch):
    monkeypatch.setenv("OPFORGE_CPU", "mmx")
    status, _, errors = run("build", "p.yaml", "-o", "out", "--native")
    assert status == 1
    assert "OPFORGE_CPU=mmx is not an instruction set that this CPU runs" in errors
    assert not os.path.exists("out")
