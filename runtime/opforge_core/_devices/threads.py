"""How many threads the large loops on `cpu` use."""

import operator
import os

from opforge_core import _C
from opforge_core._cores import usable_cores


def get_num_threads() -> int:
    """The most threads that one call uses."""
    return _C.thread_limit()


def set_num_threads(threads: int, /) -> None:
    """Set the most threads that one call uses, for the whole process. No result depends on it."""
    if operator.index(threads) < 1:
        raise ValueError(f"the number of threads must be at least 1, not {threads}")
    _C.thread_limit(min(threads, 2**31 - 1))


def _default() -> int:
    """OMP_NUM_THREADS, which may list a number for each level of nesting, or the usable cores."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(asked) if asked.isdecimal() and int(asked) else usable_cores()


set_num_threads(_default())
