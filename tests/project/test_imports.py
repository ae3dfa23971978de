"""Each package works as a process's first, and puts off the imports that it may not need."""

import os
import subprocess
import sys

import pytest

import opforge as of

NEVER_LOADS = {
    "opforge": {"opforge_testing", "jinja2", "yaml", "mpmath", "pytest", "torch", "ml_dtypes"},
    "opforge_ops": {"opforge_core._dispatch.fused", "opforge_core._devices.gpu"},
    "opforge_core": {"opforge_core._callbacks", "opforge_core._shapes"},
    "opforge_codegen.cli": {"opforge_core", "numpy"},
}


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.parametrize("package", NEVER_LOADS)
def test_first_import(package):
    loaded = set(python(f"import sys, {package}; print(*sys.modules)").stdout.split())
    assert package in loaded
    assert not loaded & NEVER_LOADS[package]


def test_the_instruction_set_can_be_forced():
    code = "import opforge; print(opforge.cpu_instruction_set())"
    assert python(code, OPFORGE_CPU="baseline").stdout == "baseline\n"
    assert "OPFORGE_CPU=mmx is not an instruction set" in python(code, OPFORGE_CPU="mmx").stderr


def test_what_is_stated_twice_agrees():
    from importlib.metadata import version

    assert of.__version__ == version("opforge")
