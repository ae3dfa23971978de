"""Build the C under AddressSanitizer and UBSan, in a folder of its own, and run tests on that."""

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path

from compile import run_quietly

import opforge

# These reach every file of the core and every loop. The others add time in mpmath and the compiler.
QUICK_TESTS = (
    *("tests/runtime", "tests/autograd", "tests/nn", "tests/faces/test_numpy.py"),
    "generated/opforge_ops/tests",
    *("-k", "not opforge_ops or (cpu and (layouts- or out- or example))"),
)
# Calls in place of forced inlining halve the time to compile.
KERNEL_FLAGS = "-O0,-Dalways_inline=unused"
FLAGS = "-O0 -g1 -fno-sanitize-recover=all -fsanitize=float-cast-overflow"

OVERRUN = """
import numpy, opforge
opforge.sum(numpy.lib.stride_tricks.as_strided(opforge.ones(1000).numpy(), (1001,)))
"""


def build(folder: Path, instruction_set: str) -> Path:
    site = folder / "site"
    options = {
        "buildtype": "plain",
        "b_sanitize": "address,undefined",
        "b_lundef": "false",
        "c_args": FLAGS,
        "kernel_flags": KERNEL_FLAGS,
        "instruction_set": instruction_set,
        "python.platlibdir": str(site),
        "python.purelibdir": str(site),
        "python.bytecompile": "-1",
    }
    settings = [f"-D{name}={value}" for name, value in options.items()]
    setup = ["meson", "setup", "--reconfigure", folder, f"--prefix={folder}", *settings]
    for command in (setup, ["meson", "install", "--only-changed", "-C", folder]):
        run_quietly(*map(str, command))
    return site


def sanitized_environment(site: Path, editable: Path, instruction_set: str) -> dict[str, str]:
    compiler = shlex.split(os.environ.get("CC") or "cc")
    # ASan wraps C++'s throw, which it must find at once, and Python itself doesn't link it.
    libraries = [
        subprocess.check_output([*compiler, f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so.6")
    ]
    return os.environ | {
        "LD_PRELOAD": " ".join(libraries),
        # Python frees little at exit, so leaks have tests of their own.
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1:malloc_context_size=0:"
        + os.environ.get("ASAN_OPTIONS", ""),
        "UBSAN_OPTIONS": "print_stacktrace=1",
        "PYTHONMALLOC": "malloc",  # small tensors live in Python's memory
        "PYTHONPATH": str(site),
        "MESONPY_EDITABLE_SKIP": str(editable),
        "OPFORGE_CPU": instruction_set,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("editable", type=Path, help="the normal build, which this goes beside")
    parser.add_argument(
        "tests", nargs=argparse.REMAINDER, help="for pytest; by default a quick set"
    )
    arguments = parser.parse_args()
    editable, instruction_set = arguments.editable.resolve(), opforge.cpu_instruction_set()
    site = build(editable.with_name("sanitize"), instruction_set)
    environment = sanitized_environment(site, editable, instruction_set)

    check = [sys.executable, "-c", OVERRUN]
    report = subprocess.run(check, env=environment, capture_output=True, text=True, check=False)
    if "ERROR: AddressSanitizer" not in report.stderr or "opforge" not in report.stderr:
        sys.exit(f"the sanitizer did not report a deliberate overrun:\n{report.stderr}")

    # A report goes to the stderr descriptor as the process dies, so that mustn't be captured.
    pytest = [sys.executable, "-m", "pytest", "-q", "-n", "auto", "--capture=sys"]
    pytest += ["-m", "not (peers or emulated or long or editable or unsanitized)"]
    tests = arguments.tests or QUICK_TESTS
    return subprocess.run([*pytest, *tests], env=environment, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
