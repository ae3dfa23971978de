"""Large loops on two threads, beside themselves on one."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from timing import Case, report

import opforge
from opforge_testing.bench.timing import fastest

_ELEMENTS = 2**24


def _with_threads(count: int, op: str, *operands: Any) -> Any:
    opforge.set_num_threads(count)
    return getattr(opforge, op)(*operands)


def _move_bytes(pool: ThreadPoolExecutor, x: Any, y: Any) -> None:
    """What `add` must do besides adding: read two arrays, and fill a new one."""
    result = np.empty_like(x)

    def move(half: slice) -> None:
        result[half] = x[half]
        y[half].view(np.uint8).max()

    list(pool.map(move, (slice(_ELEMENTS // 2), slice(_ELEMENTS // 2, None))))


def threads() -> None:
    x = opforge.asarray(np.random.default_rng(0).random(_ELEMENTS, np.float32))
    calls = {"add": (x, x + 1), "sum": (x,), "sin": (x,), "asinh": (x,), "pow": (x, x)}
    calls["acos"] = (opforge.complex(x, x),)
    cases = [
        Case(
            f"`{op}` {operands[0].dtype}",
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
    report("2^24 elements on two threads, ns per element", cases)
    with ThreadPoolExecutor(2) as pool:
        moving = partial(_move_bytes, pool, *(each.numpy() for each in calls["add"]))
        times = fastest({"add": cases[0].contenders["opforge"], "move": moving})
    print(f"\n`add` takes {times['add'] / times['move']:.2f} times as long as moving its bytes.")
    os.sched_setaffinity(0, pinned)
    opforge.set_num_threads(1)
