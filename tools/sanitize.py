"""Build the C under AddressSanitizer and UBSan, in a folder of its own, and run tests on that."""

import os
import shlex
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Sequence
from pathlib import Path

from compile import run_quietly

import opforge

# These reach every file of the core and every loop. The rest spend their time in Python or in cc.
QUICK_TESTS = (
    *("tests/runtime", "tests/autograd", "tests/nn/test_modules.py", "generated/opforge_ops/tests"),
    *(f"--ignore=tests/runtime/test_{name}.py" for name in ("accuracy", "catalogue", "plugins")),
    "--ignore=tests/autograd/test_random_programs.py",
    *("-k", "not opforge_ops or (cpu and (layouts- or out-))"),
)
# Calls in place of forced inlining halve the time to compile.
KERNEL_FLAGS = "-O0,-Dalways_inline=unused"
FLAGS = "-O0 -g1 -fno-sanitize-recover=all -fsanitize=float-cast-overflow"
ASAN_OPTIONS = (
    "detect_leaks=0",  # Python frees little at exit, so leaks have tests of their own
    "allocator_may_return_null=1",
    # For speed. With malloc_context_size=30, a report also says who allocated and who freed.
    *(
        "malloc_context_size=0",
        "quarantine_size_mb=16",
        "intercept_memcmp=0",
        "max_malloc_fill_size=0",
    ),
)

OVERRUN = """
import numpy, opforge
opforge.sum(numpy.lib.stride_tricks.as_strided(opforge.ones(1000).numpy(), (1001,)))
"""


def build(folder: Path, instruction_set: str) -> str:
    """Installs into an environment that borrows this one's other packages, and gives its Python."""
    prefix = folder / "env"
    venv.create(prefix, symlinks=True)
    site = Path(sysconfig.get_path("platlib", vars={"platbase": str(prefix)}))
    (site / "borrowed.pth").write_text(sysconfig.get_path("platlib"), encoding="utf-8")
    options = {
        "buildtype": "plain",
        "b_sanitize": "address,undefined",
        "b_lundef": "false",
        "c_args": FLAGS,
        "kernel_flags": KERNEL_FLAGS,
        "instruction_set": instruction_set,
        "python.platlibdir": str(site),
        "python.purelibdir": str(site),
        "python.bytecompile": "0",
    }
    settings = [f"-D{name}={value}" for name, value in options.items()]
    setup = ["meson", "setup", "--reconfigure", folder, f"--prefix={folder}", *settings]
    for command in (setup, ["meson", "install", "--only-changed", "-C", folder]):
        run_quietly(*map(str, command))
    return str(prefix / "bin" / "python")


def sanitized_environment(instruction_set: str) -> dict[str, str]:
    compiler = shlex.split(os.environ.get("CC") or "cc")
    # ASan wraps C++'s throw, which it must find at once, and Python itself doesn't link it.
    libraries = [
        subprocess.check_output([*compiler, f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so.6")
    ]
    return os.environ | {
        "LD_PRELOAD": " ".join(libraries),
        "ASAN_OPTIONS": ":".join([*ASAN_OPTIONS, os.environ.get("ASAN_OPTIONS", "")]),
        "UBSAN_OPTIONS": "print_stacktrace=1",
        "PYTHONMALLOC": "malloc",  # small tensors live in Python's memory
        "OPFORGE_CPU": instruction_set,
    }


def main(folder: Path, tests: Sequence[str]) -> int:
    instruction_set = opforge.cpu_instruction_set()
    python, environment = build(folder, instruction_set), sanitized_environment(instruction_set)

    check = [python, "-c", OVERRUN]
    report = subprocess.run(check, env=environment, capture_output=True, text=True, check=False)
    if "ERROR: AddressSanitizer" not in report.stderr or "opforge" not in report.stderr:
        sys.exit(f"the sanitizer did not report a deliberate overrun:\n{report.stderr}")

    # A report goes to the stderr descriptor as the process dies, so that mustn't be captured.
    pytest = [python, "-m", "pytest", "-q", "-n", "auto", "--capture=sys"]
    pytest += ["-m", "not (peers or emulated or long or editable or unsanitized)"]
    return subprocess.run([*pytest, *tests], env=environment, check=False).returncode


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:] or QUICK_TESTS))
