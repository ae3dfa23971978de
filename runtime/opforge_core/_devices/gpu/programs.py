"""A device's kernels, each compiled at its first use."""

import hashlib
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

from opforge_core._devices.gpu.sources import HEADER, Printer, Source
from opforge_core._devices.interface import GPUBackend
from opforge_core._devices.libraries import OpLibrary
from opforge_core._devices.loans import current

_MOST_BLOCKS = 2**31 - 1


class Variant(Hashable, Protocol):
    """All that a kernel's source depends on, besides its library."""

    def source(self, printer: Printer) -> Source: ...


class Sources:
    def __init__(self, prelude: str, registration: ModuleType, casts: OpLibrary) -> None:
        primitives = Path(registration.__path__[0], "primitives.h")
        self.header = "\n".join([prelude, primitives.read_text("utf-8"), HEADER.read_text("utf-8")])
        self._digest, self._casts = hashlib.sha256(self.header.encode()).hexdigest(), casts

    def of(self, variant: Variant) -> Source:
        return variant.source(Printer(self._digest, self._casts))


def joined(sources: Iterable[Source]) -> str:
    return "\n".join(dict.fromkeys(text for source in sources for text in source.texts))


class Programs:
    def __init__(
        self,
        backend: GPUBackend,
        casts: OpLibrary,
        usual_variants: Callable[[OpLibrary], Iterable[Variant]],
    ) -> None:
        self.backend, self.casts = backend, casts
        self._sources = Sources(backend.prelude, backend.registration, casts)
        self._usual_variants = usual_variants
        self._compiled: dict[tuple[OpLibrary, Variant], Any] = {}
        self._compiling = threading.RLock()

    def _compile(self, library: OpLibrary, variant: Variant) -> None:
        usual = list(self._usual_variants(library)) if self.backend.compiles_together else []
        variants = usual if variant in usual else [variant]
        sources = list(map(self._sources.of, variants))
        names = list(dict.fromkeys(source.name for source in sources))
        kernels = self.backend.compile(self._sources.header, joined(sources), names, library.folder)
        for each, source in zip(variants, sources, strict=True):
            self._compiled[library, each] = kernels[source.name]

    def run(
        self,
        library: OpLibrary,
        variant: Variant,
        grid: tuple[int, int],
        buffers: Sequence[Any],
        table: Sequence[int],
    ) -> None:
        """`grid` has the number of blocks, and of threads in each."""
        if grid[0] > _MOST_BLOCKS:
            raise ValueError("too many elements for one launch; split the call")
        if (library, variant) not in self._compiled:
            with self._compiling:
                if (library, variant) not in self._compiled:
                    self._compile(library, variant)
        kernel = self._compiled[library, variant]
        self.backend.enqueue(kernel, *grid, buffers, np.array(table, np.int64))

    def uploaded(self, array: npt.NDArray[Any]) -> Any:
        buffer = self.backend.allocate(array.nbytes)
        self.backend.upload(buffer, 0, np.ascontiguousarray(array).reshape(-1).view(np.uint8))
        return buffer

    def downloaded(self, buffer: Any, count: int, dtype: npt.DTypeLike) -> npt.NDArray[Any]:
        array = np.empty(count, dtype)
        self.backend.download(buffer, 0, array.view(np.uint8))
        return array

    def lowered_flag(self) -> Any:
        return self.uploaded(np.zeros(1, np.uint32))

    def index_flag(self) -> Any:
        """For a kernel to raise at an index out of range."""
        if not (loan := current.loan) or not loan.gives_nan:
            return self.lowered_flag()
        loan.index_flag = loan.index_flag or self.lowered_flag()
        return loan.index_flag

    def met_bad_index(self, flag: Any) -> bool:
        """False, with no wait, where the call is to give NaN instead."""
        return not (current.loan and current.loan.gives_nan) and self.is_raised(flag)

    def is_raised(self, flag: Any) -> bool:
        """It waits for the device."""
        return bool(self.downloaded(flag, 1, np.uint32)[0])
