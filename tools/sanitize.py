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

# By default two runs side by side, which reach every file of the core and every op's loops. With
# malloc for Python's allocator, ASan also sees small objects, but Python takes twice as long.
QUICK_RUNS = {
    "malloc": """
        tests/runtime/call_paths tests/runtime/test_copying.py tests/runtime/test_dispatch.py
        tests/runtime/test_every_op.py tests/runtime/test_layouts.py
        tests/runtime/test_long_chains.py tests/runtime/test_memory.py tests/runtime/test_out.py
        tests/runtime/test_tensor.py tests/nn/test_modules.py tests/autograd
        --ignore=tests/autograd/test_graphs.py --ignore=tests/autograd/test_random_programs.py
    """,
    "pymalloc": """
        tests/runtime/test_indexing.py tests/runtime/test_random_calls.py
        tests/runtime/test_contraction.py tests/runtime/test_reduction_trees.py
        tests/runtime/test_sorting.py tests/runtime/test_matrix_routines.py
        tests/runtime/test_gathers_and_scatters.py tests/runtime/test_strided_walks.py
        tests/runtime/test_repeated_calls.py tests/nn/test_image_routines.py
        generated/opforge_ops/tests
        -k 'not opforge_ops or (cpu and (layouts- or out-))' -n 2 --dist loadfile
    """,
}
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


def build(folder: Path, instruction_set: str) -> None:
    """Installs into an environment that borrows this one's other packages."""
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
        "OPFORGE_CPU": instruction_set,
        "OPENBLAS_NUM_THREADS": "1",
    }


def run_tests(folder: Path, instruction_set: str, tests: Sequence[str]) -> int:
    python, environment = str(folder / "env/bin/python"), sanitized_environment(instruction_set)

    check = [python, "-c", OVERRUN]
    report = subprocess.run(check, env=environment, capture_output=True, text=True, check=False)
    if "ERROR: AddressSanitizer" not in report.stderr or "opforge" not in report.stderr:
        sys.exit(f"the sanitizer did not report a deliberate overrun:\n{report.stderr}")

    # A report goes to the stderr descriptor as the process dies, so that mustn't be captured.
    pytest = [python, "-m", "pytest", "-q", "--capture=sys"]
    pytest += ["-p", "no:hypothesispytest"]  # as in the Makefile
    pytest += ["-p", "opforge_ops"]  # the built one, before pytest finds the one beside its tests
    pytest += ["-m", "not (peers or harness or emulated or long or editable or unsanitized)"]
    runs = {allocator: shlex.split(chosen) for allocator, chosen in QUICK_RUNS.items()}
    if tests:
        runs = {"malloc": ["-n", "auto", *tests]}
    started = [
        subprocess.Popen([*pytest, *chosen], env=environment | {"PYTHONMALLOC": allocator})
        for allocator, chosen in runs.items()
    ]
    statuses = [process.wait() for process in started]
    return int(any(statuses))


def main(action: str, folder: str, *tests: str) -> int:
    if action == "test":
        return run_tests(Path(folder).resolve(), opforge.cpu_instruction_set(), tests)
    build(Path(folder).resolve(), opforge.cpu_instruction_set())
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
