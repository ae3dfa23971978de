"""The wheel's size, and the time to import it beside NumPy's."""

import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[1]
_ROUNDS = 15
_TIMED = "import time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"


def _import_seconds(module: str, folder: Path) -> float:
    """Without `site`, which would bring in the editable install."""
    environment = {"PYTHONPATH": f"{folder}:{sysconfig.get_path('platlib')}"}
    command = [sys.executable, "-S", "-c", _TIMED.format(module)]
    return float(subprocess.check_output(command, env=environment, cwd=folder))


def build_wheel(folder: Path) -> Path:
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-build-isolation", "--no-deps"]
    subprocess.run([*pip, "-Cbuild-dir=build/wheel", "-w", folder, "."], cwd=_ROOT, check=True)
    return next(folder.glob("*.whl"))


def package() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        wheel = build_wheel(folder)
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder)
        rounds = [
            [_import_seconds(m, folder) for m in ("opforge", "numpy")] for _ in range(_ROUNDS)
        ]
        ours, theirs = map(min, zip(*rounds, strict=True))
        print(f"\n### The package\n\nThe wheel has {wheel.stat().st_size / 1e6:.1f} MB.", end=" ")
        print(f"`import opforge` takes {ours * 1e3:.0f} ms, {ours / theirs:.2f}x `import numpy`.")
