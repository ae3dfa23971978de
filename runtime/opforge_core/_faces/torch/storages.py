"""Large blocks of PyTorch's own memory, for opforge's results and temporaries.

PyTorch maps such a block anew each time, and faulting its pages in costs more than most kernels. So
the latest few are remembered, and one that nothing uses any more serves the next request of its
size. Any other request lets all the unused ones go, so that they add next to nothing to the peak.
"""

# mypy: allow-untyped-calls

import sys
import threading

from torch import UntypedStorage

from opforge_core._faces.torch import internals

_MOST_BYTES = 128 << 20
_MOST_BLOCKS = 16

_recent: list[tuple[UntypedStorage, int]] = []  # with its size; the oldest first
_lock = threading.Lock()


def lend(nbytes: int) -> tuple[UntypedStorage, int]:
    """A storage and its address."""
    if nbytes > _MOST_BYTES or not _lock.acquire(blocking=False):
        storage = UntypedStorage(nbytes, device="cpu")
    else:
        try:
            storage = _reused_or_new(nbytes)
        finally:
            _lock.release()
    return storage, storage.data_ptr()


def _reused_or_new(nbytes: int) -> UntypedStorage:
    for place in reversed(range(len(_recent))):
        if _recent[place][1] == nbytes and _is_unused(_recent[place]):
            _recent.append(_recent.pop(place))
            # Its last user may have resized it, shared it with a process, or frozen its size.
            storage = _recent[-1][0]
            if storage.nbytes() == nbytes and storage.resizable() and not storage.is_shared():
                return storage
            del storage, _recent[-1]
            break
    _recent[:] = [entry for entry in _recent if not _is_unused(entry)][1 - _MOST_BLOCKS :]
    while sum(size for _, size in _recent) + nbytes > _MOST_BYTES:
        del _recent[0]
    _recent.append((UntypedStorage(nbytes, device="cpu"), nbytes))
    return _recent[-1][0]


def _references(entry: tuple[object, int]) -> int:
    return sys.getrefcount(entry[0])


_ONLY_OURS = _references((object(), 0))


def _is_unused(entry: tuple[UntypedStorage, int]) -> bool:
    """By any tensor, and by Python."""
    return internals.has_no_tensors(entry[0]) and _references(entry) == _ONLY_OURS
