"""Plug-in devices: using one, and writing one. docs/devices.md explains both."""

from opforge_core._devices import registry as _registry
from opforge_core._devices.interface import (
    Backend,
    DeviceError,
    GPUBackend,
    Kernel,
    Library,
    UnsupportedError,
    View,
)
from opforge_core._modes import Mode as _Mode

__all__ = [
    "Backend",
    "DeviceError",
    "GPUBackend",
    "Kernel",
    "Library",
    "UnsupportedError",
    "View",
    "cpu_fallback",
    "devices",
]


def devices() -> tuple[str, ...]:
    """The built-in devices, and those of the installed plug-ins, which this doesn't load."""
    return _registry.BUILTIN_DEVICES + _registry.installed()


def cpu_fallback(enabled: bool = True) -> _Mode:
    """A context manager, and a decorator, within which a plug-in borrows what it lacks from `cpu`.

    The operands are copied there and the results back.
    """
    return _Mode(_registry.falls_back, enabled)
