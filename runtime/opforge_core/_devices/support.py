"""The dtypes in which a device runs an op."""

from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._catalogue import find_op
from opforge_core._devices.registry import loaded
from opforge_core._dtypes import DTYPES
from opforge_core._tables import Definition


def supported_dtypes(op: str | object, device: str = "cpu") -> tuple[np.dtype[Any], ...]:
    """The input dtypes that an op accepts on a device. `op` is the function, or its name."""
    _C.empty((), bool, device)  # refuses an unknown device
    found = find_op(op) if isinstance(op, str) else op
    if not isinstance(found, _C.Op):
        raise TypeError(f"supported_dtypes takes an op or its name, not {op!r}")
    return dtypes_on(found._definition, device)


def dtypes_on(definition: Definition, device: str) -> tuple[np.dtype[Any], ...]:
    if device == "meta" and definition.facts.shape_needs_values:
        return ()
    plugin = loaded.get(device)
    computed = {s.dtype for s in definition.signatures if not plugin or plugin.runs(definition, s)}
    held = (dtype for dtype in DTYPES if not plugin or dtype in plugin.dtypes)
    return tuple(dtype for dtype in held if definition.promotion.get(dtype, dtype) in computed)
