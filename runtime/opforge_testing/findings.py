"""What a check learns besides its verdict: its errors, what it left out, and warnings."""

import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Reason(IntEnum):
    """Why a point is left out. 0 stands for a point that isn't."""

    text: str

    def __new__(cls, number: int, text: str = "") -> "Reason":
        reason = int.__new__(cls, number)
        reason._value_, reason.text = number, text
        return reason

    NO_VALUE = 1, "no finite value"
    OUT_OF_RANGE = 2, "beyond the dtype's range"
    OUTSIDE_DOMAIN = 3, "outside the domain"
    ILL_CONDITIONED = 4, "the last bits of the input decide it"
    ALL_DIGITS_LOST = 5, "rounding decides it"
    NOT_FINITE = 6, "not finite at an extreme input"
    NO_DERIVATIVE = 7, "no derivative"
    CALLED_KINK = 8, "at the kink of a called op"
    SIGNED_ZERO = 9, "the sign of a zero decides it"
    NAN = 10, "mpmath can't follow a NaN"
    VAST = 11, "too large to evaluate"
    REFERENCE_RANGE = 12, "a float64 function may have left its range"
    REFERENCE_DIGITS = 13, "the float64 reference may have lost the digits"
    REFUSED = 14, "the op or its reference refuses the call"
    APPROXIMATED = 15, "a branch only approximates the reference"
    FLOAT64 = 16, "too large or small for differences in float64"
    SINGULAR = 17, "the backward pass meets a singular matrix"
    NO_STATE = 18, "a state of the fold has no value"
    ENDLESS = 19, "a `while` reaches its cap"
    NO_ROOT = 20, "`solves` has no simple root near the result"
    UNIMPLEMENTED = 21, "a gradient that it needs is not implemented"

    @property
    def is_refusal(self) -> bool:
        """Whether only a model that was asked to look for this gives it."""
        return self is Reason.CALLED_KINK


class Mismatch(AssertionError):
    """A failed check. Those with one subject are reported as one fault."""

    def __init__(self, subject: str, message: str) -> None:
        super().__init__(message)
        self.subject = subject


def subject_of(error: BaseException) -> str:
    """Errors with the same one are one fault."""
    if isinstance(error, Mismatch):
        return error.subject
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} {frame.filename}:{frame.lineno}"


Ranked = tuple[float, str]  # how bad, and the text that says where


@dataclass
class Findings:
    """Each is by subject, such as "result" or "gradient"."""

    tried: Counter[str] = field(default_factory=Counter)
    left_out: dict[str, Counter[str]] = field(default_factory=dict)
    errors: dict[str, Counter[int]] = field(default_factory=dict)  # points, by n for 2 ** n ulps
    worst: dict[str, Ranked] = field(default_factory=dict)
    warnings: dict[str, Ranked] = field(default_factory=dict)
    omission: str | None = None  # why the check couldn't be made at all

    def count(self, subject: str, tried: int, left_out: Counter[Reason]) -> None:
        self.tried[subject] += tried
        texts = {reason.text: number for reason, number in left_out.items() if number}
        self.left_out.setdefault(subject, Counter()).update(texts)

    def count_errors(self, subject: str, ulps: NDArray[Any]) -> None:
        """Each is rounded up to a power of two, so that the counts of several checks add up."""
        exponents = np.ceil(np.log2(np.clip(ulps, 1, 2.0**1000))).astype(int)
        self.errors.setdefault(subject, Counter()).update(exponents.tolist())

    def note_worst(self, subject: str, ulps: float, where: Callable[[], str]) -> None:
        if subject not in self.worst or ulps > self.worst[subject][0]:
            self.worst[subject] = float(ulps), where()

    def warn(self, subject: str, severity: float, text: str | Callable[[], str]) -> None:
        """Only the worst of a subject is kept, so a costly text can wait in a function."""
        if subject not in self.warnings or severity > self.warnings[subject][0]:
            self.warnings[subject] = float(severity), text() if callable(text) else text


_current: ContextVar[Findings | None] = ContextVar("findings", default=None)


def current() -> Findings:
    """Those of the running check. With nobody collecting, they are dropped."""
    return _current.get() or Findings()


@contextmanager
def collected() -> Iterator[Findings]:
    findings = Findings()
    token = _current.set(findings)
    try:
        yield findings
    finally:
        _current.reset(token)
