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
) -> dict[Name, float]:
    """Seconds per call: the best of interleaved rounds, so that noise hits all alike."""
    timers = {name: timeit.Timer(run, setup=gc.enable) for name, run in contenders.items()}
    repeats = {name: math.ceil(3 * seconds_per_sample / t.timeit(3)) for name, t in timers.items()}
    best = dict.fromkeys(timers, math.inf)
    for _ in range(rounds):
        for name, timer in timers.items():
            # Untimed, since the last contender may still be freeing memory in another thread.
            timer.timeit(1)
            best[name] = min(best[name], timer.timeit(repeats[name]) / repeats[name])
    return best
