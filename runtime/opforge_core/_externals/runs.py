"""Choosing runs of rows to work on at a time."""

from collections.abc import Iterator

_CACHED_ELEMENTS = 1 << 16


def cached_runs(count: int, length: int) -> Iterator[slice]:
    """Of so many rows of this length: runs whose temporaries stay in cache."""
    step = max(1, _CACHED_ELEMENTS // max(1, length))
    return (slice(start, start + step) for start in range(0, count, step))
