"""Timing contenders against each other."""

import gc
import math
import timeit
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

Name = TypeVar("Name")

ROUNDS = 15
SECONDS_PER_SAMPLE = 0.01


def fastest(
    contenders: Mapping[Name, Callable[[], Any]],
    seconds_per_sample: float = SECONDS_PER_SAMPLE,
    rounds: int = ROUNDS,
    wait: Callable[[], object] | None = None,
) -> dict[Name, float]:
    """Seconds per call: the best of interleaved rounds, so that noise hits all alike.

    `wait` returns when a device has finished the calls that were made.
    """
    timers = {name: timeit.Timer(run, setup=gc.enable) for name, run in contenders.items()}

    def seconds(name: Name, calls: int) -> float:
        return timers[name].timeit(calls) + (timeit.timeit(wait, number=1) if wait else 0)

    if wait:
        wait()
    repeats = {name: math.ceil(3 * seconds_per_sample / seconds(name, 3)) for name in timers}
    best = dict.fromkeys(timers, math.inf)
    for _ in range(rounds):
        for name in timers:
            # Untimed, since the last contender may still be freeing memory in another thread.
            seconds(name, 1)
            best[name] = min(best[name], seconds(name, repeats[name]) / repeats[name])
    return best
