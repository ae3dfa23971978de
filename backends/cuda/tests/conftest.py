"""These tests use the machine's GPU if it has one, and otherwise the emulator."""

import ctypes
import fcntl
import hashlib
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from opforge_codegen.build.compiler import build

ROOT = Path(__file__).parents[3]
SOURCES = Path(__file__).with_name("emulator")
CACHE = Path(os.environ.setdefault("OPFORGE_CACHE", str(ROOT / "build/cache")))
PROBE = "import ctypes; raise SystemExit(ctypes.CDLL('libcuda.so.1').cuInit(0))"


def built_emulator():
    digest = hashlib.sha256(bytes(SOURCES))
    for path in sorted(SOURCES.iterdir()):
        digest.update(path.read_bytes())
    folder = CACHE.absolute() / "emulator" / digest.hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "libcuda.so.1").exists():
            flags = "-std=c++20 -O1 -Wall -Wextra -shared -fPIC -fcf-protection=none".split()
            flags += ["-fno-semantic-interposition", "-Wl,-soname,libcuda.so.1"]
            flags += [f'-DEMULATOR_FOLDER="{folder}"', f'-DEMULATOR_SOURCES="{SOURCES}"']
            command = ["g++", *flags, *SOURCES.glob("*.cpp"), "-ldl", "-o", folder / "partial"]
            subprocess.run(command, check=True)
            (folder / "partial").rename(folder / "libcuda.so.1")
    return folder


def emulating(folder):
    """The environment in which a new process finds the emulator."""
    paths = filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")])
    return {"LD_LIBRARY_PATH": os.pathsep.join(paths), "EMULATOR_CACHE": str(CACHE.absolute())}


# Workers and subprocesses inherit the choice.
IS_EMULATED = "EMULATOR_CACHE" in os.environ or bool(
    subprocess.run([sys.executable, "-c", PROBE], capture_output=True).returncode
)
if IS_EMULATED:
    os.environ |= emulating(built_emulator())
    ctypes.CDLL(built_emulator() / "libcuda.so.1")
    # As `cupy`, for these tests and the harness alike.
    _spec = importlib.util.spec_from_file_location(
        "cupy", Path(__file__).with_name("stand_in_cupy.py")
    )
    sys.modules["cupy"] = importlib.util.module_from_spec(_spec)
    _spec.loader.exec_module(sys.modules["cupy"])
collect_ignore = (
    ["test_real_frameworks.py"] if IS_EMULATED else ["test_loans.py", "test_sharing.py"]
)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"cuda ran on {'the emulator' if IS_EMULATED else 'a GPU'}")


@pytest.fixture(scope="session")
def device():
    return "cuda"


@pytest.fixture(scope="session")
def lent(tmp_path_factory):
    """Two ops of the example pack, and one with a gradient that reads no index."""
    folder, spec = tmp_path_factory.mktemp("lent"), ROOT / "examples/example-fused.yaml"
    entries = spec.read_text().split("\n\n")
    kept = [each for each in entries if each.startswith(("  rms_norm:", "  cross_entropy:"))]
    kept.append(
        "  shifted: {doc: T, signature: '(n),(m),()->(n)', args: [x, table, i: int], "
        "dtypes: [float32], kernel: '2 * x + table[i]', backward: auto}"
    )
    (folder / "p.yaml").write_text("\n".join(["format: 1", "pack: lent", "ops:", *kept]))
    build(folder / "p.yaml", folder, native=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield importlib.import_module("lent")


@pytest.fixture(scope="session")
def is_emulated():
    return IS_EMULATED


@pytest.fixture(scope="session")
def on_emulator():
    """Runs a program in a new process, on the emulator even where there is a GPU."""
    environment = os.environ | emulating(built_emulator())

    def run(program, **variables):
        command = [sys.executable, "-c", f"import numpy as np, opforge as of\nif True:{program}"]
        return subprocess.run(command, env=environment | variables, capture_output=True, text=True)

    return run
