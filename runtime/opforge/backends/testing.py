"""The parity tests of a plug-in device. They need pytest and mpmath."""

from opforge._parity.devices import checks

__all__ = ["checks"]
