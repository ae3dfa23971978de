"""Arithmetic on the lengths of axes, which are symbolic while a compiler traces."""

from functools import reduce

from opforge_core import _shapes

Dims = tuple[int, ...]


class Lengths:
    """The work on lengths that a framework takes over if its own may be symbolic."""

    def broadcast(self, *shapes: Dims) -> Dims:
        """A ValueError if they don't."""
        return reduce(_shapes.broadcast, shapes, ())

    def symbol_type(self, value: object) -> type | None:
        """bool, int or float, if it is a symbolic number: one that notes what it is asked."""
        return None

    def unknown(self) -> int:
        """A new length, which depends on values."""
        raise ValueError("the result's shape depends on values, which are not known here")


class LengthsOf(Lengths):
    """Another's, but for those that depend on values."""

    def __init__(self, lengths: Lengths) -> None:
        self._lengths = lengths

    def broadcast(self, *shapes: Dims) -> Dims:
        return self._lengths.broadcast(*shapes)

    def symbol_type(self, value: object) -> type | None:
        return self._lengths.symbol_type(value)


PLAIN = Lengths()
