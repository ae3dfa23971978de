"""Filling in a kernel's template."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import jinja2

from opforge_core._devices.libraries import Entry, OpLibrary
from opforge_core._dtypes import read_dtype

HEADER = Path(__file__).with_name("schedule.h")
WIDEST_LOAD = 16  # bytes
_MOST_WEIGHT = 1200  # of a group; more would only cost registers and time to compile
_TYPES = {
    "float16": "uint16_t",
    "bfloat16": "uint16_t",
    "float32": "float",
    "float64": "double",
    "complex64": "of_c64",
    "complex128": "of_c128",
    "bool": "bool",
}


def value_type(dtype: str) -> str:
    return _TYPES.get(dtype, f"{dtype}_t")


def stored_type(dtype: str) -> str:
    return "uint8_t" if dtype == "bool" else value_type(dtype)


@cache
def itemsize(dtype: str) -> int:
    return read_dtype(dtype).itemsize


def addition(dtype: str) -> str:
    """A statement that adds `value` to `*sum`."""
    if dtype.startswith("complex"):
        return "sum->re += value.re; sum->im += value.im;"
    if "int" in dtype:
        return f"*sum = ({value_type(dtype)})((uint64_t)*sum + (uint64_t)value);"
    return "*sum = *sum || value;" if dtype == "bool" else "*sum += value;"


def group_width(dtypes: Iterable[str], weight: int) -> int:
    """How many elements a thread takes at once."""
    width = WIDEST_LOAD // max(map(itemsize, dtypes))
    while width > 1 and width * weight > _MOST_WEIGHT:
        width //= 2
    return width


class Operand(NamedTuple):
    number: int
    dtype: str  # in memory

    @property
    def stored_type(self) -> str:
        return stored_type(self.dtype)

    @property
    def itemsize(self) -> int:
        return itemsize(self.dtype)

    def element(self, further: str = "") -> str:
        """The current one, or the one that is some bytes further."""
        address = " + ".join(filter(None, [f"buffer{self.number}", f"at{self.number}", further]))
        return f"*(OF_GLOBAL {self.stored_type} *)({address})"


def operands_of(dtypes: Iterable[str]) -> list[Operand]:
    return [Operand(*each) for each in enumerate(dtypes)]


class Code(NamedTuple):
    """A C expression."""

    text: str
    dtype: str


class Source(NamedTuple):
    name: str  # of its kernel; it changes whenever the kernel's code would
    texts: tuple[str, ...]  # in order. Sources that are compiled together need each text once.


class Printer:
    """Of one kernel. It notes the functions that the kernel calls."""

    def __init__(self, header_digest: str, casts: OpLibrary) -> None:
        self._header_digest, self._casts = header_digest, casts
        self.texts: list[str] = []

    def cast(self, code: Code, dtype: str) -> str:
        if code.dtype == dtype:
            return code.text
        entry, kind = self._casts.entries[f"{code.dtype}_to_{dtype}"], value_type(dtype)
        self.texts += [
            *entry.sources,
            f"OF_INLINE {kind} of_cast_{entry.name}({value_type(code.dtype)} x) "
            f"{{ {kind} y; of_element_{entry.name}(x, &y); return y; }}",
        ]
        return f"of_cast_{entry.name}({code.text})"

    def call(
        self, entry: Entry, arguments: Sequence[Code], targets: Sequence[Code], deferring: str = ""
    ) -> str:
        """A statement. `deferring` is one that runs if the element is deferred."""
        self.texts += entry.sources
        results = [Code(f"result{i}", dtype) for i, dtype in enumerate(entry.outputs)]
        given = [self.cast(*pair) for pair in zip(arguments, entry.inputs, strict=True)]
        call = f"of_element_{entry.name}({', '.join([*given, *(f'&{r.text}' for r in results)])})"
        declared = " ".join(f"{value_type(each.dtype)} {each.text} = {{0}};" for each in results)
        called = f"if (!{call}) {deferring}" if deferring else f"{call};"
        return f"{{ {declared} {called} {self.assignment(targets, results)} }}"

    def assignment(self, targets: Sequence[Code], values: Sequence[Code]) -> str:
        pairs = zip(targets, values, strict=True)
        statements = (f"{to.text} = {self.cast(value, to.dtype)};" for to, value in pairs)
        return f"{{ {' '.join(statements)} }}"

    def source(self, label: str, template: str, **values: object) -> Source:
        """The template calls its kernel OF_SELF, which also starts its other global names."""
        kernel = _templates().get_template(f"{template}.c.j2").render(values)
        texts = tuple(dict.fromkeys(self.texts))
        digest = hashlib.sha256(repr((self._header_digest, texts, kernel)).encode()).hexdigest()
        name = f"of_{label[:40]}_{digest[:24]}"
        return Source(name, (*texts, re.sub(r"\bOF_SELF", name, kernel)))


def _words(singles: str, first: int = 0, **for_each: Sequence[object]) -> SimpleNamespace:
    """Names for a table's words from the `first` on; and `end`, the number of the next."""
    found: dict[str, object] = {
        name: f"OF_WORD({i})" for i, name in enumerate(singles.split(), first)
    }
    end = first + len(found)
    for name, items in for_each.items():
        found[name] = [f"OF_WORD({end + i})" for i in range(len(items))]
        end += len(items)
    return SimpleNamespace(**found, end=end)


def _cursors(operands: Iterable[Operand], stem: str = "at") -> list[str]:
    return [f"{stem}{operand.number}" for operand in operands]


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {"words": _words, "cursors": _cursors}
    return environment
