"""How each call's time and peak memory grow with ten times the elements, or the pieces."""

import statistics
from collections.abc import Iterator

import numpy as np
from peak_memory import growths

from . import elementwise, listed
from .measuring import Run, best_seconds, contender

_TARGET = 15
_LEAST_BYTES = 2**18  # a smaller growth is lost in the pages that the process already has


def _pairs() -> Iterator[tuple[str, Run, Run]]:
    with np.errstate(all="ignore"):
        for small, large in (*elementwise.scaled(), *listed.scaled()):
            for backward in (False, True):
                once, tenfold = (contender(each, "opforge", backward) for each in (small, large))
                if once and tenfold:
                    label = f"`{small.calls['opforge']}`{', backward' if backward else ''}"
                    yield label, once[0], tenfold[0]


def _steps() -> Iterator[Run]:
    return (run for _, *runs in _pairs() for run in runs)


def _describe(cost: str, ratios: dict[str, float]) -> None:
    over = sorted((item for item in ratios.items() if item[1] > _TARGET), key=lambda item: -item[1])
    print(
        f"- {cost} grows {statistics.median(ratios.values()):.1f} times at the median, and at most "
        f"{max(ratios.values()):.1f}. {len(over)} of {len(ratios)} cases pass {_TARGET}: "
        f"{'; '.join(f'{label} {ratio:.0f}' for label, ratio in over) or 'none'}.",
        flush=True,
    )


def scaling() -> None:
    print("\n### Ten times the elements, or the pieces\n")
    times = {}
    for label, once, tenfold in _pairs():
        small, large = (best_seconds({"opforge": run})["opforge"] for run in (once, tenfold))
        times[label] = large / small
    _describe("Time", times)
    sizes = [max(growth, _LEAST_BYTES) for growth in growths(_steps)]
    ratios = (large / small for small, large in zip(sizes[::2], sizes[1::2], strict=True))
    _describe("Peak memory", dict(zip(times, ratios, strict=True)))
