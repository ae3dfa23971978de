"""Mistakes in a spec: where they are, and how they are shown."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass(frozen=True, eq=False)
class SourceFile:
    name: str
    lines: tuple[str, ...] = field(repr=False)


class Location(NamedTuple):
    """A place in a file, counted from 0.

    A place inside a scalar is kept as the scalar's start, its text and an offset into that. Quoting,
    folding and indentation shift such places, and only an error needs them worked out.
    """

    file: SourceFile
    line: int
    column: int
    width: int = 1
    scalar: str = ""
    offset: int = 0

    def resolve(self) -> tuple[int, int]:
        line, column = self.line, self.column
        found = line, column
        for character in "".join(self.scalar[: self.offset + 1].split()):
            while line < len(self.file.lines):
                position = self.file.lines[line].find(character, column)
                if position >= 0:
                    found, column = (line, position), position + 1
                    break
                line, column = line + 1, 0
            else:
                return self.line, self.column
        return found

    def __str__(self) -> str:
        line, column = self.resolve()
        return f"{self.file.name}:{line + 1}:{column + 1}"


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

    def report(self, where: Location, subject: str, message: str, *, once: bool = False) -> None:
        """With `once`, further such reports at this place are dropped."""
        text = f"{subject}: {message}" if subject else message
        self._messages.setdefault((where, "" if once else message), text)

    def catching(self, subject: str = "") -> "_Catching":
        """Report a mistake raised in the block, and go on after it."""
        return _Catching(self, subject)

    def absorb(self, error: BaseException | None, subject: str) -> bool:
        """Whether the error is a spec's mistake, which is then reported."""
        if isinstance(error, SpecError):
            # One bad expression fails once for each dtype.
            self.report(error.where, subject, error.message, once=True)
        return isinstance(error, SpecError | AlreadyReportedError)

    def raise_if_any(self) -> None:
        if not self._messages:
            return
        ordered = sorted(
            self._messages.items(), key=lambda item: (item[0][0].file.name, item[0][0].resolve())
        )
        shown = [_render(where, text) for (where, _), text in ordered]
        count = f"{len(shown)} mistake{'s' * (len(shown) > 1)} found"
        raise CommandError("\n".join([*shown, count]))


class _Catching:
    def __init__(self, diagnostics: Diagnostics, subject: str) -> None:
        self._diagnostics = diagnostics
        self._subject = subject

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        return error is not None and self._diagnostics.absorb(error, self._subject)


_WIDEST_EXCERPT = 160


def _render(where: Location, text: str) -> str:
    line, column = where.resolve()
    heading = f"{where}: error: {text}"
    if line >= len(where.file.lines) or not where.file.lines[line].strip():
        return heading
    skipped = max(0, column - _WIDEST_EXCERPT // 2)
    excerpt = where.file.lines[line][skipped : skipped + _WIDEST_EXCERPT]
    excerpt = "".join(c if c.isprintable() else " " for c in excerpt)
    column -= skipped
    width = max(1, min(where.width, len(excerpt) - column))
    return f"{heading}\n{excerpt}\n{' ' * column}^{'~' * (width - 1)}"


def suggest(word: str, choices: Iterable[str], otherwise: str = "") -> str:
    """The tail of a message: the likeliest of `choices`, or else the hint `otherwise`."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    if close:
        return f"; did you mean '{by_lower_case[close[0]]}'?"
    return f"; {otherwise}" if otherwise else ""


def one_of(word: str, choices: Iterable[str]) -> str:
    """The tail of a message about a word that had to be one of a few."""
    choices = list(choices)
    return suggest(word, choices, f"use one of {', '.join(choices)}")
