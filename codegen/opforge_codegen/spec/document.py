"""A YAML file as a tree of text with positions.

Scalars stay text, and each key reads its own: YAML's guesses make `1e-6` a string and `on` a bool.
"""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import yaml

from opforge_codegen import limits
from opforge_codegen.diagnostics import Diagnostics, Location, SourceFile, SpecError
from opforge_codegen.model import Text


@dataclass(frozen=True)
class Items:
    items: tuple["Node", ...]
    where: Location


@dataclass(frozen=True)
class Table:
    keys: dict[str, Text]
    values: dict[str, "Node"]
    where: Location

    def pairs(self) -> Iterator[tuple[Text, "Node"]]:
        return ((key, self.values[name]) for name, key in self.keys.items())


Node: TypeAlias = Text | Items | Table

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_LINE_BREAK = re.compile("[\n\x85\u2028\u2029]")
_ANCHORS_AND_TAGS = re.compile(r"(?:[&!]\S*\s+)*")
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_document(path: Path, diagnostics: Diagnostics) -> Node:
    """Raises OSError if the file can't be read, and SpecError if it isn't YAML."""
    with path.open("rb") as stream:
        content = stream.read(limits.FILE_BYTES + 1)
    start = Location(SourceFile(str(path), ()), 0, 0)
    if len(content) > limits.FILE_BYTES:
        raise SpecError(start, f"the file is over {limits.FILE_BYTES >> 20} MiB; use include")
    text = re.sub("\r\n?", "\n", _decode(content, start.file))
    file = SourceFile(str(path), tuple(_LINE_BREAK.split(text)))
    if control := yaml.reader.Reader.NON_PRINTABLE.search(text):
        before = _LINE_BREAK.split(text[: control.start()])
        where = Location(file, len(before) - 1, len(before[-1]))
        raise SpecError(where, f"the character U+{ord(control[0]):04X} is not allowed in YAML")
    try:
        return _Composer(file, text, diagnostics).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(file, error) from None


def _decode(content: bytes, file: SourceFile) -> str:
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if content.startswith(mark)), None)
    if encoding is None and b"\0" in content[:2]:
        encoding = "utf-16-be" if content[0] == 0 else "utf-16-le"
    try:
        return content.decode(encoding or "utf-8").lstrip("\ufeff")
    except UnicodeDecodeError as error:
        before = content[: error.start].split(b"\n")
        raise SpecError(
            Location(file, len(before) - 1, len(before[-1])),
            f"byte 0x{content[error.start]:02x} is not valid {error.encoding.upper()}; "
            "save the file as UTF-8",
        ) from None


def _syntax_error(file: SourceFile, error: yaml.MarkedYAMLError) -> SpecError:
    mark = error.problem_mark or error.context_mark
    where = Location(file, mark.line, mark.column) if mark else Location(file, 0, 0)
    line = file.lines[where.line] if where.line < len(file.lines) else ""
    message = f"invalid YAML: {error.problem}"
    if "\t" in line[: where.column + 1]:
        message += "; indent with spaces, not tabs"
    elif "mapping values" in message:
        message += "; check the indentation, and quote text that contains ': '"
    elif error.context and error.context_mark:
        message += f", {error.context} that starts on line {error.context_mark.line + 1}"
    return SpecError(where, message)


class _Composer:
    def __init__(self, file: SourceFile, text: str, diagnostics: Diagnostics) -> None:
        self._file = file
        self._diagnostics = diagnostics
        self._events: Iterator[Any] = iter(yaml.parse(text, Loader=_LOADER))
        self._anchors: dict[str, tuple[Node, int]] = {}
        self._expanded_size = 0

    def document(self) -> Node:
        next(self._events)
        found: list[Node] = []
        while isinstance(next(self._events), yaml.DocumentStartEvent):
            node = self._node(next(self._events), 0)
            next(self._events)
            if not isinstance(node, Text) or node.value:
                found.append(node)
        if not found:
            raise SpecError(Location(self._file, 0, 0), "the file is empty")
        if len(found) > 1:
            raise SpecError(found[1].where, "a spec is one YAML document; remove the '---' above")
        return found[0]

    def _node(self, event: Any, depth: int) -> Node:
        where = Location(self._file, event.start_mark.line, event.start_mark.column)
        if depth > limits.YAML_DEPTH:
            raise SpecError(where, f"nested more than {limits.YAML_DEPTH} levels deep")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise SpecError(where, f"no finished anchor &{event.anchor} comes before this")
            node, size = self._anchors[event.anchor]
            self._count(size, where)
            return node
        size_before = self._expanded_size
        self._count(1, where)
        if event.tag and "python/" in event.tag:
            raise SpecError(where, "a spec holds only text, lists and mappings; remove the tag")
        if isinstance(event, yaml.ScalarEvent):
            node = self._scalar(event, where)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Items(tuple(self._children(depth)), where)
        else:
            node = self._table(self._children(depth), where)
        if event.anchor:
            self._anchors[event.anchor] = node, self._expanded_size - size_before
        return node

    def _count(self, nodes: int, where: Location) -> None:
        self._expanded_size += nodes
        if self._expanded_size > limits.YAML_NODES:
            raise SpecError(where, f"over {limits.YAML_NODES:,} values, with aliases expanded")

    def _children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._node(event, depth + 1)

    def _scalar(self, event: Any, where: Location) -> Text:
        line, column = where.line, where.column
        if event.style in ("|", ">") and event.value.strip():
            line += 1
            column = len(self._file.lines[line]) - len(self._file.lines[line].lstrip())
        elif (event.anchor or event.tag) and (
            prefix := _ANCHORS_AND_TAGS.match(self._file.lines[line], column)
        ):
            column = prefix.end()
        return Text(event.value, Location(self._file, line, column, len(event.value)))

    def _table(self, children: Iterator[Node], where: Location) -> Table:
        table = Table({}, {}, where)
        merged: list[Node] = []
        for key, value in zip(children, children, strict=False):
            if not isinstance(key, Text):
                self._diagnostics.report(key.where, "", "a key must be plain text")
            elif key.value == "<<":
                merged += value.items if isinstance(value, Items) else [value]
            elif key.value in table.keys:
                first = table.keys[key.value].where.line + 1
                self._diagnostics.report(
                    key.where,
                    "",
                    f"duplicate key '{key.value}', given on line {first} and again on line "
                    f"{key.where.line + 1}; keep one",
                )
            else:
                table.keys[key.value], table.values[key.value] = key, value
        for source in merged:
            if not isinstance(source, Table):
                raise SpecError(source.where, "'<<' merges mappings, and this is not one")
            for key, value in source.pairs():
                table.keys.setdefault(key.value, key)
                table.values.setdefault(key.value, value)
        return table
