"""Finding plug-ins by their entry points, and loading each when it is first named."""

import importlib
import pkgutil
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from opforge_core import _C
from opforge_core._constants import REGISTRATION_FORMAT
from opforge_core._devices.interface import Backend, DeviceError, DType, Kernel, Library
from opforge_core._tables import Definition, Signature

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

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
        self.dtypes = set(_dtypes(tables.DTYPES)) - set(map(np.dtype, backend.lacking_dtypes()))
        self._package: str = tables.__name__
        self._pack: str = tables.PACK
        self._ops: dict[str, Any] = {
            op: (set(_dtypes(dtypes)), *rest) for op, (dtypes, *rest) in tables.OPS.items()
        }
        self._libraries: dict[str, Library] = {}

    def default_for(self, dtype: DType) -> DType:
        """What stands for a default dtype here: single precision, where there is no double."""
        single = _SINGLE.get(dtype.name)
        lacks_double = np.dtype(np.float64) not in self.dtypes and _SINGLE["float64"] in self.dtypes
        return single if single is not None and lacks_double else dtype

    def runs(self, definition: Definition, signature: Signature) -> bool:
        facts = definition.facts
        if facts.pack != self._pack or facts.name not in self._ops:
            return False
        dtypes, digest, _ = self._ops[facts.name]
        if digest != facts.digest:
            raise DeviceError(
                f"the '{self.name}' plug-in was generated for another version of {facts.name}; "
                "generate it again with this opforge"
            )
        tensors = (*signature.operands, *signature.results)
        return signature.dtype in dtypes and self.dtypes.issuperset(tensors)

    def function(self, op: str) -> Callable[..., Any] | None:
        """The plug-in's own for an external op."""
        name = self._ops[op][2] if op in self._ops else None
        return pkgutil.resolve_name(name) if name else None

    def kernel(self, op: str, name: str, on_arrays: Callable[..., Any]) -> Kernel:
        library = self._libraries.get(op) or self._libraries.setdefault(op, self._library(op))
        return Kernel(name, *library.signatures[name], library, on_arrays)

    def _library(self, op: str) -> Library:
        """Without the kernels of dtypes that the hardware lacks, which wouldn't compile."""
        module = importlib.import_module(f"{self._package}.kernels.{op}")
        signatures, functions, entries = {}, dict[str, str](), []
        for name, (inputs, outputs, callees, entry) in module.KERNELS.items():
            if self.dtypes.issuperset(_dtypes(f"{inputs} {outputs}")):
                signatures[name] = _dtypes(inputs), _dtypes(outputs)
                functions |= {callee: module.FUNCTIONS[callee] for callee in callees.split()}
                entries.append(entry)
        return Library("\n".join([*functions.values(), *entries]), signatures)


def _dtypes(names: str) -> tuple[DType, ...]:
    return tuple(map(np.dtype, names.split()))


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
