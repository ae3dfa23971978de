"""Python values as source, laid out the way that ruff's formatter leaves them."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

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
    line, brackets = f"{indent}{prefix}{_flat(value)}{suffix}", _brackets(value)
    if len(line) <= _WIDTH or brackets is None:
        return line
    opening, items, closing = brackets
    inner = [source(item, label, ",", indent + "    ") for label, item in items]
    return "\n".join([f"{indent}{prefix}{opening}", *inner, f"{indent}{closing}{suffix}"])


def _brackets(value: object) -> tuple[str, list[tuple[str, object]], str] | None:
    if isinstance(value, Construct):
        keywords = [(f"{name}=", item) for name, item in value.keywords.items()]
        return f"{value.name}(", [*(("", item) for item in value.positional), *keywords], ")"
    if isinstance(value, Mapping):
        return "{", [(f"{_flat(key)}: ", item) for key, item in value.items()], "}"
    if isinstance(value, tuple):
        return "(", [("", item) for item in value], ")"
    return None


def _flat(value: object) -> str:
    if brackets := _brackets(value):
        opening, items, closing = brackets
        comma = "," * (isinstance(value, tuple) and len(value) == 1)
        return f"{opening}{', '.join(label + _flat(item) for label, item in items)}{comma}{closing}"
    match value:
        case Code(text):
            return text
        case str():
            return json.dumps(value)
        case float() if not math.isfinite(value):
            return f'float("{value}")'
        case float():
            return repr(value).replace("e+", "e")
        case complex():
            return f"complex({_flat(value.real)}, {_flat(value.imag)})"
        case slice():
            return f"slice{_flat((value.start, value.stop, value.step))}"
    return "..." if value is ... else repr(value)
