"""The dtypes in which a device runs an op."""

from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._catalogue import find_op
from opforge_core._constants import DTYPE_NAMES
from opforge_core._devices.registry import loaded
from opforge_core._dtypes import read_dtype
from opforge_core._tables import Definition


def supported_dtypes(op: str | object, device: str = "cpu") -> tuple[np.dtype[Any], ...]:
    """The input dtypes that an op accepts on a device. `op` is the function, or its name."""
    _C.empty((), bool, device)  # refuses an unknown device
    found = find_op(op) if isinstance(op, str) else op
    if not isinstance(found, _C.Op):
        raise TypeError(f"supported_dtypes takes an op or its name, not {op!r}")
    return tuple(map(read_dtype, accepted_names(found._definition, device)))


def accepted_names(definition: Definition, device: str = "cpu") -> list[str]:
    """The names of the input dtypes that the op accepts there."""
    if device == "meta" and definition.facts.shape_needs_values:
        return []
    held, computed = set(DTYPE_NAMES), definition.signatures.names
    if plugin := loaded.get(device):
        held = {dtype.name for dtype in plugin.dtypes}
        signatures = filter(None, map(definition.signatures.find, held))
        computed = [each.dtype.name for each in signatures if plugin.runs(definition, each)]
    promoted = {given.name: compute.name for given, compute in definition.promotion.items()}
    return [name for name in DTYPE_NAMES if name in held and promoted.get(name, name) in computed]
