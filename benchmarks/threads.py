"""Large loops on two threads, beside themselves on one."""

import os
from functools import partial
from typing import Any

import numpy as np
from timing import Case, report

import opforge

_ELEMENTS = 2**24


def _with_threads(count: int, op: str, *operands: Any) -> Any:
    opforge.set_num_threads(count)
    return getattr(opforge, op)(*operands)


def threads() -> None:
    x = opforge.asarray(np.random.default_rng(0).random(_ELEMENTS, np.float32))
    calls = {"add": (x, x + 1), "sum": (x,), "sin": (x,), "asinh": (x,)}
    cases = [
        Case(
            f"`{op}`",
            {
                name: partial(_with_threads, n, op, *operands)
                for name, n in (("opforge", 2), ("One thread", 1))
            },
            _ELEMENTS,
        )
        for op, operands in calls.items()
    ]
    pinned = os.sched_getaffinity(0)
    os.sched_setaffinity(0, os.sched_getaffinity(os.getppid()))
    report("2^24 float32 elements on two threads, ns per element", cases)
    os.sched_setaffinity(0, pinned)
    opforge.set_num_threads(1)
