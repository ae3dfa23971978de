"""Python values as source, laid out the way that ruff's formatter leaves them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

_WIDTH = 100


@dataclass(frozen=True)
class Code:
    """Source that is printed as it is."""

    text: str


@dataclass(frozen=True)
class Construct:
    """A call to a class."""

    name: str
    positional: tuple[object, ...] = ()
    keywords: Mapping[str, object] = field(default_factory=dict)


def source(value: object, prefix: str = "", suffix: str = "", indent: str = "") -> str:
    """On one line if it fits, and otherwise with a line for each item."""
    return _laid_out(_piece(value), prefix, suffix, indent)


def one_line(value: object) -> str:
    return _flat(_piece(value))


def tuple_of(codes: Sequence[str]) -> str:
    return f"({codes[0]},)" if len(codes) == 1 else f"({', '.join(codes)})"


class _Group(NamedTuple):
    flat: str
    opening: str
    items: list[tuple[str, "_Group | str"]]  # each with its label
    closing: str


def _laid_out(piece: _Group | str, prefix: str, suffix: str, indent: str) -> str:
    if isinstance(piece, str):
        return f"{indent}{prefix}{piece}{suffix}"
    if len(line := f"{indent}{prefix}{piece.flat}{suffix}") <= _WIDTH:
        return line
    inner = [_laid_out(item, label, ",", indent + "    ") for label, item in piece.items]
    first, last = f"{indent}{prefix}{piece.opening}", f"{indent}{piece.closing}{suffix}"
    return "\n".join([first, *inner, last])


def _piece(value: object) -> _Group | str:
    if isinstance(value, str):
        return string_literal(value)
    if isinstance(value, tuple):
        items = [("", string_literal(v) if type(v) is str else _piece(v)) for v in value]
        return _group("(", items, ")", "," if len(value) == 1 else "")
    if isinstance(value, float):
        return _float(value)
    if isinstance(value, int):
        return repr(value)
    if isinstance(value, Construct):
        items = [("", _piece(item)) for item in value.positional]
        items += [(f"{name}=", _piece(item)) for name, item in value.keywords.items()]
        return _group(f"{value.name}(", items, ")")
    if isinstance(value, dict):
        return _group("{", [(f"{_piece(k)}: ", _piece(item)) for k, item in value.items()], "}")
    match value:
        case Code(text):
            return text
        case complex():
            return f"complex({_float(value.real)}, {_float(value.imag)})"
        case slice():
            return f"slice{_flat(_piece((value.start, value.stop, value.step)))}"
    return "..." if value is ... else repr(value)


def _group(
    opening: str, items: list[tuple[str, _Group | str]], closing: str, comma: str = ""
) -> _Group:
    inner = ", ".join([label + (i if isinstance(i, str) else i.flat) for label, i in items])
    return _Group(f"{opening}{inner}{comma}{closing}", opening, items, closing)


def _flat(piece: _Group | str) -> str:
    return piece if isinstance(piece, str) else piece.flat


def _float(value: float) -> str:
    return repr(value).replace("e+", "e") if math.isfinite(value) else f'float("{value}")'


@lru_cache(maxsize=4096)
def string_literal(text: str) -> str:
    return f'"{escaped(text)}"'


def escaped(text: str) -> str:
    """Text as it is written between double quotes, with all that is invisible spelt out."""
    text = text.replace("\\", "\\\\").replace('"', '\\"')
    if text.isprintable():
        return text
    return "".join([c if c.isprintable() else ascii(c)[1:-1] for c in text])
