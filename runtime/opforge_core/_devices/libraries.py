"""An op's kernels in C, as the generator's outputs/device_kernels.py writes them."""

import importlib
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from opforge_core._devices.interface import Library
from opforge_core._dtypes import DType, read_dtype

if TYPE_CHECKING:
    from pathlib import Path

Names = tuple[str, ...]  # of dtypes
CASTS = "__casts"  # a registration has them as if they were an op's


@cache
def name_of(dtype: DType) -> str:
    """NumPy takes microseconds to work it out."""
    return dtype.name


class Entry(NamedTuple):
    name: str
    inputs: Names
    outputs: Names
    sources: tuple[str, ...]  # what it calls, and then itself
    weight: int  # about how many instructions it takes
    may_defer: bool  # an element that needs widened numbers
    singles: tuple[int, ...]  # the inputs that are parameters of the op


class Loop(NamedTuple):
    """Of an op with a signature. The generator's targets/gpu/blocks.py explains the last nine."""

    name: str
    inputs: Names
    outputs: Names
    sources: tuple[str, ...]
    is_gradient: bool
    checks_indices: bool
    declarations: str
    body: str
    words: tuple[tuple[Any, ...], ...]
    exact: tuple[int, ...]
    passes: tuple[tuple[int, ...], ...]
    state_bytes: int
    grouped: tuple[tuple[int, int], ...]
    weight: int
    stages: int


@dataclass(frozen=True, eq=False)
class OpLibrary(Library):
    """With what the GPU schedule needs, which is no part of the plug-in interface."""

    entries: Mapping[str, Entry]
    loops: Mapping[str, Loop]
    tables: Mapping[str, Any]
    held: frozenset[str]  # the device's dtypes
    folder: "Path | None"  # of a pack's, where code that was compiled ahead of time may lie


def registered_library(registration: ModuleType, op: str, held: Collection[str]) -> OpLibrary:
    module = importlib.import_module(f"{registration.__name__}.kernels.{op}")
    return _library(vars(module), held, None)


def source_in(package: "Path", op: str) -> "Path":
    return package / "_devices" / f"{op}.py"


def source_of_pack(pack: str, op: str) -> "Path":
    from pathlib import Path  # slow to import

    return source_in(Path(sys.modules[pack].__path__[0]), op)


def library_of_pack(path: "Path", held: Collection[str]) -> OpLibrary:
    """It isn't imported, which would hide any op of the folder's name."""
    tables: dict[str, Any] = {}
    exec(compile(path.read_bytes(), path, "exec"), tables)
    return _library(tables, held, path.parent)


def _library(tables: Mapping[str, Any], held: Collection[str], folder: "Path | None") -> OpLibrary:
    """Without the kernels of dtypes that the hardware lacks, which wouldn't compile."""
    entries, traits = {}, tables.get("TRAITS", {})  # which opforge 0.1.0 didn't write
    lacking = () if "float64" in held else tables.get("FLOAT64_KERNELS", "").split()
    for name, (inputs, outputs, callees, entry) in tables["KERNELS"].items():
        if name not in lacking and all(dtype in held for dtype in f"{inputs} {outputs}".split()):
            sources = (*(tables["FUNCTIONS"][callee] for callee in callees.split()), entry)
            dtypes = tuple(inputs.split()), tuple(outputs.split())
            entries[name] = Entry(name, *dtypes, sources, *traits.get(name, (1, False, ())))
    source = "\n".join(dict.fromkeys(text for entry in entries.values() for text in entry.sources))
    signatures = {
        name: (tuple(map(read_dtype, entry.inputs)), tuple(map(read_dtype, entry.outputs)))
        for name, entry in entries.items()
    }
    loops = {}
    for name, (needs, inputs, outputs, callees, *rest) in tables.get("LOOPS", {}).items():
        if all(dtype in held for dtype in needs.split()):
            sources = tuple(tables["FUNCTIONS"][callee] for callee in callees.split())
            loops[name] = Loop(name, tuple(inputs.split()), tuple(outputs.split()), sources, *rest)
    return OpLibrary(source, signatures, entries, loops, tables, frozenset(held), folder)
