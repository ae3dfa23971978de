"""Compile the checkout, installing it into this environment as editable when need be."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path


def installation_state() -> str:
    """What an editable install depends on, beyond what ninja rebuilds."""
    return f"{Path.cwd()}\n{Path('pyproject.toml').read_text(encoding='utf-8')}"


def run_quietly(*command: str, environment: dict[str, str] | None = None) -> None:
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)


def main(build: Path) -> None:
    build.mkdir(parents=True, exist_ok=True)
    fcntl.flock(os.open(build.parent, os.O_RDONLY), fcntl.LOCK_EX)
    stamp = Path(sys.prefix) / ".installed"
    is_current = stamp.exists() and stamp.read_text(encoding="utf-8") == installation_state()
    if is_current and (build / "build.ninja").exists():
        # Imports run ninja too, and two at once can damage its log so that it rebuilds for ever.
        run_quietly("ninja", "-C", str(build), "-t", "recompact")
        run_quietly("ninja", "-C", str(build))
    else:
        print("compiling opforge; the first build takes a few minutes", flush=True)
        environment = os.environ | {
            "NINJA": shutil.which("ninja") or "ninja",  # imports run it, with any PATH
            "MESONPY_EDITABLE_SKIP": str(build.resolve()),
        }
        pip = (sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-deps")
        werror = os.environ.get("OPFORGE_WERROR", "false")
        settings = (f"-Cbuild-dir={build}", f"-Csetup-args=-Dwerror={werror}")
        run_quietly(*pip, *settings, "-e", ".", environment=environment)
        stamp.write_text(installation_state(), encoding="utf-8")
    report = "import opforge; print('compiled; kernels run on', opforge.cpu_instruction_set())"
    sys.exit(subprocess.run([sys.executable, "-c", report], check=False).returncode)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
