"""The array API standard's inspection namespace."""

from typing import Any

import numpy as np

from opforge._dtypes import DType, Kind, isdtype
from opforge_core import _C
from opforge_core._devices.registry import loaded
from opforge_core._dtypes import NUMPY_DTYPES


class NamespaceInfo:
    """What `opforge.__array_namespace_info__()` gives."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> str:
        return "cpu"

    def devices(self) -> tuple[str, ...]:
        """Those that have the whole standard. `opforge.backends.devices()` lists all."""
        return "cpu", "numpy"

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        names = {
            "real floating": "float64",
            "complex floating": "complex128",
            "integral": "int64",
            "indexing": "int64",
        }
        usual = {kind: _C.empty((), name, device or "meta").dtype for kind, name in names.items()}
        if device in loaded:
            return {kind: loaded[device].default_for(dtype) for kind, dtype in usual.items()}
        return usual

    def dtypes(self, *, device: str | None = None, kind: Kind | None = None) -> dict[str, DType]:
        """The standard's dtypes, which leave out float16 and bfloat16."""
        _C.empty((), bool, "cpu" if device is None else device)  # refuses an unknown device
        held = loaded[device].dtypes if device in loaded else NUMPY_DTYPES
        standard = (dtype for dtype in NUMPY_DTYPES if dtype != np.float16 and dtype in held)
        return {dtype.name: dtype for dtype in standard if kind is None or isdtype(dtype, kind)}
