"""`load_registration`: a plug-in's registration, generated at first use."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from opforge_codegen.build.registrations import load_registration
from opforge_codegen.cli import main
from opforge_codegen.diagnostics import CommandError

SPEC = "format: 1\nbackend: toy\ndtypes: [bool, int64]\nops: [bitwise_and]\n"
LOAD = """
import importlib
from opforge_codegen.build.registrations import load_registration
registration = load_registration("plugin/toy.yaml")
assert importlib.import_module(f"{registration.__name__}.kernels.bitwise_and").KERNELS
print(registration.__path__[0], end="")
"""


@pytest.fixture(autouse=True)
def spec(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPFORGE_CACHE", "cache")
    Path("plugin").mkdir()
    Path("plugin/toy.yaml").write_text(SPEC)
    return Path("plugin/toy.yaml")


def sources(folder):
    files = (path for path in Path(folder).rglob("*.*") if "__pycache__" not in path.parts)
    return {path.relative_to(folder): path.read_bytes() for path in files}


def start():
    return subprocess.Popen([sys.executable, "-c", LOAD], stdout=subprocess.PIPE, text=True)


def test_processes_share_what_the_command_would_write_and_leave_the_plug_in_alone(spec):
    processes = [start() for _ in range(2)]
    (folder,) = {process.communicate()[0] for process in processes}
    assert [process.returncode for process in processes] == [0, 0]
    assert Path(folder).is_relative_to(Path("cache").absolute())
    assert main(["generate", str(spec), "-o", "out"]) == 0
    assert sources(folder) == sources("out/registration") != {}
    assert os.listdir("plugin") == ["toy.yaml"]


def test_it_is_made_once_for_each_content(spec, monkeypatch):
    first = load_registration(spec)
    spec.write_text(SPEC.replace("bitwise_and", "bitwise_or"))
    second = load_registration(spec)
    assert first.OPS.keys() ^ second.OPS.keys() == {"bitwise_and", "bitwise_or"}
    assert importlib.import_module(f"{first.__name__}.kernels.bitwise_and").KERNELS
    monkeypatch.delattr("opforge_codegen.passes.planning.backend.plan_backend")
    assert load_registration(spec) is second


def test_a_damaged_cache_is_mended(spec):
    load_registration(spec)
    whole = sources("cache")
    next(Path("cache").rglob("primitives.h")).write_text("cut sh")
    next(Path("cache").rglob("bitwise_and.py")).unlink()
    load_registration(spec)
    assert sources("cache") == whole


def test_without_a_cache_it_lasts_for_the_process():
    Path("cache").write_text("a file, where no folder can be made")
    process = start()
    folder = process.communicate()[0]
    assert process.returncode == 0
    assert folder.endswith("registration") and not Path(folder).exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [(SPEC.replace("_and", "_an"), "toy.yaml:4:7"), ("format: 1\npack: p\n", "not a back end's")],
)
def test_a_mistake_is_reported(spec, text, message):
    spec.write_text(text)
    with pytest.raises(CommandError, match=message):
        load_registration(spec)
