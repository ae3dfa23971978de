"""All that the runtime asks of a GPU."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from opforge_core._devices.gpu import blocks, elementwise, indexing
from opforge_core._devices.gpu.blocks import BlockPlan, Blocks
from opforge_core._devices.gpu.elementwise import Elementwise
from opforge_core._devices.gpu.folds import Fold, Folding
from opforge_core._devices.gpu.programs import Programs, Sources, Variant, joined
from opforge_core._devices.interface import GPUBackend, Kernel, View
from opforge_core._devices.libraries import (
    CASTS,
    Loop,
    Names,
    OpLibrary,
    library_of_pack,
    name_of,
    registered_library,
    source_in,
)


def _fold(library: OpLibrary, kind: str, stages: Sequence[str], *dtypes: Names) -> Fold:
    element, combine, finish = (library.entries[name] if name else None for name in stages)
    assert combine
    return Fold(kind, element, combine, finish, *dtypes)


def usual_variants(library: OpLibrary) -> Iterator[Variant]:
    """The kernels that calls need when their arguments have the dtype that the op computes in."""
    for name, stored in library.tables["USES"]:
        if not library.held.issuperset(stored.split()):
            continue
        if entry := library.entries.get(name):
            yield Elementwise(entry, tuple(stored.split()))
        elif (loop := library.loops.get(name)) and blocks.is_possible(loop):
            alone = Blocks(loop, tuple(stored.split()), False)
            yield alone
            yield from [alone._replace(has_team=True)] if loop.passes else []
            yield from [alone._replace(has_team=True, is_split=True)] if loop.stages else []
    for kind, *stages, tensors, scalars, results in library.tables["FOLDS"]:
        dtypes = [tuple(each.split()) for each in (tensors, scalars, results)]
        is_held = all(map(library.held.issuperset, dtypes))
        if is_held and all(name in library.entries for name in stages if name):
            if (fold := _fold(library, kind, stages, *dtypes)).is_possible:
                yield fold


def usual_kernels(
    backend: type[GPUBackend], op: str, package: Path | None
) -> tuple[str, dict[str, str]]:
    registration = backend.registration
    held = registration.DTYPES.split()
    casts = registered_library(registration, CASTS, held)
    if package:
        library = library_of_pack(source_in(package, op), held)
    else:
        library = registered_library(registration, op, held)
    sources = Sources(backend.prelude, registration, casts)
    found = map(sources.of, usual_variants(library))
    return sources.header, {source.name: joined([source]) for source in found}


class Schedule:
    def __init__(self, backend: GPUBackend) -> None:
        held = set(backend.registration.DTYPES.split()) - set(backend.lacking_dtypes())
        casts = registered_library(backend.registration, CASTS, held)
        self.programs = Programs(backend, casts, usual_variants)

    def launch(self, kernel: Kernel, views: Sequence[View]) -> None:
        elementwise.launch(self.programs, kernel, views)

    def fold(
        self,
        library: OpLibrary,
        kind: str,
        stages: Sequence[str],
        operands: Sequence[View],
        results: Sequence[View],
        axes: tuple[int, ...],
    ) -> bool:
        """False if its stages must be launched one by one."""
        given, made = (
            tuple([name_of(view.dtype) for view in views]) for views in (operands, results)
        )
        *_, usual_tensors, _, _ = library.tables["FOLDS"][0]
        tensors = len(usual_tensors.split())
        fold = _fold(library, kind, stages, given[:tensors], given[tensors:], made)
        if fold.is_possible:
            Folding(self.programs, library, fold, [*operands, *results], axes).run()
        return fold.is_possible

    def spoil(self, result: View, flag: Any) -> None:
        indexing.spoil(self.programs, result, flag)

    def runs(self, loop: Loop) -> bool:
        return blocks.is_possible(loop)

    def block_plan(self, library: OpLibrary, loop: Loop, *call: Any) -> BlockPlan:
        """`call` has the batch's shape, and the integers and the reals that the loop reads."""
        return BlockPlan(self.programs, library, loop, *call)
