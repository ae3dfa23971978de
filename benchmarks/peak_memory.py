"""How far a step raises the resident memory. The kernel sees every allocator's."""

import multiprocessing
import os
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from unittest import mock

import opforge

Steps = Callable[[], Iterable[Callable[[], object]]]


def _resident_bytes(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return 1024 * int(found[1])


def _growths(prepare: Steps) -> list[int]:
    found = []
    for step in prepare():
        opforge.empty_host_cache()  # and malloc's, which is PyTorch's
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
        before = _resident_bytes("VmRSS")
        step()
        found.append(_resident_bytes("VmHWM") - before)
    return found


def growths(prepare: Steps) -> list[int]:
    """In bytes, for each step that `prepare` gives once it has warmed it up. It needs Linux.

    They run in a new process, whose malloc gives a large block back as soon as it is freed.
    """
    with (
        mock.patch.dict(os.environ, MALLOC_MMAP_THRESHOLD_="65536"),
        multiprocessing.get_context("spawn").Pool(1) as pool,
    ):
        return pool.apply(_growths, (prepare,))


def peaks(prepare: Steps, count: int = 1) -> list[str]:
    """The same in MiB, for `count` steps."""
    if sys.platform != "linux":
        return ["needs Linux"] * count
    return [f"{growth / 2**20:.0f}" for growth in growths(prepare)]
