"""How many cores this process can keep busy.

The generator and the runtime may not import each other, so opforge_core/_cores.py links to this.
"""

import os
from collections.abc import Iterator
from contextlib import suppress


def usable_cores(root: str = "") -> int:
    """Those that it may run on, but no more than a container's quota of CPU time pays for."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *_quotas(root)])


def _read(path: str) -> str:
    with suppress(OSError), open(path, encoding="utf-8", errors="surrogateescape") as file:
        return file.read()
    return ""


def _quotas(root: str) -> Iterator[int]:
    """In cores, rounded up: of the process's control groups, and of all those around them."""
    for line in _read(f"{root}/proc/self/cgroup").splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers:  # version 2
            mount, files = "", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = "/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # A container may be told its path on the host, but have its own group mounted as the top.
        names = group.rstrip("/").split("/")
        for depth in range(len(names)):
            folder = f"{root}/sys/fs/cgroup{mount}{'/'.join(names[: depth + 1])}"
            with suppress(ValueError):  # no such file, or "max"
                quota, period = map(int, " ".join(_read(f"{folder}/{f}") for f in files).split())
                if quota > 0 and period > 0:
                    yield -(-quota // period)
