"""Running a function on NumPy arrays in opforge or another framework, with its gradients."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec

import opforge
from opforge_core._face_rules import FACES, ONLY_DEVICES
from opforge_testing.frameworks.base import Framework

TITLES = {"opforge": "opforge", **FACES}


class UnavailableError(Exception):
    """Says why something can't be tried. That is no fault of the op."""


@cache
def absence(name: str) -> str | None:
    """Why the framework can't be used, if it can't."""
    if find_spec(name) is None:
        return f"{TITLES[name]} is not installed"
    try:
        import_module(name)
    except Exception as error:
        return f"{TITLES[name]} can't be imported: {one_line(error)}"
    try:
        opforge.empty(0, bool, ONLY_DEVICES.get(name, "cpu"))
    except (ValueError, opforge.backends.DeviceError) as error:
        return one_line(error)
    return None


@cache
def load(name: str, device: str = "cpu") -> Framework:
    """Only opforge and PyTorch take a device."""
    if reason := absence(name):
        raise UnavailableError(reason)
    framework: Framework = import_module(f"{__name__}.on_{name}").FRAMEWORK
    return framework if device == "cpu" else type(framework)(device)


def one_line(error: BaseException) -> str:
    if isinstance(error, UnavailableError):
        return str(error)
    first = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first[:200]}"
