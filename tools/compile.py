"""Compile the checkout, installing it into this environment as editable when need be.

The kernels are compiled for this CPU only, unless OPFORGE_ALL_INSTRUCTION_SETS=1.
"""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

ASK_THE_GENERATOR = """
import shlex, sys
from opforge_codegen.build.instruction_sets import native
print(native(shlex.split(sys.argv[1])))
"""


def only_instruction_set() -> str:
    """The one that runs here, which is all that most tests need; or none, to compile them all."""
    if os.environ.get("OPFORGE_ALL_INSTRUCTION_SETS", "0") not in ("", "0"):
        return ""
    # Without `site`, the generator comes from its sources, and no editable install starts ninja.
    command = [sys.executable, "-S", "-c", ASK_THE_GENERATOR, os.environ.get("CC") or "cc"]
    done = subprocess.run(command, cwd="codegen", capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr.strip().splitlines()[-1].partition(": ")[2])
    return done.stdout.strip()


def installation_state(instruction_set: str) -> str:
    """What an editable install depends on, beyond what ninja rebuilds."""
    return f"{Path.cwd()}\n{instruction_set}\n{Path('pyproject.toml').read_text(encoding='utf-8')}"


def run_quietly(*command: str, environment: dict[str, str] | None = None) -> None:
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)


def main(build: Path) -> None:
    build.mkdir(parents=True, exist_ok=True)
    fcntl.flock(os.open(build.parent, os.O_RDONLY), fcntl.LOCK_EX)
    stamp = Path(sys.prefix) / ".installed"
    instruction_set = only_instruction_set()
    state = installation_state(instruction_set)
    is_current = stamp.exists() and stamp.read_text(encoding="utf-8") == state
    if is_current and (build / "build.ninja").exists():
        # Imports run ninja too, and two at once can damage its log so that it rebuilds for ever.
        run_quietly("ninja", "-C", str(build), "-t", "recompact")
        run_quietly("ninja", "-C", str(build))
    else:
        print(f"compiling opforge for {instruction_set or 'every instruction set'}", flush=True)
        stamp.unlink(missing_ok=True)  # a run that is killed may have changed the options
        environment = os.environ | {
            "NINJA": shutil.which("ninja") or "ninja",  # imports run it, with any PATH
            "MESONPY_EDITABLE_SKIP": str(build.resolve()),
        }
        pip = (sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-deps")
        werror = os.environ.get("OPFORGE_WERROR", "false")
        options = (f"-Dwerror={werror}", f"-Dinstruction_set={instruction_set}")
        settings = (f"-Cbuild-dir={build}", *(f"-Csetup-args={option}" for option in options))
        run_quietly(*pip, *settings, "-e", ".", environment=environment)
        stamp.write_text(state, encoding="utf-8")
    report = "import opforge; print('compiled; kernels run on', opforge.cpu_instruction_set())"
    sys.exit(subprocess.run([sys.executable, "-c", report], check=False).returncode)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
