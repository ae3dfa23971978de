"""Timing contenders against each other, and showing the result."""

import gc
import math
import timeit
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

_ROUNDS = 15
_SECONDS_PER_SAMPLE = 0.01


@dataclass(frozen=True)
class Case:
    """`contenders` has "opforge" first. Each returns its results, which must agree."""

    name: str
    contenders: Mapping[str, Callable[[], Any]]
    per: int = 1  # the elements or ops in one call
    tolerance: float = 1e-4


def _as_arrays(result: Any) -> list[Any]:
    parts = result if isinstance(result, tuple) else (result,)
    arrays = []
    for part in (part.detach() if hasattr(part, "detach") else part for part in parts):
        if str(getattr(part, "dtype", "")).endswith("bfloat16"):  # NumPy can't take PyTorch's
            part = part.float() if hasattr(part, "float") else part.astype("float32")
        arrays.append(np.asarray(part))
    return arrays


def fastest(
    contenders: Mapping[str, Callable[[], Any]], seconds_per_sample: float = _SECONDS_PER_SAMPLE
) -> dict[str, float]:
    """Seconds per call: the best of interleaved rounds, so that noise hits all alike."""
    timers = {name: timeit.Timer(run, setup=gc.enable) for name, run in contenders.items()}
    repeats = {name: math.ceil(3 * seconds_per_sample / t.timeit(3)) for name, t in timers.items()}
    best = dict.fromkeys(timers, math.inf)
    for _ in range(_ROUNDS):
        for name, timer in timers.items():
            # Untimed, since the last contender may still be freeing memory in another thread.
            timer.timeit(1)
            best[name] = min(best[name], timer.timeit(repeats[name]) / repeats[name])
    return best


def measure(case: Case, seconds_per_sample: float = _SECONDS_PER_SAMPLE) -> dict[str, float]:
    """Nanoseconds per unit, once the results are seen to agree."""
    expected = _as_arrays(case.contenders["opforge"]())
    for name, run in case.contenders.items():
        for got, want in zip(_as_arrays(run()), expected, strict=True):
            scale = case.tolerance * np.abs(want).max()
            np.testing.assert_allclose(
                got, want, rtol=0, atol=scale, err_msg=f"{case.name}: {name}"
            )
    times = fastest(case.contenders, seconds_per_sample)
    return {name: seconds * 1e9 / case.per for name, seconds in times.items()}


def report(title: str, cases: Sequence[Case]) -> None:
    """A Markdown table. Beside each peer's time is how many times as fast opforge is."""
    names = list(cases[0].contenders)
    print(f"\n### {title}\n\n| | {' | '.join(names)} |\n|---|{'---:|' * len(names)}")
    for case in cases:
        times = measure(case)
        ours = times.pop("opforge")
        cells = [_show(ours), *(f"{_show(t)} ({t / ours:.2f}x)" for t in times.values())]
        print(f"| {case.name} | {' | '.join(cells)} |", flush=True)


def _show(nanoseconds: float) -> str:
    return f"{nanoseconds:,.0f}" if nanoseconds >= 100 else f"{nanoseconds:.3g}"
