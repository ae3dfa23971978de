"""A YAML file as a tree of text with positions.

Scalars stay text, and each key reads its own: YAML's guesses make `1e-6` a string and `on` a bool.
"""

import codecs
import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import yaml

from opforge_codegen import limits
from opforge_codegen.diagnostics import Diagnostics, Location, SourceFile, SpecError
from opforge_codegen.ir.model import Text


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
_TOO_DEEP = f"nested more than {limits.YAML_DEPTH} levels deep"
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
    file = SourceFile(
        str(path), tuple(_LINE_BREAK.split(text)), hashlib.sha256(content).hexdigest()
    )
    if control := yaml.reader.Reader.NON_PRINTABLE.search(text):
        before = _LINE_BREAK.split(text[: control.start()])
        where = Location(file, len(before) - 1, len(before[-1]))
        raise SpecError(where, f"the character U+{ord(control[0]):04X} is not allowed in YAML")
    try:
        return _Composer(file, text, diagnostics).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(file, error) from None


def is_unchanged(file: SourceFile) -> bool:
    path = Path(file.name)
    return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == file.digest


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
    elif "\xa0" in "".join(file.lines[max(0, where.line - 1) : where.line + 1]):
        message += "; this line or the one above has a no-break space, which YAML takes for text"
    elif "mapping values" in message:
        message += "; check the indentation, and quote text that contains ': '"
    elif error.context and error.context_mark:
        message += f", {error.context} that starts on line {error.context_mark.line + 1}"
    return SpecError(where, message)


def _height(node: Node) -> int:
    if isinstance(node, Text):
        return 0
    children = node.items if isinstance(node, Items) else node.values.values()
    return 1 + max(map(_height, children), default=0)


class _Composer:
    def __init__(self, file: SourceFile, text: str, diagnostics: Diagnostics) -> None:
        self._file = file
        self._diagnostics = diagnostics
        self._events: Iterator[Any] = iter(yaml.parse(text, Loader=_LOADER))
        self._anchors: dict[str, tuple[Node, int, int]] = {}  # each with its share of the counts
        self._values = self._characters = 0  # so far, with aliases expanded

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
        is_scalar, mark = isinstance(event, yaml.ScalarEvent), event.start_mark
        where = Location(self._file, mark.line, mark.column, len(event.value) if is_scalar else 1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise SpecError(where, f"no finished anchor &{event.anchor} comes before this")
            node, values, characters = self._anchors[event.anchor]
            self._count(values, characters, where)
            return node
        if depth > limits.YAML_DEPTH:
            raise SpecError(where, _TOO_DEEP)
        if event.tag and "python/" in event.tag:
            raise SpecError(where, "a spec holds only text, lists and mappings; remove the tag")
        values, characters = self._values, self._characters
        if is_scalar:
            self._count(1, where.width, where)
            node = self._scalar(event, where)
        else:
            self._count(1, 0, where)
            if isinstance(event, yaml.SequenceStartEvent):
                node = Items(tuple(self._children(depth)), where)
            else:
                node = self._table(self._children(depth), where)
        if event.anchor:
            self._anchors[event.anchor] = node, self._values - values, self._characters - characters
            if _height(node) > limits.YAML_DEPTH:  # only anchors can stack up beyond the nesting
                raise SpecError(where, f"{_TOO_DEEP}, with aliases expanded")
        return node

    def _count(self, values: int, characters: int, where: Location) -> None:
        self._values += values
        self._characters += characters
        if self._values > limits.YAML_NODES:
            raise SpecError(where, f"over {limits.YAML_NODES:,} values, with aliases expanded")
        if self._characters > limits.YAML_CHARACTERS:
            size = limits.YAML_CHARACTERS >> 20
            raise SpecError(where, f"over {size} MiB of text, with aliases expanded")

    def _children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._node(event, depth + 1)

    def _scalar(self, event: Any, where: Location) -> Text:
        if not (event.style or event.anchor or event.tag):
            return Text(event.value, where)
        line, column = where.line, where.column
        if event.style in ("|", ">") and event.value.strip():
            line += 1
            column = len(self._file.lines[line]) - len(self._file.lines[line].lstrip())
        elif (event.anchor or event.tag) and (
            prefix := _ANCHORS_AND_TAGS.match(self._file.lines[line], column)
        ):
            column = prefix.end()
        return Text(event.value, Location(self._file, line, column, where.width))

    def _table(self, children: Iterator[Node], where: Location) -> Table:
        table = Table({}, {}, where)
        merged: list[tuple[Text, Node]] = []
        for key, value in zip(children, children, strict=False):
            if not isinstance(key, Text):
                self._diagnostics.report(key.where, "", "a key must be plain text")
            elif key.value == "<<":
                merged += [(key, v) for v in (value.items if isinstance(value, Items) else [value])]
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
        merged_by: dict[str, Text] = {}
        for merge, source in merged:
            if not isinstance(source, Table):
                raise SpecError(source.where, "'<<' merges mappings, and this is not one")
            for key, value in source.pairs():
                if key.value not in table.keys:
                    table.keys[key.value], table.values[key.value] = key, value
                    merged_by[key.value] = merge
                elif merged_by.get(key.value, merge) is not merge and (
                    table.values[key.value] is not value
                ):
                    # YAML readers disagree on which would count.
                    message = f"an earlier '<<' gives '{key.value}' too; write '<<: [*a, *b]'"
                    self._diagnostics.report(merge.where, "", message)
        return table
