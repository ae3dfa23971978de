"""The instruction sets that this CPU runs, and that OPFORGE_CPU allows."""

import os

from opforge_core import _C


def _allowed() -> tuple[str, ...]:
    available = _C.instruction_sets()
    wanted = os.environ.get("OPFORGE_CPU", "").strip().lower()
    if wanted and wanted not in available:
        raise ImportError(
            f"OPFORGE_CPU={wanted} is not an instruction set that this CPU runs; unset it, or use "
            f"one of {', '.join(available)}"
        )
    return (wanted,) if wanted else available


ALLOWED = _allowed()  # from the lowest up
BEST = ALLOWED[-1]
