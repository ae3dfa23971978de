"""The parity tests of a plug-in device. They need pytest and mpmath."""

from opforge_testing.checks.devices import checks

__all__ = ["checks"]
