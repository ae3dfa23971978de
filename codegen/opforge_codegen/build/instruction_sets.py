"""Which instruction sets a build compiles for."""

import os
import platform
import subprocess
from collections.abc import Mapping, Sequence

from opforge_codegen.diagnostics import CommandError
from opforge_codegen.targets.c import toolchain


def portable() -> Mapping[str, tuple[str, ...]]:
    """All those of this machine's architecture, with their flags, from the lowest up."""
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return toolchain.X86_64 if is_x86 else {"baseline": ()}


def native(compiler: Sequence[str]) -> str:
    """The one that the runtime will pick here: OPFORGE_CPU, or else the best that this CPU runs."""
    available = runnable(compiler)
    wanted = os.environ.get("OPFORGE_CPU", "").strip().lower()
    if wanted and wanted not in available:
        raise CommandError(
            f"opforge: error: OPFORGE_CPU={wanted} is not an instruction set that this CPU runs; "
            f"unset it, or use one of {', '.join(available)}"
        )
    return wanted or available[-1]


def runnable(compiler: Sequence[str]) -> list[str]:
    """The generator can't import the runtime to ask, but the compiler knows the CPU too."""
    if len(portable()) == 1:
        return list(portable())
    command = [*compiler, "-march=native", "-dM", "-E", "-x", "c", os.devnull]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise CommandError(
            "opforge: error: the C compiler can't tell which instruction sets this CPU runs:\n"
            f"{' '.join(command)}\n{done.stderr.strip()}"
        )
    macros = set(done.stdout.split())
    return [
        name
        for name, flags in portable().items()
        if all(f"__{feature.upper()}__" in macros for feature in toolchain.features(flags))
    ]
