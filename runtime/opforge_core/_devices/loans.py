"""Working on a GPU for another framework: on its device and stream, and in its memory."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

DEFAULT_STREAM = 1  # CU_STREAM_LEGACY, in which opforge's own tensors are used


@dataclass(eq=False)
class Loan:
    """What a framework lends for one call."""

    device: int  # the GPU's number
    stream: int  # the driver's handle
    allocate: Callable[[int], tuple[Any, int]]  # gives what owns the bytes, and their address
    gives_nan: bool = False  # for an index out of range, since raising would need a wait
    index_flag: Any = None  # the buffer in which kernels then note one


class Borrower(Protocol):
    """A backend that obeys loans. What it allocates under one has the `owner` that it was given."""

    def borrow(self, address: int, owner: object) -> Any:
        """A buffer that starts at this `address`, and frees nothing."""

    def require_own(self, address: int) -> None:
        """A ValueError unless it is on the GPU of opforge's own tensors."""

    def order(self, earlier: int, later: int) -> None:
        """Make one stream of that GPU wait for the work that another has by now."""

    def constant(self, data: bytes) -> Any:
        """A buffer that nothing writes, and that the host reads with no wait."""


class _Current(threading.local):
    """No context variable, since a step runs in an empty context."""

    loan: Loan | None = None
    next_buffer: Any = None  # for the tensor that is being made, in place of a new one


current = _Current()


@contextmanager
def working_for(loan: Loan) -> Iterator[None]:
    before, current.loan = current.loan, loan
    try:
        yield
    finally:
        current.loan = before
