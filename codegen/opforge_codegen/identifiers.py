"""Names for generated code, which stay close to the spec's own."""

import keyword
from collections.abc import Iterable
from functools import lru_cache

_KEYWORDS = frozenset(keyword.kwlist)


class Names:
    """Hands out distinct identifiers."""

    def __init__(self, taken: Iterable[str] = (), reserved: frozenset[str] = frozenset()) -> None:
        self._taken = set(taken)
        self._reserved = reserved
        self._last_numbers: dict[str, int] = {}

    def copy(self) -> "Names":
        return Names(self._taken, self._reserved)

    def fresh(self, wanted: str) -> str:
        name = stem = plain_name(wanted)
        while name in self._taken or name in self._reserved or name in _KEYWORDS:
            number = self._last_numbers[stem] = self._last_numbers.get(stem, 1) + 1
            name = f"{stem}_{number}"
        self._taken.add(name)
        return name


@lru_cache(maxsize=4096)
def plain_name(wanted: str) -> str:
    """An ASCII identifier with no leading underscore, which generated code keeps for its own."""
    stem = wanted.replace(":", "_").lstrip("_")
    return stem if stem.isascii() and stem.isidentifier() else "t"
