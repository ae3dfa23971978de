"""`opforge test`: building a pack in a temporary folder, and running its generated tests."""

import os
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from opforge_codegen.build import scratch
from opforge_codegen.cores import usable_cores
from opforge_codegen.diagnostics import CommandError, one_of
from opforge_codegen.face_rules import FACES, ONLY_DEVICES


def _faces(asked: str | None) -> list[str]:
    usual = ",".join(face for face in FACES if face not in ONLY_DEVICES or find_spec(face))
    text = asked if asked is not None else os.environ.get("OPFORGE_TEST_FACES") or usual
    names = [] if text == "none" else text.split(",")
    for name in names:
        if name not in FACES:
            raise CommandError(f"opforge: error: no face named '{name}'{one_of(name, FACES)}")
    return list(dict.fromkeys(names))


def run_tests(
    spec: Path,
    ops: list[str],
    no_c: bool,
    strict: bool = False,
    check: str | None = None,
    faces: str | None = None,
    device: str | None = None,
) -> int:
    """Tests the named ops, or all of them; returns the exit status."""
    checked_faces = ",".join(_faces(faces))
    plan = scratch.checked_plan(spec, ops, "test")
    with scratch.built(spec, no_c, scratch.unneeded(plan, ops)) as (package, environment):
        parts = (name for name, op in plan.pack.ops.items() if op.part_of in ops)
        names = dict.fromkeys([*ops, *parts] if ops else plan.pack.ops)
        files = [str(package / "tests" / f"test_{name}.py") for name in names]
        # An empty configuration keeps a surrounding project's options and conftest.py out.
        package.with_name("pytest.ini").write_text("[pytest]\n")
        flags = ["--no-c"] if no_c else []
        flags += ["--strict"] if strict else []
        flags += [f"--device={device}"] if device else []
        rerun = shlex.join(["opforge", "test", str(spec), *flags]) + " --op {op} --check {check}"
        # -qq drops pytest's own count, which is of groups of checks, unlike the report's.
        command = [sys.executable, "-m", "pytest", "-qq", "--tb=no", "-rN"]
        command += ["-p", "no:cacheprovider", "--no-header"]  # or xdist announces its workers
        command += ["-p", "opforge_testing.report", f"--rerun={rerun}", "--disable-warnings"]
        command += ["--continue-on-collection-errors"]
        command += ["--strict-ops"] if strict else []
        command += [f"--faces={checked_faces}"]
        command += [f"--check={check}"] if check else []
        command += [f"--device={device}"] if device else []
        if len(files) > 1 and not check and find_spec("xdist"):
            command += ["-n", str(min(len(files), usable_cores())), "--dist=loadfile"]
        status = subprocess.call([*command, *files], cwd=package.parent, env=environment)
    return int(status != 0 or (strict and bool(plan.warnings)))
