"""Large blocks of PyTorch's own memory, for opforge's results and temporaries.

PyTorch maps such a block anew each time, and faulting its pages in costs more than most kernels. So
the latest few are remembered, and one that nothing uses any more serves the next request of its
size. Any other request lets the unused ones go, but for a few small ones, so that they add little
to the peak.
"""

# mypy: allow-untyped-calls

import sys
import threading
import weakref
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from torch import UntypedStorage

from opforge_core._faces.torch import internals

_MOST_BYTES = 128 << 20
_MOST_BLOCKS = 16
_SPARED_BYTES = 8 << 20  # or a formula whose temporaries differ in size would never meet its own


@dataclass(eq=False)
class _Block:
    storage: UntypedStorage
    nbytes: int


_recent: list[_Block] = []  # the oldest first
_lock = threading.Lock()


def lend(nbytes: int) -> tuple[UntypedStorage, int, bool]:
    """A storage, its address, and whether it is new."""
    if (storage := reused(nbytes)) is not None:
        return storage, storage.data_ptr(), False
    return (storage := _new(nbytes)), storage.data_ptr(), True


def reused(nbytes: int) -> UntypedStorage | None:
    if not _lock.acquire(blocking=False):
        return None
    try:
        for entry in _recent[::-1]:
            if entry.nbytes == nbytes and _is_unused(entry):
                _recent.remove(entry)
                if _is_as_made(entry):
                    _recent.append(entry)
                    return entry.storage
        return None
    finally:
        _lock.release()


def _new(nbytes: int) -> UntypedStorage:
    if not _lock.acquire(blocking=False):
        return UntypedStorage(nbytes, device="cpu")
    try:
        spared = 0
        for entry in [entry for entry in reversed(_recent) if _is_unused(entry)]:
            if spared + entry.nbytes <= _SPARED_BYTES and _is_as_made(entry):
                spared += entry.nbytes
            else:
                _recent.remove(entry)
        _recent.append(_Block(storage := UntypedStorage(nbytes, device="cpu"), nbytes))
        while len(_recent) > _MOST_BLOCKS or sum(each.nbytes for each in _recent) > _MOST_BYTES:
            del _recent[0]
        return storage
    finally:
        _lock.release()


def _references(entry: Any) -> int:
    return sys.getrefcount(entry.storage)


_ONLY_OURS = _references(SimpleNamespace(storage=object()))


def _is_as_made(entry: _Block) -> bool:
    """Its last user may have resized it, frozen its size, or shared it with a process; or may still
    know it by a weak reference or an attribute, and would take the next result for its own."""
    storage = entry.storage
    return (
        storage.nbytes() == entry.nbytes
        and storage.resizable()
        and not (storage.is_shared() or weakref.getweakrefcount(storage) or vars(storage))
    )


def _is_unused(entry: _Block) -> bool:
    """By any tensor, and by Python."""
    return internals.has_no_tensors(entry.storage) and _references(entry) == _ONLY_OURS
