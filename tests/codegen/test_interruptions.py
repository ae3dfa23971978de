"""Runs that are killed, that fail, or that meet another."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

OPFORGE = [sys.executable, "-B", "-m", "opforge_codegen"]
BUILD = [*OPFORGE, "build", "p.yaml", "-o", "out"]
GENERATE = ("generate", "p.yaml", "-o", "out")

# Stops as a kill would, with no clean-up, at the given occurrence of an operation on the output.
DYING = """
import os, sys
from opforge_codegen.cli import main

event, ending, left = sys.argv[1], sys.argv[2], int(sys.argv[3])

def count(name, arguments):
    global left
    if name == event and str(arguments[0]).endswith(ending):
        if (left := left - 1) == 0:
            os._exit(9)

sys.addaudithook(count)
main(sys.argv[4:])
"""


@pytest.mark.parametrize(
    "moment", [("open", "-partial", "3"), ("os.remove", ".py", "2"), ("os.rename", "-partial", "3")]
)
def test_a_rerun_mends_a_killed_generate(run, write, spec, snapshot, moment):
    whole = {}
    for name in "gf":
        write(spec.replace("  f:", f"  {name}:"), f"{name}/p.yaml")
        write("mine", "out/p/_c/notes.txt")
        run("generate", f"{name}/p.yaml", "-o", "out")
        whole[name] = snapshot("out")
    killed = subprocess.run([sys.executable, "-c", DYING, *moment, "generate", "g/p.yaml", "-oout"])
    assert killed.returncode == 9
    assert snapshot("out") not in whole.values()
    for name in "gf":  # the same run again, and the last one that finished
        shutil.copytree("out", f"{name}/out")
        assert run("generate", f"{name}/p.yaml", "-o", f"{name}/out")[::2] == (0, "")
        assert snapshot(f"{name}/out") == whole[name]


def test_a_failed_write_changes_nothing(run, write, spec, snapshot):
    write(spec)
    run(*GENERATE)
    before = snapshot("out")
    write(spec.replace("  f:", "  g:"))
    with_small_files_only = ["sh", "-c", 'ulimit -f 1; exec "$@"', "sh", *OPFORGE, *GENERATE]
    done = subprocess.run(with_small_files_only, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "opforge: error: File too large\n")
    assert snapshot("out") == before


def test_builds_at_once_mend_a_killed_one(run, write, spec, monkeypatch):
    write(spec.replace("[float32, float64]", "float32").replace("complex: true", "out: false"))
    compiler = f"""
        #!/bin/sh
        for output; do :; done
        if [ -e kill-it ] && [ "$1" != --version ]; then
            echo half > "$output"
            rm kill-it && kill -9 $PPID
            exit 1
        fi
        exec {shutil.which("cc")} "$@"
    """
    write(compiler, "dying-cc")
    os.chmod("dying-cc", 0o755)
    monkeypatch.setenv("CC", "./dying-cc")
    Path("kill-it").touch()
    assert subprocess.run(BUILD, capture_output=True).returncode == -9
    assert list(Path("out").rglob("*-partial"))

    builds = [subprocess.Popen(BUILD, stderr=subprocess.PIPE) for _ in range(2)]
    assert sorted(b"compiled" in build.communicate()[1] for build in builds) == [False, True]
    assert [build.returncode for build in builds] == [0, 0]
    assert not list(Path("out").rglob("*-partial"))
    code = "import numpy, p; print(p.f(numpy.float32(4)).item())"
    assert subprocess.check_output([sys.executable, "-c", code], cwd="out") == b"8.0\n"
