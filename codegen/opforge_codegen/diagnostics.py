"""Mistakes in a spec, and warnings: where they are, and how they are shown."""

import difflib
import heapq
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from opforge_codegen import limits


@dataclass(frozen=True, eq=False)
class SourceFile:
    name: str
    lines: tuple[str, ...] = field(repr=False)
    digest: str = ""  # of the bytes that were read


class Location(NamedTuple):
    """A place in a file, counted from 0.

    A place inside a scalar is kept as the scalar's start, its text and an offset into that.
    Quoting, folding and indentation shift such places, and only an error needs them worked out.
    """

    file: SourceFile
    line: int
    column: int
    width: int = 1
    scalar: str = ""
    offset: int = 0

    def resolve(self) -> tuple[int, int]:
        places = _places(self.file, self.line, self.column, self.scalar)
        return places[self.offset] if 0 <= self.offset < len(places) else (self.line, self.column)

    def __str__(self) -> str:
        line, column = self.resolve()
        return f"{self.file.name}:{line + 1}:{column + 1}"


@lru_cache(maxsize=64)
def _places(file: SourceFile, line: int, column: int, scalar: str) -> list[tuple[int, int]]:
    """The line and column of each of a scalar's characters, as far as they can be found."""
    places, found = [], (line, column)
    for character in scalar:
        if not character.isspace():
            while line < len(file.lines) and (at := file.lines[line].find(character, column)) < 0:
                line, column = line + 1, 0
            if line >= len(file.lines):
                break
            found, column = (line, at), at + 1
        places.append(found)
    return places


class SpecError(Exception):
    """One mistake."""

    def __init__(self, where: Location, message: str) -> None:
        super().__init__(message)
        self.where = where
        self.message = message


class AlreadyReportedError(Exception):
    """Abandons work that depends on something whose mistake has been reported."""


class CommandError(Exception):
    """Ends a command with this text on stderr and exit status 1."""


class Diagnostics:
    """Collects mistakes, so that one run reports them all."""

    def __init__(self) -> None:
        self._messages: dict[tuple[Location, str], str] = {}
        self._warnings: dict[tuple[Location, str], None] = {}

    def warn(self, where: Location, subject: str, message: str) -> None:
        """For what has a meaning, but probably not the one that its author had in mind."""
        if len(self._warnings) < limits.MISTAKES:
            self._warnings[where, f"{subject}: {message}"] = None

    @property
    def warnings(self) -> tuple[str, ...]:
        ordered = sorted(self._warnings, key=lambda item: (item[0].file.name, item[0].resolve()))
        return tuple(_render(where, text, "warning") for where, text in ordered)

    def report(self, where: Location, subject: str, message: str, *, once: bool = False) -> None:
        """With `once`, further such reports at this place are dropped."""
        text = f"{subject}: {message}" if subject else message
        self._messages.setdefault((where, "" if once else message), text)
        if len(self._messages) >= limits.MISTAKES:
            raise CommandError(f"{self.as_error()}; the rest was not checked")

    def catching(self, subject: str = "") -> "_Catching":
        """Report a mistake raised in the block, and go on after it."""
        return _Catching(self, subject)

    def absorb(self, error: BaseException | None, subject: str) -> bool:
        """Whether the error is a spec's mistake, which is then reported."""
        if isinstance(error, SpecError):
            # One bad expression fails once for each dtype.
            self.report(error.where, subject, error.message, once=True)
        return isinstance(error, SpecError | AlreadyReportedError)

    @property
    def has_any(self) -> bool:
        return bool(self._messages)

    def raise_if_any(self) -> None:
        if self._messages:
            raise self.as_error()

    def as_error(self) -> CommandError:
        ordered = sorted(
            self._messages.items(), key=lambda item: (item[0][0].file.name, item[0][0].resolve())
        )
        shown = [_render(where, text) for (where, _), text in ordered]
        return CommandError("\n".join([*shown, f"{counted(len(shown), 'mistake')} found"]))


class _Catching:
    def __init__(self, diagnostics: Diagnostics, subject: str) -> None:
        self._diagnostics = diagnostics
        self._subject = subject

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        return error is not None and self._diagnostics.absorb(error, self._subject)


_WIDEST_EXCERPT = 160
_LONGEST_MESSAGE = 600
_CLOSELY_COMPARED = 20


def _render(where: Location, text: str, severity: str = "error") -> str:
    line, column = where.resolve()
    if len(text) > _LONGEST_MESSAGE:
        text = f"{text[: _LONGEST_MESSAGE // 2]} ... {text[-_LONGEST_MESSAGE // 2 :]}"
    # A message may quote the spec, and must stay one line that a terminal only shows.
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    heading = f"{where}: {severity}: {text}"
    if line >= len(where.file.lines) or not where.file.lines[line].strip():
        return heading
    skipped = max(0, column - _WIDEST_EXCERPT // 2)
    excerpt = where.file.lines[line][skipped : skipped + _WIDEST_EXCERPT]
    excerpt = "".join(c if c.isprintable() else " " for c in excerpt)
    column -= skipped
    width = max(1, min(where.width, len(excerpt) - column))
    return f"{heading}\n{excerpt}\n{' ' * column}^{'~' * (width - 1)}"


def show_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(warning, file=sys.stderr)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def suggest(word: str, choices: Iterable[str], otherwise: str = "") -> str:
    """The tail of a message: the likeliest of `choices`, or else the hint `otherwise`."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    word, candidates = word.lower()[: 2 * limits.NAME_LENGTH], list(by_lower_case)
    if len(candidates) > 20 * _CLOSELY_COMPARED:  # difflib is slow, so shortlist by letter pairs
        pairs = {word[i : i + 2] for i in range(len(word) - 1)}
        candidates = heapq.nlargest(
            _CLOSELY_COMPARED, candidates, lambda c: 3 * sum(map(c.__contains__, pairs)) - len(c)
        )
    for candidate in difflib.get_close_matches(word, candidates, n=5):
        if _is_close(word, candidate):
            return f"; did you mean '{by_lower_case[candidate]}'?"
    return f"; {otherwise}" if otherwise else ""


def _is_close(word: str, other: str) -> bool:
    """Of two that are somewhat alike: whether one could be a slip for the other, or cut short."""
    letters, others = Counter(word), Counter(other)
    extra, missing = (letters - others).total(), (others - letters).total()
    # One letter in the middle may stand for two, as in "alfa".
    is_by_ear = (extra, missing) == (1, 2) and (word[0], word[-1]) == (other[0], other[-1])
    return max(extra, missing) <= max(1, len(word) // 5) or is_by_ear or other.startswith(word)


def one_of(word: str, choices: Iterable[str]) -> str:
    """The tail of a message about a word that had to be one of a few."""
    choices = list(choices)
    return suggest(word, choices, f"use one of {', '.join(choices)}")
