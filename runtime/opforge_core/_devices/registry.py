"""Finding plug-ins by their entry points, and loading each when it is first named."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from opforge_core import _C
from opforge_core._constants import REGISTRATION_FORMAT
from opforge_core._devices.interface import Backend, DeviceError, DType, GPUBackend
from opforge_core._devices.libraries import (
    CASTS,
    OpLibrary,
    library_of_pack,
    registered_library,
    source_of_pack,
)
from opforge_core._dtypes import read_dtype
from opforge_core._tables import Definition, Facts, Signature

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from opforge_core._devices.gpu.schedule import Schedule

BUILTIN_DEVICES = ("cpu", "numpy", "meta")
GROUP = "opforge.backends"
_SINGLE: dict[str, DType] = {"float64": np.dtype(np.float32), "complex128": np.dtype(np.complex64)}

loaded: dict[str, "Plugin"] = {}
falls_back = _C.Switch("cpu_fallback", False)
ADVICE = "Move the tensors with to_device, or use opforge.backends.cpu_fallback()."
_loading = threading.RLock()


class Plugin:
    def __init__(self, name: str, backend: Backend) -> None:
        tables = backend.registration
        if (tables.FORMAT, tables.DEVICE) != (REGISTRATION_FORMAT, name):
            raise ValueError(
                f"its registration has format {tables.FORMAT} for '{tables.DEVICE}', not format "
                f"{REGISTRATION_FORMAT} for '{name}'; generate it again"
            )
        self.name, self.backend = name, backend
        self.dtypes = set(_dtypes(tables.DTYPES)) - set(map(read_dtype, backend.lacking_dtypes()))
        self._pack: str = tables.PACK
        self._ops: dict[str, Any] = {
            op: (set(_dtypes(dtypes)), *rest) for op, (dtypes, *rest) in tables.OPS.items()
        }
        self._libraries: dict[tuple[str, str], OpLibrary] = {}
        self.runs_packs: bool = getattr(tables, "RUNS_PACKS", False)
        self.note: str = getattr(tables, "NOTE", "")

    def default_for(self, dtype: DType) -> DType:
        """What stands for a default dtype here: single precision, where there is no double."""
        single = _SINGLE.get(dtype.name)
        lacks_double = np.dtype(np.float64) not in self.dtypes and _SINGLE["float64"] in self.dtypes
        return single if single is not None and lacks_double else dtype

    @property
    def schedule(self) -> "Schedule | None":
        return self.backend._schedule if isinstance(self.backend, GPUBackend) else None

    def runs(self, definition: Definition, signature: Signature) -> bool:
        facts, tensors = definition.facts, (*signature.operands, *signature.results)
        if facts.pack != self._pack:
            is_held = self._takes(facts) and self.dtypes.issuperset((signature.dtype, *tensors))
            return is_held and not self._lacks_float64_for(facts, signature)
        if facts.name not in self._ops:
            return False
        dtypes, digest, _ = self._ops[facts.name]
        if digest != facts.digest:
            raise DeviceError(
                f"the '{self.name}' plug-in was generated for another version of {facts.name}; "
                "generate it again with this opforge"
            )
        is_held = signature.dtype in dtypes and self.dtypes.issuperset(tensors)
        return is_held and not self._lacks_float64_for(facts, signature)

    def _lacks_float64_for(self, facts: Facts, signature: Signature) -> bool:
        if np.dtype(np.float64) in self.dtypes or not facts.digest:
            return False
        tables = self.library(facts.pack, facts.name).tables
        return signature.dtype.name in tables.get("FLOAT64_DTYPES", "").split()

    def _takes(self, facts: Facts) -> bool:
        """Whether it runs a pack's op. The packs of opforge 0.1.0 have no source for devices."""
        if not self.runs_packs or (facts.kind == "external" and not facts.portable):
            return False
        if facts.digest is None:
            return True
        if not self.has_library(facts.pack, facts.name):
            return False
        if self.library(facts.pack, facts.name).tables["DIGEST"] != facts.digest:
            raise DeviceError(
                f"the kernels of {facts.pack}.{facts.name} for devices are not those of the pack "
                "that was imported; run `opforge build` again, and restart Python"
            )
        return True

    def function(self, op: str) -> Callable[..., Any] | None:
        """The plug-in's own for an external op."""
        name = self._ops[op][2] if op in self._ops else None
        import pkgutil  # slow to import

        return pkgutil.resolve_name(name) if name else None

    def has_library(self, pack: str, op: str) -> bool:
        if pack == self._pack:
            return op in self._ops
        is_read = (pack, op) in self._libraries
        return is_read or (self.runs_packs and source_of_pack(pack, op).exists())

    def library(self, pack: str, op: str) -> OpLibrary:
        if library := self._libraries.get((pack, op)):
            return library
        held = {dtype.name for dtype in self.dtypes}
        if pack == self._pack:
            library = registered_library(self.backend.registration, op, held)
        else:
            library = library_of_pack(source_of_pack(pack, op), held)
        return self._libraries.setdefault((pack, op), library)

    @property
    def casts(self) -> OpLibrary:
        return self.library(self._pack, CASTS)

    def find(self, kernel: _C.Kernel) -> tuple[OpLibrary, str]:
        """Its library, and its name there."""
        pack, _, op = kernel.function.__module__.rsplit(".", 2)
        return self.library(pack, op), kernel.function.__name__.removeprefix("_")


def _dtypes(names: str) -> tuple[DType, ...]:
    return tuple(map(read_dtype, names.split()))


def _entry_points() -> list["EntryPoint"]:
    from importlib.metadata import entry_points  # slow to import

    return [point for point in entry_points(group=GROUP) if point.name not in BUILTIN_DEVICES]


def installed() -> tuple[str, ...]:
    """The names of the installed plug-ins' devices. None is loaded for this."""
    return tuple(sorted({point.name for point in _entry_points()}))


def load_plugin(name: object) -> None:
    with _loading:
        if isinstance(name, str) and name in loaded:
            return
        points = {point.value: point for point in _entry_points() if point.name == name}
        if not points:
            known = ", ".join(map(repr, BUILTIN_DEVICES + installed()))
            error = ValueError if isinstance(name, str) else TypeError
            raise error(f"unknown device {name!r}; the devices are {known}")
        if len(points) > 1:
            raise DeviceError(
                f"both {' and '.join(points)} claim the device {name!r}; uninstall one"
            )
        (point,) = points.values()
        try:
            loaded[point.name] = Plugin(point.name, point.load()())
        except (Exception, SystemExit) as cause:
            raise DeviceError(
                f"the plug-in for {name!r} ({point.value}) failed to load: "
                f"{type(cause).__name__}: {cause}"
            ) from cause
