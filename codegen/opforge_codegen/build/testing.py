"""`opforge test`: building a pack in a temporary folder, and running its generated tests."""

import os
import shlex
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from opforge_codegen.build import compiler
from opforge_codegen.cores import usable_cores
from opforge_codegen.diagnostics import CommandError, one_of
from opforge_codegen.passes.planning import analyse


def run_tests(
    spec: Path, ops: list[str], no_c: bool, strict: bool = False, check: str | None = None
) -> int:
    """Tests the named ops, or all of them; returns the exit status."""
    if find_spec("pytest") is None:
        raise CommandError("opforge: error: the generated tests need pytest; `pip install pytest`")
    plan = analyse(spec)
    known = plan.pack.ops
    for name in (name for name in ops if name not in known):
        raise CommandError(f"{spec}: error: no op named '{name}'{one_of(name, known)}")
    if not known:
        raise CommandError(f"{spec}: error: the pack has no ops to test")
    with tempfile.TemporaryDirectory(prefix="opforge-test-") as folder:
        package = compiler.build(spec, Path(folder), no_c=no_c, native=True)
        files = [str(package / "tests" / f"test_{name}.py") for name in dict.fromkeys(ops or known)]
        # A reference may be a module beside the spec, or in the current folder.
        path = [folder, str(spec.resolve().parent), os.getcwd()]
        path += filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, path))}
        # An empty configuration keeps a surrounding project's options and conftest.py out.
        Path(folder, "pytest.ini").write_text("[pytest]\n")
        flags = ["--no-c"] * no_c + ["--strict"] * strict
        rerun = shlex.join(["opforge", "test", str(spec), *flags]) + " --op {op} --check {check}"
        command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-rN", "-p", "no:cacheprovider"]
        command += ["-p", "opforge_testing.report", f"--rerun={rerun}", "--disable-warnings"]
        command += ["--continue-on-collection-errors", *["--strict-ops"] * strict]
        command += [f"--check={check}"] if check else []
        if len(files) > 1 and not check and find_spec("xdist"):
            command += ["-n", str(min(len(files), usable_cores())), "--dist=loadfile"]
        status = subprocess.call([*command, *files], cwd=folder, env=environment)
    return int(status != 0 or (strict and bool(plan.warnings)))
