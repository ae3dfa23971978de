"""Choosing an instruction set, and fetching a pack's C loops for it."""

import importlib
import os
import sys

from opforge_core import _C


def _choose_instruction_set() -> str:
    available = _C.instruction_sets()
    wanted = os.environ.get("OPFORGE_CPU", "").strip().lower()
    if wanted and wanted not in available:
        raise ImportError(
            f"OPFORGE_CPU={wanted} is not an instruction set that this CPU runs; unset it, or use "
            f"one of {', '.join(available)}"
        )
    return wanted or available[-1]


_INSTRUCTION_SET = _choose_instruction_set()


def cpu_instruction_set() -> str:
    """The instruction set that `cpu` kernels run on: baseline, avx2 or avx512."""
    return _INSTRUCTION_SET


def load(pack: str, op: str, digest: str) -> dict[str, object]:
    """The op's loops by name; none if the pack was built with --no-c."""
    folder = os.path.dirname(sys.modules[pack].__file__ or "")
    if os.path.exists(os.path.join(folder, "_python_only")):
        return {}
    try:
        kernels = importlib.import_module(f"{pack}._kernels")
    except ModuleNotFoundError:
        raise ImportError(
            f"the pack '{pack}' is not compiled for this Python; run `opforge build` on its spec, "
            "with --no-c if there is no C compiler"
        ) from None
    built_digest, loops = kernels.find(f"{op}_op", _INSTRUCTION_SET) or (None, {})
    if built_digest != digest:
        raise ImportError(
            f"the compiled kernels of {pack}.{op} are not those of its generated sources; run "
            "`opforge build` again, and restart Python"
        )
    return dict(loops)
