"""Fetching a pack's C loops for the best instruction set that it has."""

import importlib
import os
import sys
from types import ModuleType

from opforge_core import _C
from opforge_core._instruction_sets import ALLOWED, BEST

# Of the names of a kernel's loops, in the order that a Kernel takes them.
ENDINGS = ("", "_of_rows", "_of_neighbours", "_up", "_down", "_in_series", "_with_singles")


def cpu_instruction_set() -> str:
    """The instruction set that `cpu` kernels run on: baseline, avx2 or avx512."""
    return BEST


def _best_of(pack: str, kernels: ModuleType) -> str:
    # The packs of opforge 0.1.0 have every instruction set, and don't list them.
    built: list[str] = getattr(kernels, "instruction_sets", " ".join(ALLOWED)).split()
    if usable := [name for name in ALLOWED if name in built]:
        return usable[-1]
    obstacle = "this CPU can't run"
    if set(built) & set(_C.instruction_sets()):
        obstacle = f"OPFORGE_CPU={BEST} rules out"
    raise ImportError(
        f"the pack '{pack}' is compiled for {' and '.join(built)} only, which {obstacle}; build it "
        "again for every instruction set, as `opforge build` does without --native"
    )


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
    built_digest, loops = kernels.find(f"{op}_op", _best_of(pack, kernels)) or (None, {})
    if built_digest != digest:
        raise ImportError(
            f"the compiled kernels of {pack}.{op} are not those of its generated sources; run "
            "`opforge build` again, and restart Python"
        )
    return dict(loops)
